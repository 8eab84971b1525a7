"""Which rows train, which validate, and which are kept for a final test."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gradloom.core.data.table import Part
from gradloom.core.dtypes import Array
from gradloom.core.errors import DataError
from gradloom.core.graph.sources import Holdout
from gradloom.core.graph.state import TrainingSettings

# The shuffle of each epoch has stream 1.
_STREAMS = {"validation": 0, "test": 2}
_QUANTILES = 10
_SAMPLED_ROWS = 10_000


class Split(NamedTuple):
    """Row numbers, each ascending."""

    training: Array
    validation: Array
    test: Array


def random_split(row_count: int, settings: TrainingSettings) -> Split:
    """For arrays of which nothing is known, not even which is the target."""
    held_out = _count(row_count, settings.validation)
    order = np.arange(row_count)
    if held_out:
        np.random.default_rng([settings.seed, _STREAMS["validation"]]).shuffle(order)
    return _checked(Split(np.sort(order[held_out:]), np.sort(order[:held_out]), order[:0]))


def split_rows(
    strata: Array, given: Mapping[Part, Array], holdout: Holdout, settings: TrainingSettings
) -> Split:
    """Each stratum gives its share. `given` marks the rows that the source itself sets apart."""
    is_free = np.ones(len(strata), bool)
    for marked in given.values():
        is_free &= ~marked
    total, held = int(is_free.sum()), {}
    # The test rows come first, so that they stay the same when the validation share changes.
    shares: dict[Part, float] = {"test": holdout.test, "validation": settings.validation}
    for part, share in shares.items():
        if part in given:
            held[part] = np.flatnonzero(given[part])
            continue
        free, count = np.flatnonzero(is_free), _count(total, share)
        if holdout.ordered or not 0 < count < len(free):
            held[part] = free[max(len(free) - count, 0) :].copy()
        else:
            generator = np.random.default_rng([settings.seed, _STREAMS[part]])
            held[part] = np.sort(free[_stratified(strata[free], count, generator)])
        is_free[held[part]] = False
    return _checked(Split(np.flatnonzero(is_free), held["validation"], held["test"]))


def quantile_strata(numbers: Array) -> Array:
    """Lets a regression's held-out rows span its whole range."""
    sample = numbers[:: -(-len(numbers) // _SAMPLED_ROWS)]
    edges = np.quantile(sample, np.arange(1, _QUANTILES) / _QUANTILES)
    return np.searchsorted(edges if len(numbers) >= 5 * _QUANTILES else [], numbers)


def _stratified(strata: Array, count: int, generator: np.random.Generator) -> Array:
    """Evenly spaced picks from the rows grouped by stratum. Each stratum keeps one row."""
    strata = strata.astype(np.min_scalar_type(strata.max()))  # small integers sort in linear time
    order = generator.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    places = ((np.arange(count) + generator.random()) * (len(order) / count)).astype(np.int64)
    picked = order[places]
    sizes = np.bincount(strata)
    is_emptied = np.bincount(strata[picked], minlength=len(sizes)) == sizes
    is_first = np.diff(strata[picked].astype(np.int64), prepend=-1) != 0
    return np.asarray(picked[~(is_first & is_emptied[strata[picked]])])


def _count(row_count: int, share: float) -> int:
    return max(1, round(row_count * share)) if share and row_count else 0


def _checked(split: Split) -> Split:
    if not len(split.training):
        counts = {"validation": len(split.validation), "the test": len(split.test)}
        held = " and ".join(f"{count} for {part}" for part, count in counts.items() if count)
        raise DataError(f"The data has no rows to train on{held and ' after holding out '}{held}.")
    return split
