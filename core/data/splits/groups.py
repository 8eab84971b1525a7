"""Groups of rows that stay on one side of a split. Each row gets its group's number, from 0."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.identifiers import FEWEST_GROUPS
from gradloom.core.data.table import Column


def copy_groups(features: Array, targets: Array) -> Array | None:
    """The groups of equal rows, given their hashes. None if no row repeats, or few are distinct.

    Rows with equal features but several targets are separate draws, and stay single. Holding out
    all of those with one target would leave the model only the wrong answer to learn.
    """
    if np.diff(np.sort(features)).all():
        return None
    _, first, groups = np.unique(features, return_index=True, return_inverse=True)
    is_mixed = np.bincount(groups, targets != targets[first][groups]) > 0
    if len(first) < FEWEST_GROUPS or not (np.bincount(groups)[~is_mixed] > 1).any():
        return None
    return _with_singles(groups, is_mixed[groups])


def value_groups(column: Column) -> Array:
    """The groups of rows with the same value. A row that has none is a group of its own."""
    return _with_singles(np.unique(column.values, return_inverse=True)[1], column.is_missing)


def joined(groups: Array, copies: Array) -> Array:
    """The groups with those that share a copy merged, unless that leaves too few to split."""
    roots = np.arange(groups.max() + 1)
    while True:
        lowest = np.full(copies.max() + 1, len(roots))
        np.minimum.at(lowest, copies, roots[groups])
        if np.array_equal(lowest[copies], roots[groups]):
            break
        np.minimum.at(roots, roots[groups], lowest[copies])
        while not np.array_equal(roots[roots], roots):
            roots = roots[roots]
    _, merged, sizes = np.unique(roots[groups], return_inverse=True, return_counts=True)
    return merged if len(sizes) >= FEWEST_GROUPS and 2 * sizes.max() < len(groups) else groups


def _with_singles(groups: Array, is_single: Array) -> Array:
    if not is_single.any():
        return groups
    numbers = np.where(is_single, len(groups) + np.arange(len(groups)), groups)
    return np.unique(numbers, return_inverse=True)[1]
