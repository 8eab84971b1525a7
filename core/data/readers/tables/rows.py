"""Drops the rows that hold no data: blank ones, repeated headers, totals and footers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.readers.tables.layout import Layout, TextRow
from gradloom.core.data.readers.tables.spellings import BLANK, CellMark, is_missing, is_value
from gradloom.core.data.table import fold

_MOST_FOOTER_ROWS = 10
_ROWS_COMPARED = 100
_LONGEST_NAME_COMPARED = 200
# In a narrower table, a row with only a phrase in it may be data with one cell missing.
_FEWEST_COLUMNS_FOR_REMARK = 3
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt|gesamtsumme)\W*")
_STATISTIC = re.compile(r"(average|avg|mean|median|count|min|max|mittelwert|total\b.*)\W*")


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a table, with the line of each."""

    cells: pl.DataFrame
    """In columns named by their places: text, or numbers that were plain enough to parse."""
    lines: Array
    share: float
    """How much of the file has been read."""
    is_short: Array
    """For each row, whether it ends before the last named column."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """By line, why a row cannot be data."""

    @property
    def has_numbers(self) -> bool:
        return pl.Float64 in self.cells.dtypes

    def where(self, chosen: Array) -> "Batch":
        if chosen.all():
            return self
        cells = self.cells.filter(pl.Series(chosen))
        return replace(self, cells=cells, lines=self.lines[chosen], is_short=self.is_short[chosen])

    def rows(self, start: int, stop: int | None = None) -> "Batch":
        part = slice(start, stop)
        return replace(
            self, cells=self.cells[part], lines=self.lines[part], is_short=self.is_short[part]
        )

    def followed_by(self, other: "Batch") -> "Batch":
        return Batch(
            pl.concat([self.cells, other.cells]),
            np.append(self.lines, other.lines),
            other.share,
            np.append(self.is_short, other.is_short),
            {**self.faults, **other.faults},
        )


Batches = Callable[[Mapping[int, CellMark]], Iterable[Batch]]
"""Starts the rows afresh. It is given, by place, the number columns whose decimal mark is certain.
They grow as reading goes on, and may come parsed."""


def data_rows(
    batches: Iterable[Batch], layout: Layout, unit: str, notes: list[str]
) -> Iterator[Batch]:
    """Yields the batches with only their data rows, and adds to `notes` after the last."""
    blank, header = dict.fromkeys(range(len(layout.names)), BLANK), _header_patterns(layout)
    repeats: list[Array] = []
    short: list[Array] = []

    def checked(batch: Batch) -> Batch:
        for line in batch.lines[np.isin(batch.lines, list(batch.faults))][:1]:
            raise DataError(batch.faults[line])
        short.append(batch.lines[batch.is_short])
        return batch

    # A batch is held until the next is seen, since only the last can end in a footer.
    held = None
    for batch in batches:
        is_repeat = _match_throughout(batch.cells, header) & bool(header)
        repeats.append(batch.lines[is_repeat])
        is_blank = _match_throughout(batch.cells, blank)
        if unit == "Line" and batch.cells.dtypes == [pl.String]:  # "" is a lone empty cell
            is_blank &= batch.cells.to_series().ne_missing("").to_numpy()
        batch = batch.where(~is_repeat & ~is_blank)
        if not len(batch.lines):
            continue
        is_text = held is not None and not held.has_numbers and not batch.has_numbers
        if held is not None and is_text and len(batch.lines) < _ROWS_COMPARED:
            batch = held.followed_by(batch)
        elif held is not None:
            yield checked(held)
        held = batch
    if held is None or not len(held.lines):
        raise DataError("It has a header but no rows.")
    footer = [] if held.has_numbers else _footer(held)
    yield checked(replace(held.rows(0, len(held.lines) - len(footer)), share=1.0))
    if len(lines := np.concatenate(repeats)):
        notes.append(f"{unit} {lines[0]} repeats the header, and was skipped{_also(lines)}.")
    if len(lines := np.concatenate(short)):
        notes.append(
            f"{unit} {lines[0]} has too few cells, so its last columns were taken as "
            f"missing{_also(lines)}."
        )
    notes += [f"{unit} {row.line}, {row}, was skipped as a total or footer." for row in footer]


def _also(lines: Array) -> str:
    return f" (and {len(lines) - 1:,} more like it)" if len(lines) > 1 else ""


def _header_patterns(layout: Layout) -> dict[int, str]:
    """By column, a regex for a repeat of the header.

    Empty for a header of numbers alone, which a row may equal by chance.
    """
    if all(is_value(name) for name in layout.names if name):
        return {}
    return {
        place: r"(?i)^\s*"
        + r"\s+".join(map(pl.escape_regex, name[:_LONGEST_NAME_COMPARED].split()))
        + r"\s*$"
        for place, name in enumerate(layout.names)
        if name
    }


def _match_throughout(cells: pl.DataFrame, patterns: Mapping[int, str]) -> Array:
    """For each row, whether every pattern matches. The first column or two rule out nearly all."""
    matches = np.ones(cells.height, bool)
    for place, pattern in patterns.items():
        rows, column = np.flatnonzero(matches), cells.to_series(place)
        if not len(rows):
            break
        if len(rows) < cells.height:
            column = column.gather(rows)
        if column.dtype == pl.Float64:
            matches[rows] = column.is_null().to_numpy() & (pattern == BLANK)
        elif pattern != BLANK or column.null_count() < len(column):
            matches[rows] = column.fill_null("").str.contains(pattern).to_numpy()
    return matches


def _footer(batch: Batch) -> list[TextRow]:
    """The last rows, if they are totals or remarks."""
    tail = batch.rows(-_ROWS_COMPARED)
    rows = [
        TextRow(int(line), [(cell or "").strip() for cell in cells])
        for line, cells in zip(tail.lines, tail.cells.iter_rows(), strict=True)
    ]
    is_ragged = [
        bool(short) or row.line in batch.faults
        for row, short in zip(rows, tail.is_short, strict=True)
    ]
    for start in range(max(1, len(rows) - _MOST_FOOTER_ROWS), len(rows)):
        body, footer = rows[:start], rows[start:]
        is_apart = footer[0].line > body[-1].line + 1
        if all(
            _is_footer_row(row, body, is_apart, is_ragged[start + index], index > 0)
            for index, row in enumerate(footer)
        ):
            return footer
    return []


def _is_footer_row(
    row: TextRow, body: list[TextRow], is_apart: bool, is_ragged: bool, is_later: bool
) -> bool:
    if not row.filled:
        return True
    (place, first), *rest = row.filled.items()
    if is_value(first) or is_missing(first):
        return False
    above = [fold(other.cells[place]) for other in body]
    if fold(first) in above:
        return False
    is_out_of_place = 2 * sum(map(is_value, above)) > len(above)
    if rest and all(is_value(cell) or is_missing(cell) for _, cell in rest):
        if _TOTAL.fullmatch(fold(first)):
            return True
        if _STATISTIC.fullmatch(fold(first)):
            return is_out_of_place or is_apart or is_later
    if rest:
        is_remark = " " in first or first.endswith(":")
        is_sparse = is_ragged or 2 * len(row.filled) <= len(row.cells)
        return is_remark and is_sparse and (is_apart or is_later or ":" in first)
    if len(row.cells) == 1:
        return is_out_of_place and is_apart
    is_lone_phrase = " " in first and len(row.cells) >= _FEWEST_COLUMNS_FOR_REMARK
    return is_apart or is_ragged or is_out_of_place or is_lone_phrase
