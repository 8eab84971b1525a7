"""A tokenizer as plain data, whether it was fitted here or came with a pretrained model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError

_TEXTS_AT_ONCE = 2048
_MOST_CHARACTERS_A_TOKEN = 64
"""Bounds how much of a very long text is read for the tokens that are kept."""
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Token(NamedTuple):
    """One token of a text. `text[start:end]` is what it stands for, and is empty for [CLS]."""

    id: int
    piece: str
    """As the vocabulary spells it."""
    start: int
    end: int


@dataclass(frozen=True)
class Tokenizer:
    """Turns text into token ids and back. An encoder saves one as a field."""

    definition: str = field(repr=False)
    """The text of a tokenizer.json, which the tokenizers library runs."""
    padding: int = 0
    """The id that fills a row after its text."""

    @classmethod
    def of(cls, library_tokenizer: Any, padding: int = 0) -> Self:
        """From a `tokenizers.Tokenizer`."""
        return cls(library_tokenizer.to_str(), padding)

    @property
    def size(self) -> int:
        """The rows that an Embedding needs: one more than the largest id."""
        return len(self.pieces)

    @property
    def pieces(self) -> tuple[str, ...]:
        """The vocabulary's spelling of each id."""
        return _pieces(self.definition)

    def id_of(self, piece: str) -> int | None:
        found: int | None = _loaded(self.definition).token_to_id(piece)
        return found

    def encode(self, text: str, special: bool = True) -> list[int]:
        """All of a text's ids. `special` adds what the model expects around them, as [CLS]."""
        loaded = _loaded(self.definition)
        return list(loaded.encode(well_formed(text), add_special_tokens=special).ids)

    def decode(self, ids: Sequence[int] | Array, special: bool = False) -> str:
        """The text of some ids. `special` keeps such tokens as [CLS] and the padding."""
        known = [int(n) for n in ids]
        return str(_loaded(self.definition).decode(known, skip_special_tokens=not special))

    def tokens(self, text: str, length: int | None = None, special: bool = True) -> list[Token]:
        """A text's tokens with their places in it. With `length`, those that `rows` keeps."""
        loaded = _loaded(self.definition, length)
        found = loaded.encode(_start(text, length), add_special_tokens=special)
        places = zip(found.ids, found.tokens, found.offsets, strict=True)
        return [Token(n, piece, start, end) for n, piece, (start, end) in places]

    def rows(self, texts: Sequence[str], length: int, out: Array | None = None) -> Array:
        """(texts, length) ids, as int64 unless written to `out`. Each text is cut or padded."""
        rows = np.empty((len(texts), length), np.int64) if out is None else out
        loaded = _loaded(self.definition, length)
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            some = [_start(text, length) for text in texts[first : first + _TEXTS_AT_ONCE]]
            rows[first : first + len(some)] = self.padding
            for row, found in enumerate(loaded.encode_batch_fast(some), first):
                ids = found.ids[:length]
                rows[row, : len(ids)] = ids
        return rows


def well_formed(text: str) -> str:
    """The text as the library takes it, which refuses half of a surrogate pair."""
    return _LONE_SURROGATE.sub("\ufffd", text)


def _start(text: str, length: int | None) -> str:
    return well_formed(text if length is None else text[: length * _MOST_CHARACTERS_A_TOKEN])


@lru_cache(maxsize=16)
def _loaded(definition: str, length: int | None = None) -> Any:
    """The library's tokenizer, which cuts texts at `length` tokens and pads none."""
    import tokenizers  # the window holds tokenizers, but never runs one

    try:
        loaded = tokenizers.Tokenizer.from_str(definition)
    except Exception as error:  # the library raises no narrower type
        raise DataError(f"The tokenizer cannot be read: {error!s:.200}.") from None
    loaded.no_padding()
    if length is None:
        loaded.no_truncation()
    else:
        loaded.enable_truncation(length)
    return loaded


@lru_cache(maxsize=8)
def _pieces(definition: str) -> tuple[str, ...]:
    by_id = {n: piece for piece, n in _loaded(definition).get_vocab().items()}
    return tuple(by_id.get(n, "") for n in range(max(by_id, default=-1) + 1))
