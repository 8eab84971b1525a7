"""Reads CSV, TSV and other delimited text a block at a time, and detects its separator."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import MAX_LINE_BYTES, format_bytes
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.decoding import TextFile
from gradloom.core.data.readers.tables.grid import read_grid
from gradloom.core.data.readers.tables.layout import SAMPLE_ROWS, find_layout, require_width
from gradloom.core.data.readers.tables.records import (
    SPACES,
    WIDE_SPACES,
    require_short_line,
    split_batches,
    split_sample,
)
from gradloom.core.data.readers.tables.rows import Batch
from gradloom.core.data.readers.tables.spellings import CellMark, is_missing, is_number, is_value
from gradloom.core.data.readers.tables.word_columns import NEARLY_ALL, spaces_part_words
from gradloom.core.data.table import AmbiguityError, Table, name_key

# The comma comes last, since it also appears within the numbers of the other kinds.
_MARKS = ("\t", ";", "|", ",")
_DECLARATION = re.compile(rb'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)

_ROWS_SCORED, _CELLS_SCORED = 20, 50
# A separator scores up to 1 for rows of equal width, and these for its shares of such cells.
_VALUE_BONUS, _QUOTE_PENALTY = 0.25, 0.5
_EVEN_SCORE, _EVEN_SCORE_WITH_VALUES, _LOWEST_SCORE = 1, 1.1, 0.01
# Titles may outnumber the rows of a short table, but not by more than this allows.
_LEAST_SHARE_SPLIT = 0.2
_LEAST_SHARE_OF_NUMBERS = 0.9


def _declared_separator(sample: bytes) -> str | None:
    """The separator that Excel's `sep=;` line gives, if there is one."""
    declaration = _DECLARATION.match(sample)
    return declaration[1].decode() if declaration else None


def _checked_separator(separator: str) -> str:
    is_mark = len(separator) == 1 and separator.isascii() and not separator.isalnum()
    if separator == WIDE_SPACES or (is_mark and separator not in '"\r\n'):
        return separator
    raise DataError(
        f"{separator!r:.20} cannot separate cells. Use one mark, such as a comma, semicolon or tab."
    )


def _find_separator(sample: bytes, known_names: Collection[str]) -> str:
    """The separator that scores best; for a single column, one that does not split it."""
    for candidates in (_MARKS, (SPACES, WIDE_SPACES)):
        scores = {mark: _score(sample, mark) for mark in candidates if mark.encode() in sample}
        best = max(scores, key=scores.__getitem__, default=None)
        is_tab_weak = best == "\t" and scores["\t"] <= _EVEN_SCORE
        if is_tab_weak and _score(sample, SPACES) > _EVEN_SCORE_WITH_VALUES:
            # The tabs leave no cell a value: they only help spaces to align the columns.
            return SPACES
        if best in (",", ";") and scores[best] < NEARLY_ALL and _is_aligned(sample):
            return WIDE_SPACES  # the marks are the punctuation of its cells
        if best is not None and scores[best] and not _splits_numbers(sample, best, known_names):
            return best
    if name_key(sample.lstrip().partition(b"\n")[0].decode()) not in known_names:
        for spaces in (WIDE_SPACES, SPACES):
            if spaces.encode() in sample and spaces_part_words(sample, spaces):
                return spaces
    return next((mark for mark in ",;\t|" if mark.encode() not in sample), "\t")


def _is_aligned(sample: bytes) -> bool:
    lines = sample.split(b"\n")
    is_padded = sum(b"  " in line.strip() for line in lines) >= NEARLY_ALL * (len(lines) - 1)
    return is_padded and spaces_part_words(sample, WIDE_SPACES)


