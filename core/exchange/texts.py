"""The tokenizers that an export carries in its metadata, so that they stay with its weights."""

from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.hub_text import hub_encoder
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing

TOKENIZER_KEY = "tokenizer.{}"
"""With the name of a column."""


def tokenizer_metadata(fitted: Preprocessing | None) -> dict[str, str]:
    """The text of each tokenizer.json. A text column's cuts and pads as training did."""
    return {
        TOKENIZER_KEY.format(encoder.name): _standalone(encoder)
        for encoder in (fitted.features if fitted else ())
        if isinstance(encoder, TextEncoder | ProseEncoder)
    }


def hub_tokenizer_metadata(document: Document) -> dict[str, str]:
    """The tokenizer of a Hub model of whole texts, whose mask is an Input.

    It pads to a batch's longest.
    """
    if not isinstance(encoder := hub_encoder(document), TextEncoder):
        return {}
    return {TOKENIZER_KEY.format(encoder.name): _standalone(encoder, is_fixed=False)}


def _standalone(encoder: TextEncoder | ProseEncoder, is_fixed: bool = True) -> str:
    import tokenizers

    own = encoder.tokenizer
    if isinstance(encoder, ProseEncoder):
        return own.definition
    loaded = tokenizers.Tokenizer.from_str(own.definition)
    loaded.enable_truncation(encoder.length)
    length = encoder.length if is_fixed else None
    loaded.enable_padding(pad_id=own.padding, pad_token=own.pieces[own.padding], length=length)
    return str(loaded.to_str())
