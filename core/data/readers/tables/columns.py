"""Makes columns of numbers, dates and labels from batches of text, whatever file they are from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import require_memory
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.dates import parse_dates
from gradloom.core.data.readers.tables.decimal_mark import (
    DOUBTFUL,
    DecimalMarkDetector,
    ambiguity,
    as_thousands,
)
from gradloom.core.data.readers.tables.labels import WordAccumulator, Words, label_column
from gradloom.core.data.readers.tables.numbers import (
    ROWS_EXAMINED,
    NumberAccumulator,
    NumberCells,
    missing_values,
    narrowed,
    sign_of_codes,
)
from gradloom.core.data.readers.tables.rows import Batches
from gradloom.core.data.readers.tables.spellings import MISSING_VALUE, CellMark
from gradloom.core.data.table import TRUTHS, AmbiguityError, Column, TypedLabels
from gradloom.core.document.sources import SHAPED_KINDS, Kind

_MOST_STRAYS_NAMED = 3
_ROWS_TRIED = 50
_BYTES_A_WORD = 8


class ColumnReader:
    """Turns batches of text cells into typed columns.

    The first rows only choose how a column is gathered. Its kind rests on all its cells.
    """

    def __init__(self, names: Sequence[str], request: ReadRequest, unit: str, expects_point: bool):
        self.reading = request.reading
        self.notes: list[str] = []
        self._names, self._request = names, request
        self._unit, self._expects_point = unit, expects_point
        self._lines: Array = np.empty(0, np.int64)
        self._head = pl.DataFrame()
        self._kinds = [request.kind_of(name) if request.wants(name) else None for name in names]
        for name, kind in zip(names, self._kinds, strict=True):
            if kind in SHAPED_KINDS:
                raise DataError(f"Column {name!r:.60} holds single values, so it is no {kind}.")

    def read(self, batches: Batches) -> dict[int, Column]:
        """The columns, by their position in the file."""
        request, places = self._request, range(len(self._names))
        wanted = {place for place in places if request.wants(self._names[place])}
        shown = set(places) if request.lists_all(self._names) else wanted
        numbers, words = self._gather(batches, shown, None)
        for place, found in words.items():
            if self._kinds[place] is None and (cells := self._as_numbers(found)) is not None:
                numbers[place] = cells
        numbers = {
            place: cells
            for place, cells in numbers.items()
            if self._kinds[place] == "number" or self._are_numbers(place, cells)
        }
        if misjudged := shown - {*numbers, *words}:
            words |= self._gather(batches, misjudged, [])[1]
        # Unwanted and relabelled columns show the decimal mark too, so that choices change nothing.
        marks = [cells.marks for cells in numbers.values()]
        for place, found in words.items():
            if self._kinds[place] in ("category", "text") and (cells := self._as_numbers(found)):
                marks += [cells.marks] * cells.holds_numbers
        detector = DecimalMarkDetector(self.reading.decimal, marks, self._expects_point)
        self.reading = replace(self.reading, decimal=detector.decimal)
        columns = {}
        for place in sorted(shown):
            name, kind = self._names[place], self._kinds[place]
            if place in wanted and place in numbers:
                is_plain = numbers[place].are_single_digits
                column = self._number_column(name, numbers.pop(place), kind, detector)
                reread = cache(partial(self._as_typed, batches, place, column))
                typed = None if is_plain else TypedLabels(column.values, reread)
                columns[place] = replace(column, typed=typed)
            elif place in wanted:
                columns[place] = self._word_column(name, words.pop(place), kind, detector)
            elif place in numbers:
                columns[place] = Column(name, "number", numbers[place].values)
            else:
                columns[place] = self._label_column(name, words[place], "text", detector)[0]
        return columns

    def _gather(
        self, batches: Batches, shown: set[int], numeric: list[int] | None
    ) -> tuple[dict[int, NumberCells], dict[int, Words]]:
        numbers, words, lines, rows = None, dict[int, WordAccumulator](), [], 0
        settled: dict[int, CellMark] = {}
        for batch in batches(settled):
            columns = batch.cells.get_columns()
            rows += len(batch.lines)
            expected = rows if batch.share == 1 else int(1.1 * rows / batch.share)
            if numbers is None:
                self._head = batch.cells.head(ROWS_EXAMINED)
                numeric = self._numeric_places(batch.cells) if numeric is None else numeric
                numbers = NumberAccumulator(len(numeric), self.reading.missing)
                words = {place: WordAccumulator() for place in shown - set(numeric)}
                row_bytes = _BYTES_A_WORD * (len(words) + 1)
            require_memory((expected - rows) * row_bytes, "Reading the rest of it")
            numbers.add([columns[place] for place in numeric or ()], expected)
            marks = zip(numeric or (), numbers.settled_marks, strict=True)
            settled.update((place, mark) for place, mark in marks if mark)
            for place, accumulator in words.items():
                accumulator.add(columns[place])
            lines.append(batch.lines.astype(np.uint32))
        self._lines = np.concatenate(lines)
        return (
            dict(zip(numeric or (), numbers.finish() if numbers else (), strict=True)),
            {place: words.pop(place).finish() for place in sorted(words)},
        )

    def _numeric_places(self, cells: pl.DataFrame) -> list[int]:
        sample = cells.head(_ROWS_TRIED)
        trial = NumberAccumulator(cells.width, self.reading.missing)
        trial.add(sample.get_columns(), sample.height)
        return [
            place
            for place, (kind, found) in enumerate(zip(self._kinds, trial.finish(), strict=True))
            if kind == "number"
            or (kind is None and len(found.words) <= found.count and not found.holds_codes)
        ]

    def _as_numbers(self, words: Words) -> NumberCells | None:
        """A column of words read as numbers; None if no cell is a number."""
        if np.isnan(words.numbers.values).all():
            return None
        accumulator = NumberAccumulator(1, self.reading.missing)
        accumulator.add([words.spellings.gather(words.codes)], len(words.codes))
        return accumulator.finish()[0]

    def _are_numbers(self, place: int, cells: NumberCells) -> bool:
        if not cells.holds_numbers:
            return False
        name = self._names[place]
        sign = sign_of_codes(name, cells, self._head.to_series(place))
        if sign and self._request.wants(name):
            self.notes.append(f"Column {name!r:.60} has {sign}, so it was read as labels.")
        return sign is None

    def _as_typed(self, batches: Batches, place: int, numbers: Column) -> Column:
        """A number column as labels, spelled as in the file.

        It reads the file again, as only a column of classes is worth keeping as text too.
        """
        words = self._gather(batches, {place}, [])[1][place]
        if len(words.codes) != len(numbers.values):
            raise DataError("It changed while it was being read.")
        values = np.full(len(words.spellings), np.nan, numbers.values.dtype)
        values[words.codes] = numbers.values
        values = values.astype(str).astype(np.float64)  # float32's 0.1 is then 0.1
        is_missing = np.isnan(values)
        return label_column(numbers.name, words, values, is_missing, "category", self._request)[0]

    def _number_column(
        self, name: str, cells: NumberCells, kind: Kind | None, detector: DecimalMarkDetector
    ) -> Column:
        values = cells.values
        for doubt, mark in DOUBTFUL.items():
            if cells.marks[doubt] and (decimal := detector.settle(cells.marks, doubt)) != mark:
                rows = cells.doubtful_rows(doubt)
                if decimal is None:
                    raise ambiguity(self._place(rows[0], name), values[rows[0]], doubt)
                values[rows] = as_thousands(values[rows])
        if cells.marks[CellMark.POINT] and cells.marks[CellMark.COMMA]:
            self.notes.append(f"Column {name!r:.60} has both decimal points and decimal commas.")
        if cells.percents:
            bare = cells.count - cells.percents
            others = f", but {bare:,} of its numbers have no percent sign" if bare > 0 else ""
            self.notes.append(f"In column {name!r:.60}, 50% is read as 0.5{others}.")
        if cells.word_rows:
            rows, words = np.concatenate(cells.word_rows), cells.words
            if kind == "number":
                lowered = words.str.to_lowercase()
                truths = lowered.replace_strict(
                    TRUTHS, default=np.nan, return_dtype=pl.Float64
                ).to_numpy()
                values[rows] = truths
                rows, words = rows[np.isnan(truths)], words.filter(np.isnan(truths))
            self.note_strays(name, rows, words, "a finite number")
        return Column(name, "number", narrowed(values))

    def _word_column(
        self, name: str, words: Words, kind: Kind | None, detector: DecimalMarkDetector
    ) -> Column:
        if kind in (None, "date") and (dated := self._date_column(name, words, kind == "date")):
            return dated
        column, notes = self._label_column(name, words, kind, detector)
        self.notes += notes
        return column

    def _label_column(
        self, name: str, words: Words, kind: Kind | None, detector: DecimalMarkDetector
    ) -> tuple[Column, list[str]]:
        found = replace(words.numbers, values=words.numbers.values.copy())
        is_dropped = words.among(self.reading.missing)
        is_dropped |= np.isin(found.values, missing_values(self.reading.missing))
        marks = np.bincount(found.marks, words.counts, len(CellMark))
        for doubt, mark in DOUBTFUL.items():
            if marks[doubt] and (decimal := detector.settle(marks, doubt)) != mark:
                # As a label, a doubtful number can stay as it is written.
                chosen = found.marks == doubt
                found.values[chosen] = as_thousands(found.values[chosen]) if decimal else np.nan
        found.values[found.padded_widths > 0] = np.nan
        return label_column(name, words, found.values, is_dropped, kind, self._request)

    def _date_column(self, name: str, words: Words, is_forced: bool) -> Column | None:
        dates = parse_dates(words.spellings, is_forced)
        if not is_forced and not dates.is_date.any():
            return None
        is_missing = words.among([*MISSING_VALUE, *self.reading.missing])
        is_stray, counts = ~dates.is_date & ~is_missing, words.counts
        if not is_forced and counts[is_stray].sum() >= counts[dates.is_date].sum():
            return None
        day_first = dates.shown_order
        if self.reading.day_first is None:
            self.reading = replace(self.reading, day_first=day_first)
        if day_first is None:
            day_first = self._request.reading.day_first
        if is_guess := day_first is None and bool(dates.is_doubtful.any()):
            row = words.first_row(dates.is_doubtful)
            text = words.spellings[int(words.codes[row])]
            doubt = f"{self._place(row, name)}: {text!r} could have the day or the month first"
            if is_forced:
                readings = {True: dates.day_first, False: dates.month_first}
                raise AmbiguityError(
                    f"{doubt}, and no other cell settles it. Choose the order.",
                    "day_first",
                    {
                        f"{text} is {_spelled(days[words.codes[row]])}": order
                        for order, days in readings.items()
                    },
                )
            day_first = self.reading.decimal == ","
            self.notes.append(f"{doubt}. The {'day' if day_first else 'month'} was taken as first.")
        rows = np.flatnonzero(is_stray[words.codes])
        self.note_strays(name, rows, words.spellings.gather(words.codes[rows]), "a date")
        days = np.where(is_missing, np.nan, dates.read(bool(day_first)))
        offsets = dates.utc_offsets[words.codes] if dates.utc_offsets.any() else None
        return Column(
            name, "date", days[words.codes], utc_offsets=offsets, has_doubtful_order=is_guess
        )

    def note_strays(self, name: str, rows: Array, words: pl.Series, expected: str) -> None:
        self.notes += [
            f"{self._place(row, name)}: {word!r:.60} is not {expected}, so it was taken as missing."
            for row, word in zip(rows[:_MOST_STRAYS_NAMED], words, strict=False)
        ]
        if (more := len(rows) - _MOST_STRAYS_NAMED) > 0:
            self.notes.append(
                f"Column {name!r:.60} has {more:,} more such cell{'s' * (more > 1)}, the last in "
                f"{self._unit.lower()} {self._line(rows[-1])}."
            )

    def _line(self, row: int) -> int:
        return int(self._lines[row] if len(self._lines) else row + 1)

    def _place(self, row: int, name: str) -> str:
        return f"{self._unit} {self._line(row)}, column {name!r:.60}"


def _spelled(days: float) -> str:
    day = np.datetime64(int(np.floor(days)), "D").item()
    return f"{day.day} {day:%B %Y}"