def _score(sample: bytes, separator: str) -> float:
    """How well a separator fits, or 0 if it cannot be the one.

    It is higher where more rows are equally wide and more cells are values.
    """
    rows = [row for row in split_sample(sample, separator) if row.filled]
    cells = [row.cells for row in rows if not row.is_comment] or [row.cells for row in rows]
    widths = Counter(len(row) for row in cells if len(row) > 1)
    if not widths:
        return 0 if cells else _EVEN_SCORE
    width, count = widths.most_common(1)[0]
    scored = [row for row in cells if len(row) == width][-_ROWS_SCORED:]
    alike = [cell for row in scored for cell in row[:_CELLS_SCORED]]
    values = sum(map(is_value, alike)) / len(alike)
    split = widths.total() / len(cells)
    if separator in (SPACES, WIDE_SPACES):
        # Names, sentences and timestamps hold spaces too.
        if count <= len(cells) / 2 or not any(map(is_number, alike)):
            return 0
        if separator == SPACES and all(is_value(" ".join(row)) for row in cells[-3:]):
            return values if all(map(is_number, alike)) else 0
    elif split <= 0.5:
        is_below_titles = split > _LEAST_SHARE_SPLIT or len(cells[-1]) == width
        if not (count > 1 and values and is_below_titles):
            return 0
    # Within the right cells, quotes are rare.
    quoted = sum('"' in cell for cell in alike) / len(alike)
    return max(count / len(cells) + _VALUE_BONUS * values - _QUOTE_PENALTY * quoted, _LOWEST_SCORE)


def _splits_numbers(sample: bytes, separator: str, known_names: Collection[str]) -> bool:
    """Whether the text is one column of numbers such as 1,5 or 1 234."""
    if separator not in (",", SPACES):
        return False
    lines = [line.strip() for line in sample.decode().split("\n")]
    name, *rest = filled = [line for line in lines if not is_missing(line)] or [""]
    numbers = [line for line in filled if is_number(line)]
    split = [line for line in numbers if separator in line]
    if not split or len(numbers) < _LEAST_SHARE_OF_NUMBERS * len(rest):
        return False
    if is_number(name) or separator not in name:
        if len(split) < len(numbers) or name_key(name) in known_names:
            return True
        if any(re.search(f"{separator}0\\d", line) for line in split):
            return True
    if separator in name:
        return False
    raise AmbiguityError(
        f"Line {lines.index(split[0]) + 1}, {split[0]!r:.40}, could be one number under the name "
        f"{name!r:.40}, or several cells under a title. Choose the separator.",
        "separator",
        {f"{split[0]:.40} is one number": ";", f"{split[0]:.40} is several cells": separator},
    )


_SAMPLE_BYTES = 128 * 1024
_FEWEST_SAMPLE_LINES = 12
_LARGEST_SAMPLE_BYTES = 2 * MAX_LINE_BYTES


def read(request: ReadRequest) -> Table:
    reading = request.reading
    file = TextFile(request.path, reading.encoding)
    sample = _first_lines(file, max(reading.header or 0, 0))
    # Before the separator is sought, as that splits the sample in several ways.
    for line in sample.splitlines():
        if b'"' not in line:
            require_width(max(map(line.count, b",;\t|")) + 1)
    if declared := _declared_separator(sample):
        sample = sample[sample.index(b"\n") :]
    separator = _checked_separator(
        reading.separator or declared or _find_separator(sample, request.known_names)
    )
    layout = find_layout(
        split_sample(sample, separator), reading.header, request.known_names, "Line"
    )

    def batches(settled: Mapping[int, CellMark]) -> Iterator[Batch]:
        return split_batches(file.blocks(), separator, layout, settled)

    # Where decimal commas are the custom, spreadsheets part cells with semicolons or tabs.
    table = read_grid(batches, layout, request, "Line", expects_point=separator not in ";\t")
    reading = replace(table.reading, separator=separator, encoding=file.encoding or "utf-8")
    return replace(table, reading=reading, notes=[*file.notes, *table.notes])


def _first_lines(file: TextFile, skipped: int) -> bytes:
    """Enough whole lines to judge the layout by, after `skipped` lines."""
    data = b""
    for block, share in file.blocks():
        data += block + b"\n" * (share == 1)
        if data.lstrip().count(b"\n") > skipped + _FEWEST_SAMPLE_LINES:
            break
        require_short_line(len(data) - data.rfind(b"\n"))
        if len(data) > _LARGEST_SAMPLE_BYTES:
            limit = format_bytes(_LARGEST_SAMPLE_BYTES)
            raise DataError(f"Its header and first rows must lie within the limit of {limit}.")
    end = len(data) - len(data.lstrip())
    for line in range(skipped + SAMPLE_ROWS):
        is_enough = end > _SAMPLE_BYTES and line > skipped + _FEWEST_SAMPLE_LINES
        if is_enough or not (following := data.find(b"\n", end) + 1):
            break
        end = following
    return data[:end]
