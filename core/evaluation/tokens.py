"""A row of token ids as a person can read it."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Self

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoders.tokenizer import Tokenizer

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")
_BLANKS = {" ": "␣", "\n": "↵", "\t": "⇥"}


@dataclass(frozen=True)
class Tokens:
    """The first tokens of a text, without its padding."""

    pieces: tuple[str, ...]
    ids: tuple[int, ...]
    count: int
    """More than are listed, if some are left out."""

    @classmethod
    def of(cls, tokenizer: Tokenizer, row: Array, most: int | None = None) -> Self:
        ids = tuple(map(int, row[:most].tolist()))
        return cls(tuple(piece_text(tokenizer, n) for n in ids), ids, len(row))


def read_length(encoder: TextEncoder, text: str) -> int:
    """How many of a text's characters the model gets. The rest do not fit in its row."""
    tokens = encoder.tokens(text)
    is_whole = len(encoder.tokenizer.tokens(text, encoder.length + 1)) == len(tokens)
    return len(text) if is_whole else max((token.end for token in tokens), default=0)


def piece_text(tokenizer: Tokenizer, token: int) -> str:
    """A token without the vocabulary's marks for spaces. One that is only space is a sign."""
    if not 0 <= token < tokenizer.size:
        return str(token)
    text = tokenizer.decode([token], special=True)
    if _BYTE.fullmatch(spelled := tokenizer.pieces[token]) and "\ufffd" in text:
        return spelled
    if text.strip() and unicodedata.category(text.strip()[0]) != "Cc":
        return text.strip()
    return "".join(_BLANKS.get(c) or ascii(c)[1:-1] for c in text or " ")
