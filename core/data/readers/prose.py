"""Reads running text, and tells it from a table that is saved as a text file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from unicodedata import normalize

from gradloom.core.base.limits import require_memory
from gradloom.core.data.prose import prose_column
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.decoding import TextFile
from gradloom.core.data.readers.tables.records import SPACES, WIDE_SPACES, split_sample
from gradloom.core.data.readers.tables.spellings import is_missing, is_value
from gradloom.core.data.readers.tables.word_columns import (
    MOST,
    NEARLY_ALL,
    ends_sentence,
    holds_labels,
    spaces_part_words,
)
from gradloom.core.data.table import Table
from gradloom.core.document.sources import TEXT, ReadOptions

PLAIN_SUFFIXES, _MARKED_UP = (".txt", ".text"), (".md", ".markdown", ".rst", ".tex")
_SOURCE_CODE = (".py", ".c", ".h", ".cpp", ".cs", ".java", ".js", ".rs", ".go")

_SAMPLE_BYTES, SAMPLE_LINES, _SAMPLE_CELLS = 1 << 20, 400, 4000
_BYTES_A_BYTE = 4
"""The text, its tokens, and a copy while the blocks are joined."""
_MESSAGE = re.compile(
    r"\W{0,2}\d[\d/.:,T -]{3,24}(\s?[AaPp]\.?[Mm]\.?)?[\])]?( [-\u2013])?(?<!,) "
    r"(<[^<>\t]{1,40}>|[^\W\d][^\t;|,:]{0,40}:) [^\t]*$"
)
"""A line of a chat: a date or a time, who speaks, and what they say."""


def is_asked_for(request: ReadRequest) -> bool:
    return "prose" in request.kinds.values()


def holds_prose(request: ReadRequest) -> bool:
    """Whether a text file is running text. Columns or a layout in the request make it a table."""
    is_table = request.is_table or request.kinds or request.only is not None
    # A pretrained model's picture options say nothing about the file.
    chosen = replace(request.reading, encoding=None, image_shape=None, image_transform=None)
    if is_table or chosen != ReadOptions():
        return False
    if not (name := request.path.name.casefold().removesuffix(".gz")).endswith(PLAIN_SUFFIXES):
        return name.endswith(_MARKED_UP + _SOURCE_CODE)
    block, share = next(TextFile(request.path, request.reading.encoding).blocks(), (b"", 1))
    lines = block[:_SAMPLE_BYTES].decode(errors="ignore").split("\n")
    if len(lines) > 1 and (share < 1 or len(block) > _SAMPLE_BYTES):
        lines.pop()
    return not has_table_layout([line for line in lines if line.strip()][:SAMPLE_LINES])


def read_prose(request: ReadRequest) -> Table:
    file, report = TextFile(request.path, request.reading.encoding), request.reporter(1000)
    blocks, size = [], 0
    for block, share in file.blocks():
        # Some systems save é as an e and an accent, which would be two tokens.
        blocks.append(block if block.isascii() else normalize("NFC", block.decode()).encode())
        size += len(block)
        require_memory(_BYTES_A_BYTE * int(size / max(share, 0.001)) - size, "Reading the text")
        report(round(1000 * share))
    name = next((name for name, kind in request.kinds.items() if kind == "prose"), TEXT)
    reading = ReadOptions(encoding=file.encoding or "utf-8")
    return Table([prose_column(b"".join(blocks), name)], reading, file.notes)


def has_table_layout(lines: Sequence[str]) -> bool:
    # A comment may stand above a table, and a heading within a text.
    lines = [line for line in lines if not line.startswith("#")] or lines
    words = " ".join(lines).split()
    if not words or _share_of_values(words[-_SAMPLE_CELLS:]) >= MOST:
        return True
    if sum(bool(_MESSAGE.match(line)) for line in lines) > MOST * len(lines):
        return False
    sample = "\n".join([*lines, ""]).encode()
    marks = (m for m in ("\t", ";", "|", ",", WIDE_SPACES, SPACES) if m.encode() in sample)
    return any(_has_columns(sample, mark) for mark in marks)


def _has_columns(sample: bytes, mark: str) -> bool:
    """Whether the mark cuts the lines into columns, and is not just punctuation or indentation."""
    rows = [row.cells for row in split_sample(sample, mark)]
    if mark == SPACES and sum(map(ends_sentence, rows)) > MOST * len(rows):
        return False
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return False
    width, count = widths.most_common(1)[0]
    even = [row for row in rows if len(row) == width][-max(_SAMPLE_CELLS // width, 2) :]
    columns = [column for column in zip(*even, strict=True) if any(column)]
    if len(columns) < 2 or count <= MOST * len(rows):
        # Rows of unequal width, as where a last cell holds the mark, still start with a value.
        firsts = [row[0] for row in rows if len(row) > 1]
        is_split = mark not in (SPACES, WIDE_SPACES) and len(firsts) >= NEARLY_ALL * len(rows)
        return is_split and _share_of_values(firsts[1:]) >= NEARLY_ALL
    # The first may be a header.
    if any(_share_of_values(column[len(column) > 1 :]) >= NEARLY_ALL for column in columns):
        return True
    if mark in (SPACES, WIDE_SPACES):
        return spaces_part_words(sample, mark)
    if count < max(NEARLY_ALL * len(rows) - 1, 2):
        return False
    spaced = sample.count(f"{mark} ".encode()) + sample.count(f"{mark}\n".encode())
    gaps = count * (width - 1)
    is_bare = spaced <= MOST * gaps or sample.count(mark.encode()) - spaced >= NEARLY_ALL * gaps
    return mark in "\t|" or is_bare or b'",' in sample or holds_labels(columns[-1])


def _share_of_values(cells: Sequence[str]) -> float:
    known = [cell[:100].strip(",;") for cell in cells if not is_missing(cell)]
    return sum(map(is_value, known)) / max(len(known), 1)
