"""Reads a further file with the training file's options, wherever the file leaves a doubt.

A file that shows its own form, such as UTF-8 with decimal points, is read as that.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from gradloom.core.base.errors import GradloomError
from gradloom.core.data.table import AmbiguityError, Table, fold
from gradloom.core.document.sources import FileData, ReadOptions

_SETTLING = ("separator", "decimal", "encoding", "header", "day_first", "sheet")
_LAYOUT = ("encoding", "sheet", "separator", "header")


def reading_to_save(found: ReadOptions, chosen: ReadOptions) -> ReadOptions:
    """The options that were chosen or worked out. An encoding that was only assumed stays so."""
    return replace(overlaid(replace(found, encoding=None), chosen), missing=chosen.missing)


def overlaid(saved: ReadOptions, chosen: ReadOptions) -> ReadOptions:
    return ReadOptions(**_set(saved) | _set(chosen))


def validation_table(
    read: Callable[[ReadOptions], Table], training: Table, source: FileData
) -> Table:
    """What `read` makes of the source's validation file, which needs the training columns."""
    saved = reading_to_save(training.reading, source.reading)
    given = ReadOptions(
        missing=source.reading.missing,
        match_case=source.reading.match_case,
        image_shape=training.reading.image_shape,
        image_transform=training.reading.image_transform,
    )
    return SavedReadOptions(
        read,
        lambda table: all(map(table.find, training.names)),
        # In one workbook, the validation rows are not on the training rows' sheet.
        replace(saved, sheet=None) if source.holdout.validation_path == source.origin else saved,
        {
            column.name: (np.fmin.reduce(column.values), np.fmax.reduce(column.values))
            for column in training.columns
            if column.is_number
        },
    ).table(given)


def _set(reading: ReadOptions) -> dict[str, Any]:
    return {name: value for name in _SETTLING if (value := getattr(reading, name)) is not None}


@dataclass(frozen=True)
class SavedReadOptions:
    """Reads one file, more than once if its first reading was a guess."""

    read: Callable[[ReadOptions], Table]
    is_usable: Callable[[Table], bool]
    """Whether a reading has found the columns that are wanted."""
    saved: ReadOptions
    bounds: Mapping[str, tuple[float, float]]
    """By column, the least and greatest number in training."""

    def table(self, given: ReadOptions) -> Table:
        """The file's table. Options that are `given` for this file stand."""
        reading, table = self._laid_out(given)
        is_text_or_sheet = table.reading.header is not None
        if is_text_or_sheet and given.decimal is None and self.is_usable(table):
            table = self._with_decimal(reading, table)
        if given.sheet is None and reading.sheet is not None and len(table.sheets) > 1:
            note = f"Sheet {table.reading.sheet!r:.60} was read, as in training."
            return replace(table, notes=[note, *table.notes])
        return table

    def _answered(self, reading: ReadOptions) -> tuple[ReadOptions, Table]:
        """A reading in which the saved options answer whatever the reader asks."""
        try:
            return reading, self.read(reading)
        except AmbiguityError as doubt:
            answer = getattr(self.saved, doubt.option, None)
            if answer is None or getattr(reading, doubt.option) is not None:
                raise
            reading, table = self._answered(replace(reading, **{doubt.option: answer}))
            if not self.is_usable(table) and doubt.option in _LAYOUT:
                raise
            return reading, table

    def _laid_out(self, given: ReadOptions) -> tuple[ReadOptions, Table]:
        """The first usable reading; else the file's own, or its error."""
        unset = {k: v for k, v in _set(self.saved).items() if getattr(given, k) is None}
        options = {name: unset[name] for name in _LAYOUT if name in unset}
        try:
            own = self._answered(given)
        except GradloomError:
            if (found := self._first_usable(given, _subsets(options))) is None:
                raise
            return found
        table = own[1]
        if table.reading.header is None:  # such as Parquet, which these options are not for
            return own
        options = {k: v for k, v in options.items() if getattr(table.reading, k) not in (None, v)}
        if not self.is_usable(table):
            return self._first_usable(given, _subsets(options)) or own
        guessed = {k: v for k, v in options.items() if self._is_guess(k, table)}
        return self._first_usable(given, _subsets(guessed)) or own

    def _is_guess(self, option: str, table: Table) -> bool:
        if option == "encoding":  # Unicode shows itself, while code pages look alike
            return not any(_is_unicode(r.encoding) for r in (table.reading, self.saved))
        return option == "sheet" and fold(self.saved.sheet or "") in map(fold, table.sheets)

    def _first_usable(
        self, given: ReadOptions, choices: Iterator[dict[str, Any]]
    ) -> tuple[ReadOptions, Table] | None:
        for options in choices:
            with suppress(GradloomError):
                reading, table = self._answered(replace(given, **options))
                if self.is_usable(table) and not self._hides_header(options, table):
                    return reading, table
        return None

    def _hides_header(self, options: Mapping[str, Any], table: Table) -> bool:
        """Whether a line of names was read as a row."""
        numbers = [column for column in table.columns if column.is_number or column.is_date]
        return (
            options.get("header") == 0 and bool(numbers) and all(c.is_missing[0] for c in numbers)
        )

    def _with_decimal(self, reading: ReadOptions, table: Table) -> Table:
        """The table with 1.234 read by the mark that the file shows, or else by the saved one.

        The two readings are a factor of 1,000 apart, so where the evidence conflicts, the training
        range decides.
        """
        saved, shown = self.saved.decimal, table.reading.decimal
        is_alike = table.reading.separator == self.saved.separator
        if saved is None:
            return table
        if reading.decimal is not None:  # the reader had asked
            return table if is_alike else self._nearer(table, reading, "," if saved == "." else ".")
        if (shown or ".") == saved:
            return table
        if shown is None:
            return self._nearer(self.read(replace(reading, decimal=saved)), reading, ".")
        return self._nearer(table, reading, saved) if is_alike else table

    def _nearer(self, table: Table, reading: ReadOptions, mark: Any) -> Table:
        """The table, unless the other mark brings most of the cells that it changes into range."""
        if not (outside := self._outside(table)):
            return table
        other = self.read(replace(reading, decimal=mark))
        pairs = zip(table.columns, other.columns, strict=False)
        changed = sum(
            np.count_nonzero(np.abs(a.values - b.values) > 0)
            for a, b in pairs
            if a.is_number and b.is_number
        )
        return other if 2 * (outside - self._outside(other)) > changed else table

    def _outside(self, table: Table) -> int:
        return sum(
            int(np.count_nonzero((column.values < low) | (column.values > high)))
            for name, (low, high) in self.bounds.items()
            if (column := table.find(name)) is not None and column.is_number
        )


def _subsets(options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The subsets, largest first, as the file is most likely written as the training file."""
    for size in range(len(options), 0, -1):
        yield from map(dict, combinations(options.items(), size))


def _is_unicode(encoding: str | None) -> bool:
    return fold(encoding or "utf").startswith(("utf", "ascii"))
