"""The encoder of running text, which a language model reads as windows of tokens."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.data.encoders.encoder import Encoder, Preview, encoder_type
from gradloom.core.data.encoders.tokenizer import Tokenizer
from gradloom.core.data.encoders.transforms import Indices
from gradloom.core.data.prose import code_points, prose_of
from gradloom.core.data.table import Column
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import Kind

UNKNOWN = "\ufffd"
"""Token 0 of a fitted vocabulary. It stands for any character that training did not meet."""
USUAL_STEPS = 64
MOST_CHARACTERS = 8192

_VISIBLE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})
_VISIBLE_BYTES = str.maketrans({"Ġ": "␣", "Ċ": "↵", "ĉ": "⇥"})
"""A byte-level vocabulary, as GPT-2's, has letters of its own for white space."""


@encoder_type("prose", "prose")
@dataclass(frozen=True)
class ProseEncoder(Encoder):
    """Turns a text into one run of tokens. A model sees `steps` of them at once."""

    tokenizer: Tokenizer
    steps: int

    kind: ClassVar[Kind] = "prose"
    transform: ClassVar[Indices] = Indices()

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise DataError("A language model's window must hold at least one token.")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.steps,)

    @classmethod
    def fit(cls, column: Column, rows: Array) -> Self:
        return cls(
            column.name, character_tokenizer(prose_of(column).character_counts()), USUAL_STEPS
        )

    @classmethod
    def preview(cls, column: Column) -> Preview:
        counts = prose_of(column).character_counts()
        return Preview(counted(int(counts.sum()), "character"), (), int(np.count_nonzero(counts)))

    def raw_values(self, column: Column) -> Array:
        """The text as windows that follow one another. What fills no whole one is left off."""
        tokens = self.tokens_of(prose_of(column).blocks())
        return tokens[: len(tokens) // self.steps * self.steps].reshape(-1, self.steps).astype(int)

    def tokens_of(self, blocks: Iterable[str]) -> Array:
        """The tokens of a text that comes in blocks, in the narrowest type that holds them."""
        dtype, table = np.min_scalar_type(len(self.token_labels) - 1), self._by_code_point
        parts = [
            np.array(self.tokenizer.encode(block, special=False), dtype)
            if table is None
            else table.take(code_points(block), mode="clip").astype(dtype)
            for block in blocks
        ]
        return np.concatenate([np.zeros(0, dtype), *parts])

    @property
    def token_labels(self) -> tuple[str, ...]:
        return _vocabulary(self.tokenizer.definition)[0]

    @property
    def characters(self) -> str | None:
        """The vocabulary in order, if each character is a token."""
        return _vocabulary(self.tokenizer.definition)[1]

    @cached_property
    def _by_code_point(self) -> Array | None:
        """Each character's token. Looking it up is a hundred times as fast as the library."""
        if self.characters is None:
            return None
        codes = code_points(self.characters)
        table = np.zeros(int(codes.max()) + 2, np.int32)
        table[codes] = np.arange(len(codes))
        return table

    @property
    def digest_text(self) -> str:
        return f"{self._spelled(self.tag, 'name', 'steps')}{self.tokenizer.definition!a}"

    @property
    def metadata(self) -> dict[str, object]:
        return {"most_tokens": self.steps}


def prose_encoder(fitted: Preprocessing | None) -> ProseEncoder | None:
    """The encoder of a language model's text, and None for any other model."""
    first = None if fitted is None else fitted.features[0]
    return first if isinstance(first, ProseEncoder) else None


def character_tokenizer(counts: Array) -> Tokenizer:
    """A token for each character that occurs, given their counts by code point."""
    commonest = np.argsort(-counts, kind="stable")[: MOST_CHARACTERS - 1]
    known = (chr(code) for code in np.sort(commonest[counts[commonest] > 0]))
    vocabulary = {c: n for n, c in enumerate(dict.fromkeys([UNKNOWN, *known]))}
    return Tokenizer(json.dumps(_definition(vocabulary), ensure_ascii=False))


def _definition(vocabulary: dict[str, int]) -> dict[str, Any]:
    """A tokenizer.json for byte-pair encoding that merges nothing."""
    model = {"type": "BPE", "unk_token": UNKNOWN, "vocab": vocabulary, "merges": []}
    return {"version": "1.0", "added_tokens": [], "model": model, "decoder": {"type": "Fuse"}}


@lru_cache(maxsize=8)
def _vocabulary(definition: str) -> tuple[tuple[str, ...], str | None]:
    """Each token's label, and the characters if it is a fitted one. The window reads it too."""
    try:
        parts = json.loads(definition)
        vocabulary = parts["model"]["vocab"]
        if isinstance(vocabulary, list):  # a unigram model's, with a score for each piece
            vocabulary = {piece: n for n, (piece, _) in enumerate(vocabulary)}
        by_id = {n: piece for piece, n in vocabulary.items()}
        by_id |= {token["id"]: token["content"] for token in parts.get("added_tokens") or ()}
        pieces = [by_id.get(n, f"[{n}]") for n in range(max(by_id) + 1)]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise DataError("The tokenizer cannot be read: it lists no vocabulary.") from None
    is_bytes = (parts.get("decoder") or {}).get("type") == "ByteLevel"
    labels = tuple(piece.translate(_VISIBLE_BYTES if is_bytes else _VISIBLE) for piece in pieces)
    is_fitted = parts == _definition(vocabulary) and all(len(piece) == 1 for piece in pieces)
    return labels, "".join(pieces) if is_fitted and pieces[0] == UNKNOWN else None
