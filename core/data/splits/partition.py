"""Splits a table's examples or arrays' rows, minding their groups and the weights' history."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis.data_stats import Repeats
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import counted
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
from gradloom.core.data.splits.left_out import RowKeys, is_among, row_hashes
from gradloom.core.data.splits.repeats import chance_of_match, repeats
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
from gradloom.core.data.table import Column, Part, Table, name_key
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import FileData, Holdout
from gradloom.core.document.split_history import PlainSplit, SplitHistory
from gradloom.core.document.state import TrainingSettings

_MOST_ROWS_NAMED = 5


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
    keys: RowKeys | None = None
    """What a file's rows are known by, should the user leave some out."""
    omissions: Sequence[str] = ()
    """Sentences on the rows that are left out, and so are in no part."""
    repeats: tuple[Repeats, ...] = ()
    is_ordered: bool = False
    """Whether the examples are in order of time, and the last are held out."""

    @property
    def notes(self) -> list[str]:
        return [self.method] * (not self.is_usual) + [*self.shortfalls, *self.omissions]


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
    moments: Array | None = None
    """For several series, each example's time. Those of one time stay on one side."""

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
        dropped = {} if self.source.holdout.keeps_repeats else self._repeats
        # A part that holds nothing but repeats is drawn as if none were given.
        given = {
            p: m for p, m in self._given.items() if p not in dropped or len(dropped[p]) < m.sum()
        }
        unused = [marks for part, marks in self._given.items() if part not in given]
        arguments = self._strata, given, self.source.holdout, settings, groups
        fresh = split = split_rows(*arguments, None, unused)
        if history.rows or earlier is not None:
            earlier = np.full(len(self.rows), NEW, np.uint8) if earlier is None else earlier
            if sketcher is not None:
                found = sketcher.rewritten_parts(earlier, history.sketches, fresh)
                earlier = np.where(self._is_given, earlier, found)
            split = split_rows(*arguments, earlier, unused)
        is_drawn = any(len(getattr(split, p)) and p not in given for p in Split._fields[1:])
        sketches = () if sketcher is None else sketcher.sketches(split)
        # Rows are taken out after the split, so that all others keep their side.
        left_out = np.setdiff1d(self._left_out[0], split.test)
        used = split.without(np.concatenate([left_out, *dropped.values()]))
        return Partition(
            used,
            SplitHistory(extended(history, fingerprints, split), None, sketches),
            reason if reason and is_drawn else self._usual_method(split, "validation" in given),
            shortfall_notes(split, fresh),
            not (reason and is_drawn),
            groups if self.source.holdout.group or not self.source.holdout.ordered else None,
            self._keys,
            self._omissions(left_out, dropped),
            tuple(self._scored_repeats(used)),
            bool(self.source.holdout.ordered),
        )

    def _name_of(self, example: int) -> str:
        row = self.rows[example]
        return self.table.row_names[row] if self.table.row_names else f"row {row + 1}"

    @cached_property
    def _keys(self) -> RowKeys:
        names = (tuple(c.name for c in group) for group in (_by_name(self.features), self.targets))
        return RowKeys(next(names), next(names), row_hashes(*self._hashes, self._given_parts))

    @cached_property
    def _left_out(self) -> tuple[Array, int]:
        """The examples that the user has left out, and how many more are no longer there."""
        found, lost = [np.zeros(0, np.int64)], 0
        hashes = {self._keys[:2]: self._keys.hashes}
        for record in self.source.holdout.left_out:
            if (names := (record.features, record.targets)) not in hashes:
                hashes[names] = self._hashes_by(*names)
            found.append(RowKeys(*names, hashes[names]).find(record))
            lost += len(record) - len(found[-1])
        return np.unique(np.concatenate(found)), lost

    def _hashes_by(self, *names: Sequence[str]) -> Array:
        """The keys' hashes by earlier features and targets. If one is gone, it may be renamed."""
        features, targets = ([c for n in group if (c := self.table.find(n))] for group in names)
        if len(features) + len(targets) < sum(map(len, names)):
            return self._keys.hashes
        rows = self.table.rows
        hashes = self._of_examples(hash_columns(features, rows))
        return row_hashes(hashes, hash_columns(targets, rows)[self.rows], self._given_parts)

    @cached_property
    def _is_free(self) -> Array:
        """Whether each example is neither set apart by the source nor left out."""
        is_free = ~self._is_given
        is_free[self._left_out[0]] = False
        return is_free

    @cached_property
    def _repeats(self) -> dict[Part, Array]:
        def chance() -> float:
            return chance_of_match(self.features, self.rows[self._is_free])

        hashes = self._hashes[0]
        found = {p: repeats(hashes, m, self._is_free, chance) for p, m in self._given.items()}
        return {part: examples for part, examples in found.items() if len(examples)}

    def _scored_repeats(self, split: Split) -> Iterator[Repeats]:
        features, targets = self._hashes
        for part, examples in self._repeats.items():
            held = getattr(split, part)
            if len(examples := np.intersect1d(examples, held)):
                whole = features + targets * np.uint64(3)
                is_same = is_among(whole[examples], whole[self._is_free])
                original = int((self._is_free & (features == features[examples[0]])).argmax())
                names = self._name_of(examples[0]), self._name_of(original)
                yield Repeats(part, len(examples), len(held), int((~is_same).sum()), names)

    def _omissions(self, left_out: Array, dropped: Mapping[Part, Array]) -> list[str]:
        notes = []
        if count := len(left_out):
            names = ", ".join(map(self._name_of, left_out[:_MOST_ROWS_NAMED]))
            more = f" and {count - _MOST_ROWS_NAMED:,} more" * (count > _MOST_ROWS_NAMED)
            notes.append(
                f"{counted(count, 'row')} {'is' if count == 1 else 'are'} left out of training "
                f"and validation, as you chose: {names}{more}."
            )
        if lost := self._left_out[1]:
            notes.append(
                f"{counted(lost, 'row')} that you left out can no longer be found. A row that "
                "has changed since is used again."
            )
        return notes + [
            f"{counted(len(rows), f'{part} row')} {'is' if len(rows) == 1 else 'are'} left out "
            "for repeating the training data."
            for part, rows in dropped.items()
        ]

    @cached_property
    def _given(self) -> dict[Part, Array]:
        return {part: np.isin(self.rows, rows) for part, rows in self.table.parts.items()}

    @cached_property
    def _is_given(self) -> Array:
        return np.asarray(sum(self._given.values(), np.zeros(len(self.rows), bool)))

    @cached_property
    def _given_parts(self) -> Array:
        parts = np.zeros(len(self.rows), np.uint8)
        for part, marks in self._given.items():
            parts[marks] = Split._fields.index(part)
        return parts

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
            return self.moments, ""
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

    def _usual_method(self, split: Split, is_given: bool) -> str:
        if is_given:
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
