"""Reads a text file that holds one text in each line, for a model of one text column."""

import re
from pathlib import Path

import numpy as np

from gradloom.core.base.limits import require_memory
from gradloom.core.data.readers.files import format_of, naming
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.readers.prose import PLAIN_SUFFIXES, SAMPLE_LINES, has_table_layout
from gradloom.core.data.readers.tables.decoding import TextFile
from gradloom.core.data.table import Column, Table, name_key
from gradloom.core.document.sources import ReadOptions

_BYTES_A_BYTE = 6
_BETWEEN_NAMES = re.compile(r'[\t,;|"]| {2,}')


def read_lines(origin: Readable, reading: ReadOptions, name: str) -> Table | None:
    """The lines that are not blank, as the column `name`. None if the file is a table.

    It is one if options lay it out, its first line names the column, or it has columns.
    """
    if not isinstance(origin, Path) or origin.suffix.casefold() not in PLAIN_SUFFIXES:
        return None
    if reading != ReadOptions(encoding=reading.encoding):
        return None
    with naming(origin):
        if format_of(origin) != "text":
            return None
        require_memory(_BYTES_A_BYTE * origin.stat().st_size, "Reading the texts")
        file = TextFile(origin, reading.encoding)
        text = b"".join(block for block, _ in file.blocks()).decode()
    lines = [line for line in text.split("\n") if line.strip()]
    if not lines or name_key(name) in map(name_key, _BETWEEN_NAMES.split(lines[0])):
        return None
    if _has_columns(lines[:SAMPLE_LINES]):
        return None
    places: dict[str, int] = {}
    values = np.array([places.setdefault(line.strip(), len(places)) for line in lines], np.int32)
    found = ReadOptions(encoding=file.encoding or "utf-8", header=0)
    return Table([Column(name, "text", values, list(places))], found, file.notes)


def _has_columns(lines: list[str]) -> bool:
    """Spaces part no columns here, since any two sentences may have equally many words."""
    is_marked = any(all(mark in line for line in lines[-2:]) for mark in "\t,;|")
    return is_marked and has_table_layout(lines)
