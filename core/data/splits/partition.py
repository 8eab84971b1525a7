"""Splits a table's examples or arrays' rows, minding their groups and the weights' history."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoding import fit_encoders
from gradloom.core.data.splits.fingerprints import (
    hash_arrays,
    hash_columns,
    hash_texts,
    with_context,
)
from gradloom.core.data.splits.groups import copy_groups, joined, value_groups
from gradloom.core.data.splits.history import (
    ARRAYS,
    FILE_NAMES,
    Fingerprints,
    Key,
    combined,
    earlier_parts,
    extended,
)
from gradloom.core.data.splits.holdouts import FEWEST_DATES
from gradloom.core.data.splits.sampling import (
    NEW,
    TRAINING,
    Split,
    quantile_strata,
    random_split,
    shortfall_notes,
    split_rows,
)
from gradloom.core.data.splits.sketches import Sketcher
from gradloom.core.data.table import Column, Part, Table, counted, name_key
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import FileData, Holdout
from gradloom.core.document.split_history import PlainSplit, SplitHistory
from gradloom.core.document.state import TrainingSettings


class Partition(NamedTuple):
    """A split, with what the document and the user are to know of it."""

    split: Split
    history: SplitHistory
    """The split history that the document gets once its weights train on this split."""
    method: str
    """A sentence on which rows are held out, and why."""
    shortfalls: list[str]
    """Sentences on parts that the weights' history leaves smaller than the settings ask for."""
    is_usual: bool = True
    """False if the data called for another method than a plain sample."""
    groups: Array | None = None
    """Each row's group, if some rows are no independent cases."""

    @property
    def notes(self) -> list[str]:
        return self.shortfalls if self.is_usual else [self.method, *self.shortfalls]


