"""Reads a sheet of an xlsx, xls or ods workbook, by the same rules as a text table."""

import re
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from gradloom.core.base.errors import DataError, FileError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.base.limits import format_bytes, free_memory, require_memory
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.grid import read_grid
from gradloom.core.data.readers.tables.layout import (
    SAMPLE_ROWS,
    TextRow,
    distinct_names,
    find_layout,
)
from gradloom.core.data.readers.tables.rows import Batch
from gradloom.core.data.table import AmbiguityError, Table, fold, number_label

_UNSAVED_RESULTS = (
    "formulas whose results are not saved in the workbook. "
    "Open it in Excel or LibreOffice, and save it again."
)

_FORMULA = re.compile(rb"<(?:\w+:)?f[ />]")
# A text result may be saved and empty, which t="str" shows.
_UNCALCULATED = re.compile(
    rb'<(?:\w+:)?c (?![^<>]*t="str")[^<>]*?r="([A-Z]{1,3})([0-9]{1,7})"[^<>]*>\s*'
    rb"<(?:\w+:)?f\b[^<>]*>(?:[^<>]*</(?:\w+:)?f>)?\s*"
    rb"(?:<(?:\w+:)?v ?(?:/>|></(?:\w+:)?v>)\s*)?</(?:\w+:)?c>"
)


def _uncalculated_cells(path: Path, sheet: str) -> dict[int, list[int]]:
    """The xlsx formulas saved without results: their rows, from 1, by column, from 0. calamine
    gives them as empty cells, and does not show formulas.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            xml = archive.read(_member(archive, sheet))
    except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, NotImplementedError):
        return {}
    cells: dict[int, list[int]] = {}
    for letters, row in _UNCALCULATED.findall(xml) if _FORMULA.search(xml) else ():
        column = sum((x - ord("@")) * 26**power for power, x in enumerate(reversed(letters))) - 1
        cells.setdefault(column, []).append(int(row))
    return cells


def _member(archive: zipfile.ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    ids = {
        entry.get("name"): value
        for entry in book.iterfind(".//{*}sheet")
        for key, value in entry.items()
        if key.endswith("}id")
    }
    target = targets[ids[sheet]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


_MOST_COVER_ROWS = 20
_CELLS_A_BATCH = 100_000
_BYTES_A_CELL = 40
# calamine holds every cell between a sheet's corners, filled or not, up to a hundred million.
_MOST_BYTES_OF_CELLS = 32 * 10**8
_BYTES_PER_UNPACKED_BYTE = 4
_DRY_RUN = """
import resource, sys
from python_calamine import CalamineWorkbook
room, path, *sheets = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_AS, (int(room), int(room)))
book = CalamineWorkbook.from_filelike(open(path, "rb"))
list(map(book.get_sheet_by_name, sheets))
"""


def read(request: ReadRequest) -> Table:
    sheet, sheets = _load(request.path, request.reading.sheet)
    formulas = _uncalculated_cells(request.path, sheet.name)
    try:
        table = _read_sheet(sheet, formulas, request)
    except DataError as error:
        if not formulas or isinstance(error, AmbiguityError):
            raise
        raise DataError(f"{error} Sheet {sheet.name!r:.60} has {_UNSAVED_RESULTS}") from None
    notes = list(table.notes)
    if len(sheets) > 1 and request.reading.sheet is None:
        notes.insert(0, f"Sheet {sheet.name!r:.60} was read. The sheets are {listed(sheets, 5)}.")
    reading = replace(table.reading, sheet=sheet.name)
    return replace(table, reading=reading, notes=notes, sheets=sheets)


def _read_sheet(
    sheet: CalamineSheet, formulas: Mapping[int, Sequence[int]], request: ReadRequest
) -> Table:
    if sheet.start is None:
        raise DataError(f"Sheet {sheet.name!r:.60} is empty.")
    require_memory(_BYTES_A_CELL * sheet.height * sheet.width, f"Sheet {sheet.name!r:.60}")
    rows, top = _cells(sheet), sheet.start[0] + 1
    header = request.reading.header
    sample = [
        TextRow(line, [_shown(cell).strip() for cell in row])
        for line, row in enumerate(rows[: SAMPLE_ROWS + max(header or 0, 0)], top)
    ]
    layout = find_layout(sample, header, request.known_names, "Row")
    layout = replace(layout, names=[*layout.names, *[""] * sheet.width][: sheet.width])

    def batches(_: object) -> Iterator[Batch]:
        step = _CELLS_A_BATCH // sheet.width + 1
        for start in range(layout.first_line - top, len(rows), step):
            part = rows[start : start + step]
            done = start + len(part)
            lines = top + np.arange(start, done)
            yield Batch(_as_text(part), lines, done / len(rows), np.zeros(len(part), bool))

    table = read_grid(batches, layout, request, "Row", expects_point=False)
    names = dict(enumerate(distinct_names(layout.names), sheet.start[1]))
    below = {
        names[place]: [line for line in lines if line >= layout.first_line]
        for place, lines in formulas.items()
        if place in names
    }
    return _with_formulas_named(table, below, request)


def _with_formulas_named(
    table: Table, lines: Mapping[str, Sequence[int]], request: ReadRequest
) -> Table:
    """The table with notes on formulas without results. `lines` has their rows, by column."""
    columns, notes = list(table.columns), list(table.notes)
    for place, column in enumerate(columns):
        if (found := lines.get(column.name)) and request.wants(column.name):
            notes.append(
                f"Column {column.name!r:.60} is missing in {counted(len(found), 'row')}, from row "
                f"{found[0]} on, because of {_UNSAVED_RESULTS}"
            )
            if column.is_missing.all():
                columns[place] = replace(column, why_empty=f"It has {_UNSAVED_RESULTS}")
    return replace(table, columns=columns, notes=notes)


def _load(path: Path, name: str | None) -> tuple[CalamineSheet, list[str]]:
    """The sheet, and the names of all."""

    def load_sheet(name: str) -> CalamineSheet:
        _require_room_to_load(path, unpacked, name)
        return book.get_sheet_by_name(name)

    require_memory(unpacked := _unpacked_bytes(path), "Unpacking it")
    _require_room_to_load(path, unpacked)
    try:
        # Given a path, calamine would trust its ending instead of its contents.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            return _choose_sheet(book, name, load_sheet), book.sheet_names
    except BaseException as error:
        if not isinstance(error, CalamineError) and not _is_panic(error):
            raise
        if "limit exceeded" in str(error):
            raise DataError(
                "A sheet spans more than the limit of 100,000,000 cells. "
                "Delete any stray cells far from the table."
            ) from None
        raise FileError(
            f"It is not a workbook, or is damaged or protected by a password ({error!s:.80})."
        ) from None


def _cells(sheet: CalamineSheet) -> Sequence[Sequence[object]]:
    try:
        return sheet.to_python()
    except BaseException as error:
        if not isinstance(error, ValueError | OverflowError) and not _is_panic(error):
            raise
        raise DataError(
            f"Sheet {sheet.name!r:.60} has a cell that is formatted as a date or a time, but is "
            "too large to be one. Format it as a number."
        ) from None


def _is_panic(error: BaseException) -> bool:
    """Whether calamine's Rust code panicked. That class is no Exception, and cannot be imported."""
    return type(error).__name__ == "PanicException"


