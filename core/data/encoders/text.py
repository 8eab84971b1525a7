"""The encoder of a column of texts, such as messages or reviews."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Self

import numpy as np

from gradloom.core.base.array_cache import Entry, cached, digest_of, new_array
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.base.lazy_arrays import row_blocks
from gradloom.core.data.encoders.encoder import HISTOGRAM_BINS, Encoder, Preview, encoder_type
from gradloom.core.data.encoders.tokenizer import Token, Tokenizer
from gradloom.core.data.encoders.transforms import Indices
from gradloom.core.data.encoders.vocabulary import (
    MOST_TOKENS,
    UNKNOWN,
    fit_tokenizer,
    vocabulary_budget,
)
from gradloom.core.data.table import Column, as_labels
from gradloom.core.data.words import is_unspaced
from gradloom.core.document.sources import Kind, PretrainedTokenizer

_FEWEST_TOKENS = 32
_WHOLE_SHARE = 0.99
"""Of the texts, which a row is long enough for."""
_SPARE_LENGTH = 1.1
"""A vocabulary that is fitted to fewer rows cuts a text into more tokens."""
_PRETRAINED_SPARE = 1.25
"""A frozen body skips the padding, so spare length costs next to nothing."""
_LENGTH_STEP, _CAPACITY_STEP = 8, 256
_TEXTS_EXAMINED = 2000
_CHARACTERS_WORTH_KEEPING = 1 << 22
"""So many take seconds to tokenize, so their tokens go into the data cache."""
_OFTEN_CUT = 0.05


@encoder_type("text", "text")
@dataclass(frozen=True)
class TextEncoder(Encoder):
    """A text as a row of token ids, which is cut or padded at its end."""

    tokenizer: Tokenizer
    length: int
    capacity: int = 0
    """No split of the column gets more ids than this. 0 for a pretrained model's tokenizer."""

    def __post_init__(self) -> None:
        if self.length < 1:
            raise DataError(f"The texts of {self.name!r:.80} need a length of at least one token.")

    @classmethod
    def fit(cls, column: Column, rows: Array) -> Self:
        # The sizes suit every row, so that another split leaves the graph as it is.
        length, capacity = _sizes(tuple(column.labels))
        counts = np.bincount(column.values[rows] + 1)[1:]
        texts, repeated = (list(compress(column.labels, counts > least)) for least in (0, 1))
        # A text that repeats counts twice at most, which is enough to keep its words whole.
        tokenizer = fit_tokenizer(texts + repeated, min(vocabulary_budget(texts), capacity))
        return cls(column.name, tokenizer, length, capacity)

    @classmethod
    def pretrained(cls, column: Column, given: PretrainedTokenizer) -> Self:
        """With a model's own tokenizer, and room for all but the very longest of these texts."""
        tokenizer, length = Tokenizer(given.definition, given.padding), given.longest
        if not given.is_fixed:
            rows = tokenizer.rows(_examined(column.labels) or [""], given.longest)
            usual = np.quantile((rows != given.padding).sum(1), _WHOLE_SHARE)
            length = max(_rounded_up(usual * _PRETRAINED_SPARE, _LENGTH_STEP), 2 * _FEWEST_TOKENS)
        return cls(column.name, tokenizer, min(length, given.longest))

    @classmethod
    def preview(cls, column: Column) -> Preview:
        texts = _examined(column.labels)
        if not texts:
            return Preview("", distinct=0)
        is_spaced = 2 * sum(" " in text for text in texts) > len(texts) and not is_unspaced(texts)
        unit = "word" if is_spaced else "character"
        sizes = [len(text.split() if is_spaced else text) for text in column.labels]
        lengths = np.array(sizes)[column.values[column.values >= 0]]
        low, high = (int(lengths.min()), int(lengths.max())) if len(lengths) else (0, 0)
        span = f"{low:,} to " * (low < high) + counted(high, unit)
        histogram = np.histogram(lengths, min(HISTOGRAM_BINS, high - low + 1))[0]
        return Preview(span, tuple(histogram.tolist()), len(column.labels))

    @property
    def kind(self) -> Kind:
        return "text"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,)

    @property
    def transform(self) -> Indices:
        return Indices()

    @property
    def padding(self) -> int:
        return self.tokenizer.padding

    @property
    def count(self) -> int:
        """The entries that its Embedding needs."""
        return self.capacity or self.tokenizer.size

    def tokens(self, text: str) -> list[Token]:
        """What each step of the text's row stands for, up to the padding."""
        return self.tokenizer.tokens(text, self.length)

    def rows(self, texts: Sequence[str]) -> Array:
        return self.tokenizer.rows(texts, self.length)

    def raw_values(self, column: Column) -> Array:
        column = as_labels(column)
        if sum(map(len, column.labels)) < _CHARACTERS_WORTH_KEEPING:
            return self._tokenized(column)
        texts = hashlib.sha256(json.dumps(list(column.labels)).encode()).hexdigest()
        key = self.digest_text, self.padding, texts, digest_of(column.values)
        return cached(key, lambda: Entry({"tokens": self._tokenized(column)})).arrays["tokens"]

    def _tokenized(self, column: Column) -> Array:
        texts = [*column.labels, ""]  # a missing cell, at -1, is the empty text
        rows = new_array((len(column.values), self.length), np.int64, "Reading its texts")
        for block in row_blocks(len(rows), self.length):
            used, places = np.unique(column.values[block], return_inverse=True)
            rows[block] = self.rows([texts[place] for place in used])[places]
        return rows

    def decode(self, encoded: Array) -> Array:
        """The texts as the model read them: cut, and in the vocabulary's spelling."""
        rows = encoded.reshape(len(encoded), self.length)
        return np.array([self.tokenizer.decode(row[row != self.padding]) for row in rows], object)

    def warnings(self, column: Column, is_series: bool) -> list[str]:
        warnings, about = [], f"Column {self.name!r:.80}"
        if missing := int(column.is_missing.sum()):
            warnings.append(f"{about} is empty in {counted(missing, 'row')}.")
        if not (texts := _examined(as_labels(column).labels)):
            return warnings
        rows = self.tokenizer.rows(texts, self.length + 1)
        if (cut := float((rows[:, -1] != self.padding).mean())) > _OFTEN_CUT:
            warnings.append(
                f"In column {self.name!r:.80}, {cut:.0%} of the texts are longer than the "
                f"{self.length} tokens that the model reads. Their ends are left out."
            )
        unknown = (rows == self.tokenizer.id_of(UNKNOWN)).sum(1)
        if (strange := np.flatnonzero(2 * unknown > (rows != self.padding).sum(1))).size:
            warnings.append(
                f"{about} holds texts in characters that are mostly unseen in training, such as "
                f"{texts[strange[0]]!r:.60}. The answers for them are guesses."
            )
        return warnings

    @property
    def digest_text(self) -> str:
        digest = hashlib.sha256(self.tokenizer.definition.encode()).hexdigest()
        return f"{self._spelled(self.tag, 'name', 'length')} {digest}"

    @property
    def metadata(self) -> dict[str, object]:
        return {"shape": self.shape, "padding": self.padding}


@lru_cache(maxsize=2)
def _sizes(texts: tuple[str, ...]) -> tuple[int, int]:
    """The tokens in a row, and the most ids, for a whole column."""
    budget = vocabulary_budget(texts)
    trial = fit_tokenizer(texts, budget)
    lengths = (trial.rows(_examined(texts) or [""], MOST_TOKENS) != trial.padding).sum(1)
    length = _rounded_up(np.quantile(lengths, _WHOLE_SHARE) * _SPARE_LENGTH, _LENGTH_STEP)
    return min(max(length, _FEWEST_TOKENS), MOST_TOKENS), _rounded_up(budget, _CAPACITY_STEP)


def _rounded_up(number: float, step: int) -> int:
    return int(-(-number // step) * step)


def _examined(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: len(texts) // _TEXTS_EXAMINED + 1]
