"""Parses columns of numbers batch by batch, and tells quantities from codes such as postcodes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from gradloom.core.base.array_cache import new_array
from gradloom.core.base.dtypes import Array
from gradloom.core.data.identifiers import is_named_as_identifier
from gradloom.core.data.readers.label_keys import LARGEST_EXACT_INTEGER
from gradloom.core.data.readers.tables.decimal_mark import SETTLING_CELLS
from gradloom.core.data.readers.tables.spellings import MISSING_VALUE, CellMark, parse_numbers

_FEW_VALUES = 10
# Words among numbers are strays below a share of them: in any column, in one of few values, and
# in one whose words look like codes.
_STRAY_SHARE, _STRAY_SHARE_AMONG_FEW, _STRAY_SHARE_OF_CODES = 0.05, 0.25, 0.2
_FEW_STRAYS, _FEW_STRAY_SPELLINGS = 4, 3
_LARGEST_EXACT_INTEGER = 2**24
_LARGEST_OFFSET_IN_SPREADS = 100


@dataclass(eq=False)
class NumberCells:
    """One column parsed as numbers, with the evidence on its kind and decimal mark."""

    values: Array = field(default_factory=lambda: np.empty(0, np.float32))
    marks: Array = field(default_factory=lambda: np.zeros(len(CellMark), np.int64))
    """How many cells show each CellMark."""
    doubts: list[tuple[int, CellMark, Array]] = field(default_factory=list)
    """The cells that could hold thousands: from which row on, their mark, and a packed mask."""
    word_rows: list[Array] = field(default_factory=list)
    word_parts: list[pl.Series] = field(default_factory=list)
    padded: int = 0
    padded_width: int = 0
    percents: int = 0
    are_single_digits: bool = True

    @property
    def count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))

    @property
    def settled_mark(self) -> CellMark:
        """The decimal mark, once so many cells have shown it that more would add nothing."""
        points, commas = self.marks[CellMark.POINT], self.marks[CellMark.COMMA]
        if max(points, commas) < SETTLING_CELLS or min(points, commas):
            return CellMark.NONE
        return CellMark.POINT if points else CellMark.COMMA

    @property
    def words(self) -> pl.Series:
        """The cells that are neither numbers nor missing."""
        return pl.concat(self.word_parts) if self.word_parts else pl.Series(dtype=pl.String)

    def doubtful_rows(self, mark: CellMark) -> Array:
        parts = [
            start + np.flatnonzero(np.unpackbits(mask))
            for start, found, mask in self.doubts
            if found == mark
        ]
        return np.concatenate([np.empty(0, np.int64), *parts])

    @property
    def holds_codes(self) -> bool:
        """Whether they are digits whose leading zeros matter, as those of postcodes do."""
        if not self.padded or self.marks[CellMark.POINT :].any() or np.nanmin(self.values) < 0:
            return False
        full = (self.values >= 10.0 ** min(self.padded_width - 1, 30)) & (
            self.values < 10.0 ** min(self.padded_width, 30)
        )
        is_even = self.padded + np.count_nonzero(full) == self.count
        return bool(is_even or 2 * self.padded > self.count)

    @property
    def holds_numbers(self) -> bool:
        """Whether the words among them, if any, are strays."""
        words = self.words
        if words.is_empty():
            return True
        count, spellings = self.count, words.n_unique()
        if len(words) < _STRAY_SHARE * count or len(words) <= min(_FEW_STRAYS, count):
            return True
        has_digits = 2 * words.str.contains("[0-9]").sum() > len(words)
        if len(np.unique(self.values[~np.isnan(self.values)])) <= _FEW_VALUES:
            # 1, 2, 3 and "4+" are labels.
            return not has_digits and len(words) < _STRAY_SHARE_AMONG_FEW * count
        if has_digits and spellings > 2 * _FEW_VALUES:
            # So are ticket numbers, of which some have letters.
            return len(words) < _STRAY_SHARE_OF_CODES * count
        return len(words) <= count or spellings <= _FEW_STRAY_SPELLINGS


class NumberAccumulator:
    """Parses number columns batch by batch.

    It works on all of them at once, so that wide tables cost no more a cell than long ones.
    """

    def __init__(self, count: int, missing: Sequence[str]) -> None:
        self._columns = [NumberCells() for _ in range(count)]
        self._rows = 0
        self._missing = [*MISSING_VALUE, *(text.strip().lower() for text in missing)]
        self._missing_values = missing_values(missing)

    def add(self, columns: Sequence[pl.Series], expected_rows: int) -> None:
        if not columns or columns[0].is_empty():
            return
        self._make_room(self._rows + len(columns[0]), expected_rows)
        groups: dict[tuple[CellMark, object], list[int]] = {}
        for index, column in enumerate(self._columns):
            groups.setdefault((column.settled_mark, columns[index].dtype), []).append(index)
        for (mark, _), indices in groups.items():
            cells = pl.concat([columns[index] for index in indices], rechunk=True)
            self._add(cells, mark, [self._columns[index] for index in indices])
        self._rows += len(columns[0])

    def _make_room(self, rows: int, expected_rows: int) -> None:
        """The columns of one dtype share an array, which lies on disk if it is large."""
        if rows <= len(self._columns[0].values):
            return
        for dtype in {column.values.dtype for column in self._columns}:
            alike = [column for column in self._columns if column.values.dtype == dtype]
            block = new_array((len(alike), max(expected_rows, rows)), dtype, "Reading it")
            for column, grown in zip(alike, block, strict=True):
                grown[: self._rows] = column.values[: self._rows]
                column.values = grown

    @property
    def settled_marks(self) -> list[CellMark]:
        return [column.settled_mark for column in self._columns]

    def finish(self) -> list[NumberCells]:
        for column in self._columns:
            column.values = column.values[: self._rows]
        return self._columns

    def _add(self, cells: pl.Series, settled: CellMark, columns: Sequence[NumberCells]) -> None:
        """Parses one batch. `cells` holds the columns one after another."""
        numbers, height = parse_numbers(cells, settled), len(cells) // len(columns)
        self._add_words(cells, np.flatnonzero(np.isnan(numbers.values)), columns)
        if len(self._missing_values):
            is_missing = np.isin(numbers.values, self._missing_values)
            numbers.values[is_missing], numbers.marks[is_missing] = np.nan, CellMark.NONE
        values, marks, widths, is_percent = (a.reshape(-1, height) for a in vars(numbers).values())
        start, end = self._rows, self._rows + height
        is_longer = np.ones(len(columns), bool)
        if not settled:
            lengths = cells.str.len_bytes().fill_null(0).to_numpy().reshape(-1, height)
            is_longer = ((lengths > 1) & ~np.isnan(values)).any(axis=1)
        for index in np.flatnonzero(is_longer).tolist():
            columns[index].are_single_digits = False
        for index in np.flatnonzero(widths.any(axis=1) | is_percent.any(axis=1)).tolist():
            column = columns[index]
            column.padded += int(np.count_nonzero(widths[index]))
            column.padded_width = max(column.padded_width, int(widths[index].max()))
            column.percents += int(np.count_nonzero(is_percent[index]))
        for mark in list(CellMark)[1 : marks.max() + 1]:
            has_mark = marks == int(mark)
            for index in np.flatnonzero(has_mark.any(axis=1)).tolist():
                columns[index].marks[mark] += np.count_nonzero(has_mark[index])
                if mark > CellMark.COMMA:
                    columns[index].doubts.append((start, mark, np.packbits(has_mark[index])))
        for column, part, is_wide in zip(columns, values, needs_float64(values), strict=True):
            if is_wide and column.values.dtype != np.float64:
                widened = new_array(column.values.shape, np.float64, "Reading it")
                widened[:start] = column.values[:start]
                column.values = widened
            column.values[start:end] = part

    def _add_words(self, cells: pl.Series, places: Array, columns: Sequence[NumberCells]) -> None:
        if len(places) == cells.null_count():
            return
        words = cells.gather(places).str.strip_chars()
        is_word = ~words.str.to_lowercase().is_in(self._missing).fill_null(True)
        owners, rows = np.divmod(places[is_word.to_numpy()], len(cells) // len(columns))
        words = words.filter(is_word)
        for owner, first, count in zip(
            *np.unique(owners, return_index=True, return_counts=True), strict=True
        ):
            columns[owner].word_rows.append(self._rows + rows[first : first + count])
            columns[owner].word_parts.append(words.slice(first, count))


def missing_values(spellings: Sequence[str]) -> Array:
    """The numbers among the missing spellings, since -999 may also be written -999.0."""
    values = parse_numbers(pl.Series(spellings, dtype=pl.String)).values
    return np.asarray(values[~np.isnan(values)])


def needs_float64(values: Array) -> Array:
    """For each series along the last axis, whether float32 would lose something that matters."""
    low, high = np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
    size = np.maximum(np.abs(low), np.abs(high))
    with np.errstate(over="ignore"):
        at_risk = (size > _LARGEST_EXACT_INTEGER) | (size < 1e-30)
        at_risk |= size > _LARGEST_OFFSET_IN_SPREADS * (high - low)
        risked = values[at_risk]
        at_risk[at_risk] = (np.abs(risked.astype(np.float32) - risked) > 0).any(axis=-1)
    return np.asarray(at_risk)


def narrowed(values: Array) -> Array:
    if values.dtype == np.float32 or needs_float64(values[np.newaxis])[0]:
        return values
    return values.astype(np.float32)


ROWS_EXAMINED = 2000

_SMALLEST_PHONE_NUMBER = 10**7
_MOST_VERSIONS = 100
_LEAST_SHARE_OF_CODES = 0.9
# Fewer cells of 3.10 are slips of typing, unless the file is that short.
_TELLING_CELLS, _TELLING_SHARE = 3, 0.1


def sign_of_codes(name: str, cells: NumberCells, head: pl.Series) -> str | None:
    """What shows that a column's numbers are codes, if anything.

    `head` has the first cells as text.
    """
    if cells.holds_codes:
        return "leading zeros"
    if are_long_codes(name, cells.values) and (
        is_named_as_identifier(name) or _mostly(head, r"^\s*'?[-+]?[0-9]+\s*$")
    ):
        return "more digits than a number can keep"
    first = cells.values[:ROWS_EXAMINED]
    if np.fmin.reduce(first) >= _SMALLEST_PHONE_NUMBER and _mostly(head, r"^\s*\+[0-9 ]+$"):
        return "a plus before its digits, as phone numbers do"
    if cells.marks[CellMark.POINT :].any() and (pair := _versions(first, head)):
        return f"both {pair} and {pair}0"
    return None


def are_long_codes(name: str, values: Array) -> bool:
    """Whether as numbers they could run together. Unlike amounts, codes are about equally long."""
    largest = max(np.fmax.reduce(values), -np.fmin.reduce(values))
    if not largest >= LARGEST_EXACT_INTEGER:
        return False
    return is_named_as_identifier(name) or bool(np.nanmedian(np.abs(values)) > largest / 10)


def _mostly(head: pl.Series, pattern: str) -> bool:
    filled = head.filter(head.str.contains("[0-9]"))
    return filled.str.contains(pattern).sum() > _LEAST_SHARE_OF_CODES * len(filled)


def _versions(values: Array, head: pl.Series) -> str | None:
    """A version such as 3.1 that stands beside 3.10, if there is one.

    Decimals that vary in length also have 0.50 beside 0.5.
    """
    fractions = np.round(values % 1, 4)
    if not np.isclose(fractions, 0.1).any() or len(np.unique(values)) > _MOST_VERSIONS:
        return None
    counts = Counter(head.str.strip_chars().drop_nulls())
    minors = [spelling.replace(",", ".").partition(".")[2] for spelling in counts]
    if any(len(minor) > 2 or (len(minor) == 2 and not "10" <= minor < "40") for minor in minors):
        return None
    fewest = min(_TELLING_CELLS, _TELLING_SHARE * len(head))
    firsts = (spelling for spelling in counts if spelling.endswith((".1", ",1")))
    return next((first for first in firsts if counts[f"{first}0"] >= fewest), None)
