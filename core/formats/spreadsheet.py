"""CSV for people to open in a spreadsheet, where no text may run as a formula."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence

from gradloom.core.formats import disk
from gradloom.core.formats.disk import FilePath

# A spreadsheet in another locale splits at semicolons or tabs, which starts a new cell.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=[\t\r])')
# Numbers, amounts, phone numbers and bare signs name no function or cell.
_HARMLESS = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+|[-+][-\d .,()%$€£]*|\++")


def csv_text(columns: Mapping[str, Sequence[object]]) -> str:
    """The columns as CSV. None and NaN become empty cells."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(zip(*(map(_cell, cells) for cells in columns.values()), strict=True))
    return text.getvalue()


def csv_bytes(columns: Mapping[str, Sequence[object]]) -> bytes:
    text = csv_text(columns)
    # Without the mark, Excel reads other letters in the system's code page.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace")


def write_csv(columns: Mapping[str, Sequence[object]], path: FilePath) -> None:
    with disk.naming("save", path) as file:
        disk.replace_file(file, csv_bytes(columns))


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = value.replace("\r\n", "\n").replace("\r", "\n")
        return text if _HARMLESS.fullmatch(text) else _FORMULA_START.sub(r"\1'", text)
    return None if isinstance(value, float) and math.isnan(value) else value
