"""Splits delimited text into rows of cells, remembering the line that each row starts on.

The standard `csv` splits the sample, and polars the body. Two things are done for them first.
Stray quotes are repaired, as in `5" nail`, since polars refuses those and `csv` lets an unclosed
one swallow the rows below. And rows are indexed, since polars tells neither lines nor cell counts.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import MAX_LINE_BYTES, format_bytes, require_memory
from gradloom.core.data.readers.tables.layout import Layout, TextRow
from gradloom.core.data.readers.tables.rows import Batch
from gradloom.core.data.readers.tables.spellings import CellMark

SPACES, WIDE_SPACES = " ", "  "
"""Separators that stand for any run of blanks, and for a run of two or more."""

_GAPS = {SPACES: r"[ \t]+", WIDE_SPACES: r"[ \t]{2,}|\t"}
_QUOTE, _NEWLINE, _HASH = b'"\n#'
_LONGEST_QUOTED_BYTES = 1024**2
_BYTES_A_CELL = 16


def require_short_line(length: int) -> None:
    if length > MAX_LINE_BYTES:
        limit = format_bytes(MAX_LINE_BYTES)
        raise DataError(f"Its lines are too long for a table; the limit is {limit}.")


def split_sample(data: bytes, separator: str) -> list[TextRow]:
    """Every row of a little text that ends in a line feed."""
    data, mark = _delimited(data, separator)
    text = _repair_quotes(data, mark, is_last=True).decode()
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # by default, only 128 kB
    reader = csv.reader(io.StringIO(text), delimiter=mark.decode())
    rows, line = [], 1
    for cells in reader:
        rows.append(TextRow(line, [cell.strip() for cell in cells] or [""]))
        line = reader.line_num + 1
    return rows


def split_batches(
    blocks: Iterable[tuple[bytes, float]],
    separator: str,
    layout: Layout,
    settled: Mapping[int, CellMark],
) -> Iterator[Batch]:
    """The rows below the header. polars reads a block on one core, so two are read at a time."""
    last_share, refusals = 0.0, 0

    def parse(index: _RowIndex, share: float, is_inner: bool) -> Batch:
        nonlocal refusals
        numbers = _parsable(index, dict(settled)) if is_inner and refusals < 2 else {}
        batch = _batch(index, layout, share, separator in _GAPS, numbers)
        refusals += bool(numbers) and not batch.has_numbers
        return batch

    with ThreadPoolExecutor(2) as pool:
        coming: deque[Future[Batch]] = deque()
        for index, share in _whole_rows(blocks, separator, layout.first_line):
            # The last blocks stay text, since a footer is known by its words.
            is_inner, last_share = share + 2 * (share - last_share) < 1, share
            coming.append(pool.submit(parse, index, share, is_inner))
            if len(coming) > 2:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def _whole_rows(
    blocks: Iterable[tuple[bytes, float]], separator: str, first_line: int
) -> Iterator[tuple["_RowIndex", float]]:
    partial_line, open_row, line = b"", b"", 1
    for block, share in blocks:
        data = partial_line + block
        if share == 1 and not data.endswith(b"\n"):
            data += b"\n"
        end = data.rfind(b"\n") + 1
        partial_line = data[end:]
        require_short_line(len(partial_line))
        data, mark = _delimited(data[:end], separator)
        data = open_row + data
        while line < first_line and data:
            data, line = data[data.index(b"\n") + 1 :], line + 1
        data = _repair_quotes(data, mark, is_last=share == 1)
        index = _RowIndex.find(data, mark, line)
        open_row, line = data[len(index.data) :], index.next_line
        if index.data:
            yield index, share


def _parsable(index: "_RowIndex", settled: Mapping[int, CellMark]) -> Mapping[int, CellMark]:
    """The number columns that polars may parse itself.

    With decimal commas, it would take the point of 1.234 for a decimal mark too.
    """
    if CellMark.COMMA not in settled.values():
        return settled
    is_safe = index.mark != b"," and b"." not in index.data
    return {place: mark for place, mark in settled.items() if is_safe and mark == CellMark.COMMA}


def _cells(index: "_RowIndex", width: int, numbers: Mapping[int, CellMark]) -> pl.DataFrame:
    """The cells as text, or as floats for those `numbers` in which nothing needs a closer look."""
    text = index.mark.join(b"%d" % place for place in range(width)) + b"\n" + index.data
    read = partial(
        pl.read_csv,
        text,
        separator=index.mark.decode(),
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    if names := [str(place) for place in numbers]:
        with suppress(pl.exceptions.ComputeError):
            cells = read(
                schema_overrides=dict.fromkeys(names, pl.Float64),
                null_values=dict.fromkeys(names, "NA"),
                decimal_comma=CellMark.COMMA in numbers.values(),
            )
            # A row of NA must not be taken for a blank one.
            is_void = cells.select(pl.all_horizontal(pl.col(names).is_null()).any()).item()
            if not is_void and all(cells[name].is_finite().all() for name in names):
                return cells
    return read()


@dataclass(frozen=True, eq=False)
class _RowIndex:
    """Where each whole row of a block starts and ends, and on which line."""

    data: bytes
    mark: bytes
    starts: Array
    ends: Array
    is_separator: Array
    """For each byte."""
    lines: Array
    next_line: int

    @staticmethod
    def find(data: bytes, mark: bytes, line: int) -> "_RowIndex":
        codes = np.frombuffer(data, np.uint8)
        ends, is_separator = np.flatnonzero(codes == _NEWLINE), codes == mark[0]
        passed = np.arange(1, len(ends) + 1)
        if b'"' in data:
            is_quoted = np.logical_xor.accumulate(codes == _QUOTE)
            passed, ends = passed[~is_quoted[ends]], ends[~is_quoted[ends]]
            is_separator &= ~is_quoted
        starts, lines = np.append(0, ends + 1), line + np.append(0, passed)
        return _RowIndex(
            data[: starts[-1]],
            mark,
            starts[:-1],
            ends,
            is_separator[: starts[-1]],
            lines[:-1],
            int(lines[-1]),
        )

    def cell_counts(self) -> Array:
        # Bytes add up fastest, and suffice unless a row is longer than they count.
        dtype = np.min_scalar_type((self.ends - self.starts).max())
        counts = np.add.reduceat(self.is_separator.view(np.uint8), self.starts, dtype=dtype)
        return np.asarray(counts, np.int64) + 1

    def describe(self, row: int) -> str:
        text = self.data[self.starts[row] : self.ends[row]].decode()
        return f"Line {self.lines[row]}, {text!r:.80},"


def _batch(
    index: _RowIndex,
    layout: Layout,
    share: float,
    is_aligned: bool,
    numbers: Mapping[int, CellMark],
) -> Batch:
    data, width = index.data, len(layout.names)
    counts = index.cell_counts()
    # A short row takes as much room as a whole one, and three batches are under way.
    require_memory(3 * _BYTES_A_CELL * len(counts) * width, f"Reading rows of {width:,} columns")
    codes = np.frombuffer(data, np.uint8)
    is_comment = codes[index.starts] == _HASH
    is_comment[is_comment] = (counts[is_comment] != width) | np.isin(
        codes[index.starts[is_comment] + 1], list(b" #")
    )
    long = np.flatnonzero((counts > width) & ~is_comment)
    separators = np.flatnonzero(index.is_separator) if len(long) else long
    surplus = separators[np.searchsorted(separators, index.starts[long]) + width - 1]
    is_filled = index.ends[long] - surplus > counts[long] - width
    faults = {
        int(index.lines[row]): (
            f"{index.describe(row)} has {counts[row]} cells, but the table has {width} "
            f"column{'s' * (width > 1)}. Put quotes around a cell that holds the separator, "
            "or remove the extra cells."
        )
        for row, start in zip(long[is_filled], surplus[is_filled], strict=True)
        if data[start : index.ends[row]].strip(index.mark + b' \t"')
    }
    is_short = counts < layout.named_width
    for row in np.flatnonzero(is_short).tolist() if is_aligned else ():
        faults[int(index.lines[row])] = (
            f"{index.describe(row)} fills {counts[row]} of {width} columns, and spaces do not "
            "show which are empty. Write NA in the empty cells."
        )
    cells = _cells(index, width, numbers)
    if cells.height != len(counts):
        raise DataError(f"{index.describe(0)} starts text that cannot be split into rows.")
    return Batch(cells, index.lines, share, is_short, faults).where(~is_comment)


def _delimited(data: bytes, separator: str) -> tuple[bytes, bytes]:
    """The text with one byte between cells, and that byte."""
    if separator not in _GAPS:
        return data, separator.encode()
    text = pl.Series([data.decode()]).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
    if b'"' not in data:
        return text.str.replace_all(_GAPS[separator], "\t").item().encode(), b"\t"
    return re.sub(f'("[^"]*")|{_GAPS[separator]}', lambda m: m[1] or "\t", text[0]).encode(), b"\t"


def _repair_quotes(data: bytes, mark: bytes, is_last: bool) -> bytes:
    """The text with quotes only around whole cells, and doubled within.

    A stray one stays as text. Unless the text is the file's last, it may end within a quoted cell.
    """
    if b'"' not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    open_from = len(data) if is_last else len(data) - _LONGEST_QUOTED_BYTES
    neighbours = np.append(codes[quotes[::2] - 1], codes[quotes[1::2] + 1])
    is_closed = len(quotes) % 2 == 0 or quotes[-1] >= open_from
    if is_closed and np.isin(neighbours, [mark[0], _NEWLINE, _QUOTE]).all():
        return data

    def requote(cell: re.Match[bytes]) -> bytes:
        if cell["proper"] is not None:
            return cell["proper"]
        if cell["open"] is not None:
            if cell.start() >= open_from:
                return cell["open"]
            first, end, rest = re.split(b"([%s])" % ends, cell[0], maxsplit=1)
            return _quoted(first) + end + _repair_quotes(rest, mark, is_last)
        return _quoted(
            cell[0] if cell["escaped"] is None else cell["escaped"].replace(b'\\"', b'"')
        )

    ends = re.escape(mark) + b"\n"
    cell_with_quotes = (
        rb'(?<![^%(ends)s])(?: *(?P<proper>"(?:[^"]|"")*+") *(?=[%(ends)s])'
        rb'| *"(?P<escaped>(?:\\"|[^"\n])*+)" *(?=[%(ends)s])'
        rb'| *(?P<open>"(?:[^"]|"")*+\Z)'
        rb'|[^"%(ends)s]*+"[^%(ends)s]*)'
    )
    return re.sub(cell_with_quotes % {b"ends": ends}, requote, data)


def _quoted(cell: bytes) -> bytes:
    return b'"' + cell.replace(b'"', b'""') + b'"'
