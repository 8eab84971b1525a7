"""Splits delimited text into rows of cells, remembering the line that each row starts on."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from gradloom.core.data.tables.header import Row
from gradloom.core.data.tables.layout import Layout
from gradloom.core.data.tables.rows import Batch
from gradloom.core.dtypes import Array
from gradloom.core.errors import DataError

SPACES, WIDE_SPACES = " ", "  "
"""Separators that stand for any run of blanks, and for a run of two or more."""

_GAPS = {SPACES: r"[ \t]+", WIDE_SPACES: r"[ \t]{2,}|\t"}
_QUOTE, _NEWLINE, _HASH = b'"\n#'
_LONGEST_QUOTED_BYTES = 1024**2


def split_sample(data: bytes, separator: str) -> list[Row]:
    """Every row of a little text that ends in a line feed."""
    data, mark = _delimited(data, separator)
    text = _well_quoted(data, mark, is_last=True).decode()
    ends = re.escape(mark.decode()) + "\n"
    rows, cells, line, breaks = [], [], 1, 0
    for quoted, bare, end in re.findall(f'(?:"((?:[^"]|"")*+)"|([^{ends}]*))([{ends}])', text):
        cells.append((quoted.replace('""', '"') or bare).strip())
        breaks += quoted.count("\n")
        if end == "\n":
            rows.append(Row(line, cells))
            cells, line, breaks = [], line + breaks + 1, 0
    return rows


def split_batches(
    blocks: Iterable[tuple[bytes, float]], separator: str, layout: Layout
) -> Iterator[Batch]:
    """The rows below the header."""
    partial_line, open_row, line = b"", b"", 1
    for block, share in blocks:
        data = partial_line + block
        if share == 1 and not data.endswith(b"\n"):
            data += b"\n"
        end = data.rfind(b"\n") + 1
        partial_line = data[end:]
        data, mark = _delimited(data[:end], separator)
        data = open_row + data
        while line < layout.first_line and data:
            data, line = data[data.index(b"\n") + 1 :], line + 1
        data = _well_quoted(data, mark, is_last=share == 1)
        records = _Records.find(data, mark, line)
        open_row, line = data[len(records.data) :], records.next_line
        if records.data:
            yield _batch(records, layout, share, is_aligned=separator in _GAPS)


@dataclass(frozen=True, eq=False)
class _Records:
    data: bytes
    mark: bytes
    starts: Array
    ends: Array
    separators: Array
    lines: Array
    next_line: int

    @staticmethod
    def find(data: bytes, mark: bytes, line: int) -> "_Records":
        codes = np.frombuffer(data, np.uint8)
        ends, separators = np.flatnonzero(codes == _NEWLINE), np.flatnonzero(codes == mark[0])
        passed = np.arange(1, len(ends) + 1)
        if b'"' in data:
            is_quoted = np.logical_xor.accumulate(codes == _QUOTE)
            passed, ends = passed[~is_quoted[ends]], ends[~is_quoted[ends]]
            separators = separators[~is_quoted[separators]]
        starts, lines = np.append(0, ends + 1), line + np.append(0, passed)
        return _Records(
            data[: starts[-1]], mark, starts[:-1], ends, separators, lines[:-1], int(lines[-1])
        )

    def describe(self, row: int) -> str:
        text = self.data[self.starts[row] : self.ends[row]].decode()
        return f"Line {self.lines[row]}, {text!r:.80},"


def _batch(records: _Records, layout: Layout, share: float, is_aligned: bool) -> Batch:
    data, width = records.data, len(layout.names)
    first_separators = np.searchsorted(records.separators, records.starts)
    counts = np.searchsorted(records.separators, records.ends) - first_separators + 1
    codes = np.frombuffer(data, np.uint8)
    is_comment = codes[records.starts] == _HASH
    is_comment[is_comment] = (counts[is_comment] != width) | np.isin(
        codes[records.starts[is_comment] + 1], list(b" #")
    )
    long = np.flatnonzero((counts > width) & ~is_comment)
    surplus = records.separators[first_separators[long] + width - 1]
    is_filled = records.ends[long] - surplus > counts[long] - width
    faults = {
        int(records.lines[row]): (
            f"{records.describe(row)} has {counts[row]} cells, but the table has {width} "
            f"column{'s' * (width > 1)}. Put quotes around a cell that holds the separator, "
            "or remove the extra cells."
        )
        for row, start in zip(long[is_filled], surplus[is_filled], strict=True)
        if data[start : records.ends[row]].strip(records.mark + b' \t"')
    }
    is_short = counts < layout.named_width
    for row in np.flatnonzero(is_short).tolist() if is_aligned else ():
        faults[int(records.lines[row])] = (
            f"{records.describe(row)} fills {counts[row]} of {width} columns, and spaces do not "
            "show which are empty. Write NA in the empty cells."
        )
    cells = pl.read_csv(
        records.mark.join(b"%d" % place for place in range(width)) + b"\n" + data,
        separator=records.mark.decode(),
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    if cells.height != len(counts):
        raise DataError(f"{records.describe(0)} starts text that cannot be split into rows.")
    return Batch(cells, records.lines, share, is_short, faults).where(~is_comment)


def _delimited(data: bytes, separator: str) -> tuple[bytes, bytes]:
    """The text with one byte between cells, and that byte."""
    if separator not in _GAPS:
        return data, separator.encode()
    text = pl.Series([data.decode()]).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
    if b'"' not in data:
        return text.str.replace_all(_GAPS[separator], "\t").item().encode(), b"\t"
    return re.sub(f'("[^"]*")|{_GAPS[separator]}', lambda m: m[1] or "\t", text[0]).encode(), b"\t"


def _well_quoted(data: bytes, mark: bytes, is_last: bool) -> bytes:
    """With quotes only around whole cells, and doubled within. A stray one stays as text.

    Unless the text is the file's last, it may end within a quoted cell.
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
            return _quoted(first) + end + _well_quoted(rest, mark, is_last)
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
