"""Which rows train, which validate, and which are kept for a final test."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.data.table import Part
from gradloom.core.document.sources import Holdout
from gradloom.core.document.state import TrainingSettings

# The parts that a row can have been in. Graph files hold these numbers.
NEW, TRAINING, VALIDATION, TEST = range(4)

_CODES = {"validation": VALIDATION, "test": TEST}
# The shuffle of each epoch has stream 1.
_STREAMS = {"validation": 0, "test": 2}
_QUANTILES = 10
_SAMPLED_ROWS = 10_000
_MOST_OVERSHOOT = 2
"""A group of more than this many times the rows to hold out stays in training."""


class Split(NamedTuple):
    """The row numbers of each part, ascending."""

    training: Array
    validation: Array
    test: Array

    def parts(self, row_count: int, absent: int = NEW) -> Array:
        """For each row, the number of its part."""
        parts = np.full(row_count, absent, np.uint8)
        for part, rows in enumerate(self, TRAINING):
            parts[rows] = part
        return parts

    def without(self, rows: Array) -> "Split":
        return (
            _checked(Split(*(part[~np.isin(part, rows)] for part in self))) if len(rows) else self
        )


def random_split(row_count: int, settings: TrainingSettings) -> Split:
    """A plain random split, for arrays of which not even the target is known."""
    held_out = _count(row_count, settings.validation)
    order = np.arange(row_count)
    if held_out:
        np.random.default_rng([settings.seed, _STREAMS["validation"]]).shuffle(order)
    return _checked(Split(np.sort(order[held_out:]), np.sort(order[:held_out]), order[:0]))


def split_rows(
    strata: Array,
    given: Mapping[Part, Array],
    holdout: Holdout,
    settings: TrainingSettings,
    groups: Array | None = None,
    earlier: Array | None = None,
    unused: Sequence[Array] = (),
) -> Split:
    """A stratified split, in which rows with one number in `groups` stay on one side.

    `given` marks the rows that the source itself sets apart. `earlier` has the part that each row
    was in while the weights trained: those that trained them are never held out. `unused` marks
    rows that are in no part.
    """
    is_free = np.ones(len(strata), bool)
    for marked in (*given.values(), *unused):
        is_free &= ~marked
    total, held = int(is_free.sum()), {}
    if earlier is None:
        earlier = np.full(len(strata), NEW, np.uint8)
    elif groups is not None:
        earlier = _by_group(earlier, groups)
    # The test rows come first, so that they stay the same when the validation share changes.
    shares: dict[Part, float] = {"test": holdout.test, "validation": settings.validation}
    for part, share in shares.items():
        if part in given:
            held[part] = np.flatnonzero(given[part] & (earlier != TRAINING))
            continue
        free, count = np.flatnonzero(is_free), _count(total, share)
        if not 0 < count < len(free):
            last = free[max(len(free) - count, 0) :]
            held[part] = last[earlier[last] != TRAINING]
        elif holdout.ordered:
            last = _latest(free, count, groups)
            held[part] = last[earlier[last] != TRAINING]
        else:
            generator = np.random.default_rng([settings.seed, _STREAMS[part]])
            sampler = _Sampler(strata, groups, generator)
            held[part] = sampler.resumed(free, earlier[free], _CODES[part], count)
        is_free[held[part]] = False
    return _checked(Split(np.flatnonzero(is_free), held["validation"], held["test"]))


def shortfall_notes(split: Split, fresh: Split) -> list[str]:
    """Notes on each part that the weights' history leaves clearly smaller than a fresh one."""
    notes = []
    for part in _CODES:
        rows, wanted = len(getattr(split, part)), len(getattr(fresh, part))
        if rows < 0.8 * wanted:
            held = f"only {counted(rows, f'{part} row')}" if rows else f"no {part} rows"
            notes.append(
                f"There {'is' if rows == 1 else 'are'} {held} instead of {wanted:,}, since the "
                "weights may have trained on the others. Reset them to split afresh."
            )
    return notes


