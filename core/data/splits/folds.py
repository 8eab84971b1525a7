"""The folds of a cross-validation: stratified samples, or blocks that follow each other in time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.data.splits.sampling import Split, split_rows
from gradloom.core.document.sources import Holdout
from gradloom.core.document.state import TrainingSettings

_STREAM = 3
"""Of the seed. The holdouts and the shuffle have those below."""


@dataclass(frozen=True, eq=False)
class Folding:
    """The rows to fold, and what holds them together. Each array has an entry for each row."""

    rows: Array
    """Ascending, which is in order of time if `is_ordered`."""
    strata: Array
    groups: Array | None = None
    """Rows with one number stay in one fold."""
    groups_name: str = "groups"
    """It completes "200 rows, with 4 ..."."""
    is_ordered: bool = False

    def splits(self, folds: int, settings: TrainingSettings) -> list[Split]:
        """A split for each fold, whose test rows are those to score.

        Only early stopping needs validation rows. They come out of the fold's training rows.
        """
        groups = None if self.groups is None else np.unique(self.groups, return_inverse=True)[1]
        self._require_enough(folds, groups)
        return [
            self._split(training, scored, groups, settings)
            for training, scored in self._sides(folds, groups, settings.seed)
        ]

    def _sides(self, folds: int, groups: Array | None, seed: int) -> Iterator[tuple[Array, Array]]:
        if self.is_ordered:  # the first block is only ever trained on
            blocks = _blocks(np.arange(len(self.rows)) if groups is None else groups, folds + 1)
            return ((blocks < block, blocks == block) for block in range(1, folds + 1))
        generator = np.random.default_rng([seed, _STREAM])
        if groups is None:
            dealt = _dealt_rows(self.strata, folds, generator)
        else:
            dealt = _dealt_groups(self.strata, groups, folds, generator)
        return ((dealt != fold, dealt == fold) for fold in range(folds))

    def _split(
        self, is_training: Array, is_scored: Array, groups: Array | None, settings: TrainingSettings
    ) -> Split:
        rows, scored = self.rows[is_training], self.rows[is_scored]
        held = max(1, round(len(rows) * settings.validation))
        if settings.patience is None or not settings.validation or held >= len(rows):
            return Split(rows, rows[:0], scored)
        within = None if groups is None else groups[is_training]
        inner = split_rows(self.strata[is_training], {}, Holdout(self.is_ordered), settings, within)
        return Split(rows[inner.training], rows[inner.validation], scored)

    def _require_enough(self, folds: int, groups: Array | None) -> None:
        units, name = len(self.rows), counted(len(self.rows), "row")
        if groups is not None and groups.max() + 1 < units:
            units = int(groups.max()) + 1
            name += f", with {units:,} {self.groups_name} that each stay in one fold"
        if folds > (most := units - self.is_ordered):
            first = " Folds in time need one more to start from." * self.is_ordered
            advice = f"Choose at most {most:,}." if most > 1 else "It takes more data."
            raise DataError(
                f"{folds:,} folds are too many: the data has only {name}.{first} {advice}"
            )


def _dealt_rows(strata: Array, folds: int, generator: np.random.Generator) -> Array:
    """Each row's fold, dealt in turn from the shuffled strata."""
    order = generator.permutation(len(strata))
    dealt = np.empty(len(strata), np.int64)
    dealt[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(strata)) % folds
    return dealt


def _dealt_groups(
    strata: Array, groups: Array, folds: int, generator: np.random.Generator
) -> Array:
    """Each row's fold. From the largest down, a group joins the fold with least of its stratum."""
    # A group counts under its rarest stratum, so that rare classes are spread first.
    rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    sizes = np.bincount(groups)
    homes = np.full(len(sizes), len(rarity))
    np.minimum.at(homes, groups, rarity[strata])
    order = generator.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    loads = [[0] * folds for _ in rarity]
    totals, dealt = [0] * folds, np.empty(len(sizes), np.int64)
    for group, home, size in zip(
        *(a.tolist() for a in (order, homes[order], sizes[order])), strict=True
    ):
        dealt[group] = fold = min(zip(loads[home], totals, range(folds), strict=True))[-1]
        loads[home][fold] += size
        totals[fold] += size
    return np.asarray(dealt[groups])


def _blocks(groups: Array, count: int) -> Array:
    """Each row's block, of `count` about equal ones. A group goes by its rows' mean place."""
    sizes = np.bincount(groups)
    order = np.argsort(np.bincount(groups, np.arange(len(groups))) / sizes, kind="stable")
    middles, steps = np.cumsum(sizes[order]) - sizes[order] / 2, np.arange(1, count)
    starts = np.searchsorted(middles, steps * len(groups) / count)
    # No block is empty, however uneven the groups.
    starts = np.maximum.accumulate(np.clip(starts - steps, 0, len(sizes) - count)) + steps
    blocks = np.empty(len(sizes), np.int64)
    blocks[order] = np.searchsorted(starts, np.arange(len(sizes)), "right")
    return np.asarray(blocks[groups])
