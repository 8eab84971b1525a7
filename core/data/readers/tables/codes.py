"""Tells columns of codes from columns of quantities, where every cell reads as a number."""

from collections import Counter

import numpy as np
import polars as pl

from gradloom.core.base.dtypes import Array
from gradloom.core.data.identifiers import is_named_as_identifier
from gradloom.core.data.readers.label_keys import LARGEST_EXACT_INTEGER
from gradloom.core.data.readers.tables.numbers import NumberCells
from gradloom.core.data.readers.tables.spellings import CellMark

ROWS_EXAMINED = 2000

_SMALLEST_PHONE_NUMBER = 10**7
_MOST_VERSIONS = 100
_LEAST_SHARE_OF_CODES = 0.9
# Fewer cells of 3.10 are slips of typing, unless the file is that short.
_TELLING_CELLS, _TELLING_SHARE = 3, 0.1


def sign_of_codes(name: str, cells: NumberCells, head: pl.Series) -> str | None:
    """What shows that they are codes, if anything. `head` has the first cells as text."""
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
    """One such as 3.1 beside 3.10. Decimals that vary in length also have 0.50 beside 0.5."""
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