def quantile_strata(numbers: Array) -> Array:
    """Each number's decile, so that a regression's held-out rows span its whole range."""
    sample = numbers[:: -(-len(numbers) // _SAMPLED_ROWS)]
    edges = np.quantile(sample, np.arange(1, _QUANTILES) / _QUANTILES)
    return np.searchsorted(edges if len(numbers) >= 5 * _QUANTILES else [], numbers)


class _Sampler(NamedTuple):
    """Draws stratified samples of single rows, or of whole groups."""

    strata: Array
    groups: Array | None
    generator: np.random.Generator

    def resumed(self, rows: Array, earlier: Array, part: int, count: int) -> Array:
        """A sample that keeps the rows that were in this part, with at most a share of new ones."""
        kept, new = rows[earlier == part], rows[earlier == NEW]
        largest = 1 if self.groups is None else np.bincount(self.groups[kept]).max(initial=1)
        if len(kept) - largest >= count:  # the share has been lowered
            return self.sample(kept, count)
        wanted = min(count - len(kept), -(-len(new) * count // len(rows)))
        return np.sort(np.concatenate([kept, self.sample(new, wanted)]))

    def sample(self, rows: Array, count: int) -> Array:
        if not 0 < count < len(rows):
            return rows[: max(count, 0)]
        if self.groups is None:
            return np.sort(rows[self._of_rows(self.strata[rows], count)])
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return np.asarray(rows[np.isin(groups, self._of_groups(self.strata[rows], groups, count))])

    def _of_rows(self, strata: Array, count: int) -> Array:
        """Evenly spaced picks from the rows in order of stratum. Each stratum keeps one row."""
        strata = strata.astype(np.min_scalar_type(strata.max()))  # these sort in linear time
        order = self._shuffled_within(strata)
        spacing = len(order) / count
        picked = order[((np.arange(count) + self.generator.random()) * spacing).astype(np.int64)]
        sizes = np.bincount(strata)
        is_emptied = np.bincount(strata[picked], minlength=len(sizes)) == sizes
        is_first = np.diff(strata[picked].astype(np.int64), prepend=-1) != 0
        return np.asarray(picked[~(is_first & is_emptied[strata[picked]])])

    def _of_groups(self, strata: Array, groups: Array, count: int) -> Array:
        """The first groups of each shuffled stratum, with about `count` rows in all."""
        # A group counts under its rarest stratum, so that each class keeps a group to train on.
        rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
        sizes = np.bincount(groups)
        homes = np.full(len(sizes), len(rarity))
        np.minimum.at(homes, groups, rarity[strata])
        if len(np.unique(homes)) == len(homes):
            homes[:] = 0
        order = self._shuffled_within(homes)
        homes, sizes = homes[order], sizes[order]
        totals = np.bincount(homes, sizes)
        ends = np.cumsum(sizes) - (np.cumsum(totals) - totals)[homes]
        depths = (ends - sizes * self.generator.random(len(sizes))) / totals[homes]
        free = np.flatnonzero(ends < totals[homes])
        if (fits := sizes[free] <= _MOST_OVERSHOOT * count).any():
            free = free[fits]
        free = free[np.argsort(depths[free], kind="stable")]
        return np.asarray(order[free[: _nearest_prefix(sizes[free], count)]])

    def _shuffled_within(self, strata: Array) -> Array:
        order = self.generator.permutation(len(strata))
        return order[np.argsort(strata[order], kind="stable")]


def _latest(rows: Array, count: int, groups: Array | None) -> Array:
    """The last rows; or the groups whose rows are latest on average, with about that many."""
    if groups is None:
        return rows[-count:]
    numbers = np.unique(groups[rows], return_inverse=True)[1]
    sizes = np.bincount(numbers)
    order = np.argsort(-np.bincount(numbers, rows) / sizes, kind="stable")[:-1]
    return np.asarray(rows[np.isin(numbers, order[: _nearest_prefix(sizes[order], count)])])


def _nearest_prefix(sizes: Array, count: int) -> int:
    """How many of the first groups, at least one, come nearest to `count` rows."""
    return int(np.abs(np.cumsum(sizes) - count).argmin()) + 1 if len(sizes) else 0


def _by_group(earlier: Array, groups: Array) -> Array:
    """For each row its group's part, which is training if any of its rows was there."""
    parts = np.full(groups.max() + 1, NEW, np.uint8)
    for part in (TEST, VALIDATION, TRAINING):
        parts[groups[earlier == part]] = part
    return np.asarray(parts[groups])


def _count(row_count: int, share: float) -> int:
    return max(1, round(row_count * share)) if share and row_count else 0


def _checked(split: Split) -> Split:
    if not len(split.training):
        counts = {"validation": len(split.validation), "the test": len(split.test)}
        held = " and ".join(f"{count} for {part}" for part, count in counts.items() if count)
        raise DataError(f"The data has no rows to train on{held and ' after holding out '}{held}.")
    return split
