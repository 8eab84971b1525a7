"""Finds the formulas in an xlsx sheet that were saved without their results.

calamine gives them as empty cells, and does not show formulas.
"""

import re
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

CAUSE = (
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


def uncalculated_cells(path: Path, sheet: str) -> dict[int, list[int]]:
    """The rows, from 1, by column, from 0. Other kinds of workbook have none."""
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
