"""Hashes that recognise a row by its values, wherever it stands in a file or an array.

Graph files hold them, so they must never change.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from unicodedata import normalize

import numpy as np

from gradloom.core.base.array_cache import Entry, derived
from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import read_rows
from gradloom.core.data.table import Column, fold

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_ELEMENTS = 1 << 16
_SERIES_CONTEXT = 8
_FIRST_PART_WEIGHT = 1 << 60  # beyond those of any array's elements


def hash_arrays(arrays: Iterable[Array], rows: int) -> Array:
    """A uint64 for each row of these arrays together."""
    return _combined(map(_hash_numbers, arrays), rows)


def hash_columns(columns: Iterable[Column], rows: int) -> Array:
    return _combined(map(_hash_column, columns), rows)


def hash_texts(texts: Sequence[str]) -> Array:
    digests = (hashlib.blake2b(t.encode(errors="replace"), digest_size=8).digest() for t in texts)
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def with_context(hashes: Array) -> Array:
    """Hashes that also cover the rows just before, since a value of a series may recur."""
    padded = np.concatenate([np.zeros(_SERIES_CONTEXT, np.uint64), hashes])
    shifted = (padded[start + 1 :][: len(hashes)].copy() for start in range(_SERIES_CONTEXT))
    return _combined(shifted, len(hashes))


def _hash_column(column: Column) -> Array:
    if column.is_date:  # float32 would lose the time of day
        return _hash_numbers(np.stack(np.divmod(column.values, 1), axis=1))
    if column.values.ndim > 1:
        kept = derived("hashes", [column.values], lambda: Entry({"": _hash_numbers(column.values)}))
        return kept.arrays[""].copy()
    if not column.has_labels:
        return _hash_numbers(column.values)
    # A label that is a number hashes as one, so that a row survives a change of the column's kind.
    numbers = np.full(len(column.labels) + 1, np.nan)
    for place, label in enumerate(column.labels):
        with suppress(ValueError):
            numbers[place] = float(label)
    hashes, words = _hash_numbers(numbers), np.flatnonzero(np.isnan(numbers[:-1]))
    spelled = (normalize("NFC", column.labels[place]) for place in words.tolist())
    hashes[words] = hash_texts([fold(label).rstrip(".") for label in spelled])
    return np.asarray(hashes[column.values])


@np.errstate(all="ignore")
def _hash_numbers(values: Array) -> Array:
    """Multilinear hashing of the float32 bits, so that the dtype makes no difference."""
    width = math.prod(values.shape[1:])
    weights = _weights(width)
    hashes, step = np.empty(len(values), np.uint64), max(_BLOCK_ELEMENTS // max(width, 1), 1)
    for start in range(0, len(values), step):
        rows = read_rows(values, slice(start, start + step))
        block = np.add(rows, np.float32(0), dtype=np.float32, casting="unsafe")  # -0 becomes 0
        if values.dtype.kind not in "biu":
            block[np.isnan(block)] = np.nan
        words = block.reshape(len(rows), width).view(np.uint32)
        if width == 1:  # einsum is slow over so short an axis
            np.multiply(words[:, 0], weights[0], out=hashes[start : start + step])
        else:
            np.einsum("ij,j->i", words, weights, out=hashes[start : start + step])
    return hashes


def _combined(parts: Iterable[Array], rows: int) -> Array:
    """A multilinear hash again. The parts are overwritten."""
    hashes = np.zeros(rows, np.uint64)
    for place, part in enumerate(parts, 1):
        part *= _weights(1, _FIRST_PART_WEIGHT + place)[0]
        hashes += part
    return _mixed(hashes)


def _weights(count: int, first: int = 1) -> Array:
    """Odd numbers that look random."""
    return _mixed(np.arange(first, first + count, dtype=np.uint64) * _GOLDEN) | np.uint64(1)


def _mixed(words: Array) -> Array:
    """SplitMix64's finaliser, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words