def partition_arrays(
    features: Sequence[Array],
    targets: Sequence[Array],
    settings: TrainingSettings,
    history: SplitHistory,
    is_bundled: bool = False,
) -> Partition:
    rows = len((*features, *targets)[0])
    hashes = hash_arrays(features or targets, rows), hash_arrays(targets, rows)
    fingerprints = {ARRAYS: Fingerprints(*hashes)}
    copies = copy_groups(*hashes) if settings.validation and not is_bundled else None
    earlier = earlier_parts(history, fingerprints) if settings.validation else None
    if is_bundled and history.unlisted is not None:
        drawn = random_split(rows, _settings_of(history.unlisted))
        history = SplitHistory(extended(history, fingerprints, drawn))
        earlier = combined([drawn.parts(rows)] + ([] if earlier is None else [earlier]))

    def split_after(parts: Array | None) -> Split:
        if copies is None and (parts is None or not parts.any()):
            return random_split(rows, settings)
        return split_rows(np.zeros(rows, np.uint8), {}, Holdout(), settings, copies, parts)

    sketcher, split = Sketcher.of(features, np.arange(rows)), split_after(None)
    notes = []
    if settings.validation and history.rows:
        earlier = np.full(rows, NEW, np.uint8) if earlier is None else earlier
        if sketcher is not None:
            earlier = sketcher.rewritten_parts(earlier, history.sketches, split)
        fresh, split = split, split_after(earlier)
        notes = shortfall_notes(split, fresh)
    sketches = () if sketcher is None else sketcher.sketches(split)
    return Partition(
        split,
        SplitHistory(extended(history, fingerprints, split), history.unlisted, sketches),
        _about_copies(copies) if copies is not None else _plain_method(split, "A random sample"),
        notes,
    )


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows of a table that have a target, in the order in which they are split."""

    source: FileData
    table: Table
    """With any validation file's rows at its end."""
    own: Table
    """Without them, and with columns that only the split needs."""
    features: Sequence[Column]
    targets: Sequence[Column]
    dates: Column | None
    order: Array
    """All of the table's rows, by time if that matters."""
    ends: Array
    """The places in `order` of the examples."""

    @cached_property
    def rows(self) -> Array:
        return self.order if len(self.ends) == len(self.order) else self.order[self.ends]

    def partition(
        self, settings: TrainingSettings, history: SplitHistory, kept: Preprocessing | None
    ) -> Partition:
        numbers = [c.values for c in self.features if c.kind in ("number", "array")]
        with ThreadPoolExecutor(1) as pool:  # NumPy lets go of the GIL
            is_ordered = self.source.holdout.ordered
            sketching = pool.submit(Sketcher.of, [] if is_ordered else numbers, self.rows)
            fingerprints = self._fingerprints(history)
            groups, reason = self._groups()
        sketcher = sketching.result()
        earlier = earlier_parts(history, fingerprints)
        if history.unlisted is not None:
            drawn = self._redrawn(history.unlisted, kept)
            earlier = combined([drawn] + ([] if earlier is None else [earlier]))
        arguments = self._strata, self._given, self.source.holdout, settings, groups
        fresh = split = split_rows(*arguments)
        if history.rows or earlier is not None:
            earlier = np.full(len(self.rows), NEW, np.uint8) if earlier is None else earlier
            if sketcher is not None:
                found = sketcher.rewritten_parts(earlier, history.sketches, fresh)
                earlier = np.where(self._is_given, earlier, found)
            split = split_rows(*arguments, earlier)
        is_drawn = any(len(getattr(split, p)) and p not in self._given for p in Split._fields[1:])
        sketches = () if sketcher is None else sketcher.sketches(split)
        return Partition(
            split,
            SplitHistory(extended(history, fingerprints, split), None, sketches),
            reason if reason and is_drawn else self._usual_method(split),
            shortfall_notes(split, fresh),
            not (reason and is_drawn),
            groups if self.source.holdout.group or not self.source.holdout.ordered else None,
        )

    @cached_property
    def _given(self) -> dict[Part, Array]:
        return {part: np.isin(self.rows, rows) for part, rows in self.table.parts.items()}

    @cached_property
    def _is_given(self) -> Array:
        return np.asarray(sum(self._given.values(), np.zeros(len(self.rows), bool)))

    @cached_property
    def _strata(self) -> Array:
        if not self.targets or self.targets[0].values.ndim > 1:
            return np.zeros(len(self.rows), np.uint8)
        values = self.targets[0].values[self.rows]
        return values if self.source.predicts_classes else quantile_strata(values)

    @cached_property
    def _hashes(self) -> tuple[Array, Array]:
        """The hashes of each example's features, and of its targets."""
        features = hash_columns(_by_name(self.features), self.table.rows)
        return self._of_examples(features), hash_columns(self.targets, self.table.rows)[self.rows]

    def _of_examples(self, hashes: Array) -> Array:
        padded = np.pad(hashes, (0, self.table.rows - len(hashes)))
        ordered = padded[self.order]
        return np.asarray((with_context(ordered) if self.source.window else ordered)[self.ends])

    def _fingerprints(self, history: SplitHistory) -> dict[Key, Fingerprints]:
        """The fingerprints by the features, and by earlier ones, as roles may have changed."""
        features, targets = self._hashes
        hashes = {tuple(column.name for column in _by_name(self.features)): features}
        for key in history.rows.keys() - {*hashes, ARRAYS, FILE_NAMES}:
            columns = [column for name in key if (column := self.own.find(name)) is not None]
            is_renamed = len(columns) < len(key)
            hashes[key] = (
                features if is_renamed else self._of_examples(hash_columns(columns, self.own.rows))
            )
        if self.own.row_names:
            hashes[FILE_NAMES] = self._of_examples(hash_texts(self.own.row_names))
        return {key: Fingerprints(known, targets, self._is_given) for key, known in hashes.items()}

    def _groups(self) -> tuple[Array | None, str]:
        """Each row's group, and a sentence if the split is not the usual one."""
        holdout, groups, reasons = self.source.holdout, None, []
        if self.source.window:
            return None, ""
        if holdout.ordered and holdout.drifts_with:
            reasons.append(
                f"The latest rows by {holdout.drifts_with!r:.80} are held out, since the target "
                "drifts with time, and a random sample would flatter the model."
            )
        if holdout.group:
            groups = self._free_groups(value_groups(self.own.require([holdout.group])[0]))
            reasons.append(
                f"Rows with the same {holdout.group!r:.80} stay on one side of the split, so "
                "that the score is for ones that the model has not met."
            )
        if holdout.groups_copies and not holdout.ordered:
            copies = copy_groups(*(hashes[~self._is_given] for hashes in self._hashes))
            if copies is not None:
                reasons += [] if holdout.group else [_about_copies(copies)]
                copies = self._among_all(copies)
                groups = copies if groups is None else joined(groups, copies)
        elif holdout.groups_copies and groups is None and self.dates is not None:
            days = self._free_groups(value_groups(self.dates))
            groups = days if len(np.unique(days[~self._is_given])) >= FEWEST_DATES else None
        return groups, " ".join(reasons)

    def _free_groups(self, by_row: Array) -> Array:
        return self._among_all(by_row[self.rows[~self._is_given]])

    def _among_all(self, of_free_rows: Array) -> Array:
        """Group numbers for all rows. Each that the source itself holds out has its own."""
        groups = np.cumsum(self._is_given) + of_free_rows.max(initial=0)
        groups[~self._is_given] = of_free_rows
        return np.asarray(groups)

    def _redrawn(self, drawn: PlainSplit, kept: Preprocessing | None) -> Array:
        """The parts of an earlier split. If the data has changed, any row may have trained."""
        holdout = Holdout(drawn.ordered, drawn.test)
        split = split_rows(self._strata, self._given, holdout, _settings_of(drawn))
        parts = split.parts(len(self.rows))
        if kept is not None and not drawn.ordered:
            fitted = {name_key(encoder.name): encoder for encoder in kept.features}
            again = fit_encoders(self.features, self.rows[split.training])
            if not any(e.is_same_fit(fitted.get(name_key(e.name))) for e in again):
                parts[~self._is_given] = TRAINING
        return parts

    def _usual_method(self, split: Split) -> str:
        if "validation" in self._given:
            return "The validation rows are those that the data itself sets apart."
        if self.source.window:
            return _plain_method(split, "The end of the series")
        if self.source.holdout.ordered:
            return _plain_method(split, "The end of the table")
        return _plain_method(split, "A stratified random sample")


def _by_name(columns: Sequence[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: name_key(column.name))


def _settings_of(drawn: PlainSplit) -> TrainingSettings:
    return TrainingSettings(seed=drawn.seed, validation=drawn.validation)


def _about_copies(copies: Array) -> str:
    repeats = len(copies) - int(copies.max()) - 1
    return (
        f"Equal rows stay on one side of the split, since {counted(repeats, 'row')} "
        f"{'repeats' if repeats == 1 else 'repeat'} an earlier one."
    )


def _plain_method(split: Split, held: str) -> str:
    is_any = len(split.validation) or len(split.test)
    return f"{held} is held out." if is_any else "No rows are held out."
