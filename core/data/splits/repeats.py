"""Finds the rows of a given validation or test part that repeat training rows."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import cells_at, lazy_rows
from gradloom.core.data.splits.left_out import is_among
from gradloom.core.data.table import Column

# Fewer repeats hardly change a score.
_LEAST_SHARE = 0.01
_LEAST_DEVIATIONS = 4
# Columns depend on each other, so rows match far more often than this estimate would have it.
_NEGLIGIBLE_CHANCE = 1e-5
_MOST_COPIES_A_ROW = 5
_SAMPLED_ROWS, _SAMPLED_CELLS = 2000, 256


def repeats(hashes: Array, is_held: Array, is_free: Array, chance: Callable[[], float]) -> Array:
    """The held examples whose features are a free one's, if that is more than chance explains.

    `chance` gives the `chance_of_match` of the free examples.
    """
    held, free = np.flatnonzero(is_held), np.sort(hashes[is_free])
    found = held[is_among(hashes[held], free)]
    if not len(found) or len(found) < _LEAST_SHARE * len(held):
        return found[:0]
    is_same = free[1:] == free[:-1]
    distinct = len(free) - int(is_same.sum())
    if len(free) <= _MOST_COPIES_A_ROW * distinct and len(free) * chance() < _NEGLIGIBLE_CHANCE:
        return found
    # A new row repeats a training row about as often as one training row repeats another.
    repeating = np.count_nonzero(np.append(is_same, False) | np.insert(is_same, 0, False))
    share = (repeating + 1) / (len(free) + 2)
    variance = len(held) * share * (1 - share) * (1 + 2 * len(held) / len(free))
    is_beyond = len(found) > len(held) * share + _LEAST_DEVIATIONS * math.sqrt(variance)
    return found if is_beyond else found[:0]


def chance_of_match(columns: Sequence[Column], rows: Array) -> float:
    """The chance that two rows are equal, were their cells drawn independently."""
    rows, chance = rows[:: math.ceil(len(rows) / _SAMPLED_ROWS)], 1.0
    pairs = max(len(rows) * (len(rows) - 1), 1)
    for column in columns:
        width = math.prod(column.values.shape[1:])
        places = np.arange(0, width, math.ceil(width / _SAMPLED_CELLS) | 1)
        for values in cells_at(lazy_rows(column.values, rows), places).T:
            counts = np.unique(values, return_counts=True)[1]
            chance *= max(int(counts @ (counts - 1)), 1) / pairs
    return chance