def _require_room_to_load(path: Path, unpacked_bytes: int, *sheets: str) -> None:
    """Refuses a workbook that cannot be opened, and these sheets read, in the free memory.

    Out of memory, calamine aborts the process, which no `except` catches. One stray cell far from
    the table can cause that, so where memory is short, a child process tries first.
    """
    room = free_memory()
    is_ample = room > _MOST_BYTES_OF_CELLS + _BYTES_PER_UNPACKED_BYTE * unpacked_bytes
    if is_ample or sys.platform != "linux":  # the others enforce no such cap, and swap instead
        return
    command = [sys.executable, "-P", "-c", _DRY_RUN, str(room), str(path), *sheets]
    child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if child.returncode < 0:  # an ordinary error is met again, and explained, by the real reading
        raise DataError(
            f"It needs more than the {format_bytes(room)} of memory that is free. "
            "Delete any stray cells far from the table, or save it as CSV."
        )


def _unpacked_bytes(path: Path) -> int:
    not_zipped = suppress(zipfile.BadZipFile, NotImplementedError, ValueError)
    with not_zipped, zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())
    return path.stat().st_size


def _choose_sheet(
    book: CalamineWorkbook, name: str | None, load_sheet: Callable[[str], CalamineSheet]
) -> CalamineSheet:
    """The named sheet, or else the first visible one that is more than a cover."""
    if name is not None:
        for known in book.sheet_names:
            if fold(known) == fold(name):
                return load_sheet(known)
        raise DataError(f"It has no sheet {name!r:.60}. Its sheets are {listed(book.sheet_names)}.")
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    small = []
    for sheet in map(load_sheet, visible or book.sheet_names):
        if sheet.height > _MOST_COVER_ROWS and sheet.width > 1:
            return sheet
        small.append(sheet)
    if not small:
        raise DataError("It has no sheets.")
    largest = max(sheet.height * sheet.width for sheet in small)
    tables = [s for s in small if s.width > 1 and 3 * s.height * s.width > largest]
    return tables[0] if tables else max(small, key=lambda sheet: sheet.height)


def _as_text(rows: Sequence[Sequence[object]]) -> pl.DataFrame:
    columns = enumerate(zip(*rows, strict=True))
    return pl.DataFrame(
        [pl.Series(str(place), list(map(_exact, cells)), pl.String) for place, cells in columns]
    )


def _shown(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    return number_label(cell) if isinstance(cell, float) and np.isfinite(cell) else str(cell)


def _exact(cell: object) -> str:
    """A cell as text.

    A true number is spelled 1234e-0003, to say nothing of the decimal mark in numbers stored as
    text.
    """
    text = cell if isinstance(cell, str) else _shown(cell)
    if not isinstance(cell, float | timedelta) or "." not in text:
        return text
    digits, _, exponent = text.partition("e")
    whole, _, fraction = digits.partition(".")
    return f"{int(whole + fraction)}e{int(exponent or 0) - len(fraction):+05}"
