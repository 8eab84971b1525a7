"""How people write missing cells and numbers. The patterns suit both `re` and polars."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl

from gradloom.core.base.dtypes import Array
from gradloom.core.data.readers.tables.dates import DATE_LIKE

BLANK = r"^[\s\x1a]*$|^\s*[-=+:]{3,}\s*$"
"""Nothing, or part of a ruled line."""

MISSING = frozenset(
    {"", "?", "??", "-", "--", "---", "\u2013", "\u2014", ".", "..", "\\n", "na", "n/a", "n.a."}
    | {"nan", "-nan", "nat", "null", "(null)", "<na>", "#na", "#n/a", "#nv", "#div/0!", "#value!"}
    | {"#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
"""In lower case."""
MISSING_VALUE = MISSING | {"none", "nil", "missing"}
"""Among numbers and dates. Among labels, the further words mean something."""

STORED_NUMBER = r"^-?[0-9]+e[-+][0-9]{4}$"
"""How a sheet's true fractions are passed on as text. Nobody types such an exponent."""

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₽₩₺₪]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|kr\.?|zł|Kč|Rs\.?)"
_MINUS = "[\u2212\u2013]"
_GAP = "[ '\u2019\u00a0\u202f\u2009]"
_GAP_GROUPED = rf"[1-9][0-9]{{0,2}}(?:{_GAP}[0-9]{{3}})+(?:[.,][0-9]*)?"
_COMMA_GROUPED = r"[1-9](?:[0-9]{0,2}(?:,[0-9]{3})*|[0-9]?(?:,[0-9]{2})+),[0-9]{3}(?:\.[0-9]*)?"
_POINT_GROUPED = r"[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]*)?"
_UNGROUPED = r"(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+\u2212]?[0-9]+)?"
_DIGITS = f"(?:{_GAP_GROUPED}|{_COMMA_GROUPED}|{_POINT_GROUPED}|{_UNGROUPED})"
_SIGN = r"[-+\u2212\u2013]"
_AMOUNT = rf"(?:{_CURRENCY}\s*)?{_DIGITS}(?:\s*(?:%|{_CURRENCY}))?"
_NUMBER = (
    rf"^'?(?:(?:{_SIGN} ?)?{_AMOUNT}|{_CURRENCY}\s*{_SIGN}{_DIGITS}|{_DIGITS}-"
    rf"|(?:{_CURRENCY}\s*)?\(\s*{_AMOUNT}\s*\))$"
)
_NUMBER_PATTERN, _DATE_PATTERN = re.compile(_NUMBER), re.compile(DATE_LIKE)


class CellMark(IntEnum):
    """What a cell shows about the decimal mark."""

    NONE = 0
    POINT = 1
    COMMA = 2
    POINT_OR_THOUSANDS = 3
    COMMA_OR_THOUSANDS = 4


_DOUBT = CellMark.POINT_OR_THOUSANDS - CellMark.POINT


@dataclass(frozen=True, eq=False)
class Numbers:
    """Cells parsed as numbers, with what each one's spelling shows."""

    values: Array
    """NaN for all but finite numbers. A mark that could be either is read as the decimal one."""
    marks: Array
    padded_widths: Array
    """For digits with leading zeros, such as 007, how many; else 0."""
    is_percent: Array


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_VALUE


def is_number(cell: str) -> bool:
    return bool(_NUMBER_PATTERN.match(cell))


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.lstrip("-+").lower() == "inf" or bool(_DATE_PATTERN.match(cell))


def parse_numbers(cells: pl.Series, settled: CellMark = CellMark.NONE) -> Numbers:
    """Parses cells as numbers, trying each slower method only on the cells that are left.

    Where the decimal mark is `settled`, plain cells that have it are not examined further.
    """
    if cells.dtype == pl.Float64:
        return _unmarked(cells.to_numpy(writable=True))
    numbers = _parse_settled(cells, settled) if settled else _parse_plain(cells, has_commas=False)
    left = np.flatnonzero(np.isnan(numbers.values))
    if len(left) and cells.has_nulls():
        left = left[cells.is_not_null().to_numpy()[left]]
    for parse in (_parse_padded, parse_formatted):
        if not len(left):
            break
        found = parse(cells.gather(left).str.strip_chars())
        for name, array in vars(found).items():
            getattr(numbers, name)[left] = array
        left = left[np.isnan(found.values)]
    return numbers


def _parse_settled(cells: pl.Series, mark: CellMark) -> Numbers:
    if mark == CellMark.COMMA:
        text, pointed = pl.first(), pl.col("pointed")
        found = (
            cells.to_frame("text")
            .lazy()
            .with_columns(pointed=text.str.replace(",", ".", literal=True))
            .select(value=pointed.cast(pl.Float64, strict=False), same=pointed.eq_missing(text))
            .collect()
        )
        values = found["value"].to_numpy(writable=True)
        values[found["same"].to_numpy()] = np.nan
    else:
        values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return _unmarked(values)


def _unmarked(values: Array) -> Numbers:
    return Numbers(values, *(np.zeros(len(values), dtype) for dtype in (np.int8, np.uint8, bool)))


def _parse_padded(cells: pl.Series) -> Numbers:
    return _parse_plain(cells, has_commas=True)


def _parse_plain(cells: pl.Series, has_commas: bool) -> Numbers:
    text = pl.first()
    pointed = text.str.replace(",", ".", literal=True) if has_commas else text
    found = cells.to_frame().select(
        value=pointed.cast(pl.Float64, strict=False),
        padded=(text.str.starts_with("0") * text.str.len_bytes()).fill_null(0),
        point=_tail("."),
        **({"comma": _tail(",")} if has_commas else {}),
    )
    values, tails = found["value"].to_numpy(writable=True), found["point"].to_numpy()
    is_finite = np.isfinite(values)
    values[~is_finite] = np.nan
    marks = (is_finite & (tails > 0)) * np.int8(CellMark.POINT)
    if has_commas:
        marks[is_finite & (found["comma"].to_numpy() > 0)] = CellMark.COMMA
        tails = tails + found["comma"].to_numpy()
    padded = found["padded"].to_numpy()
    widths = np.minimum(padded, 255).astype(np.uint8) * (is_finite & (padded > 1) & (tails == 0))
    doubtful = np.flatnonzero(tails == len(".000"))
    sizes = np.abs(values[doubtful])
    doubtful = doubtful[(sizes >= 1) & (sizes < 1000)]
    if len(doubtful):
        is_scientific = cells.gather(doubtful).str.contains_any(["e", "E"]).to_numpy()
        marks[doubtful[~is_scientific]] += _DOUBT
    return Numbers(values, marks, widths, np.zeros(len(cells), bool))


def _tail(mark: str) -> pl.Expr:
    """The length from the mark to the cell's end, or 0."""
    return (pl.first().str.len_bytes() - pl.first().str.find(mark, literal=True)).fill_null(0)


def parse_formatted(cells: pl.Series) -> Numbers:
    """Parses numbers with thousands separators, currencies and percent signs.

    It is quick where most cells are words.
    """
    numbers = _unmarked(np.full(len(cells), np.nan))
    places = np.flatnonzero(cells.str.contains(_NUMBER).to_numpy())
    if not len(places):
        return numbers
    text, digits = pl.col("text"), pl.col("digits")
    by_commas = digits.str.contains(f"^{_COMMA_GROUPED}$") & (
        digits.str.contains(",.*[.,]") | text.str.contains(r"^\W*[$£]")
    )
    by_points = digits.str.contains(f"^{_POINT_GROUPED}$") & digits.str.contains(r"\..*[.,]")
    found = (
        pl.DataFrame({"text": cells.gather(places).str.replace_all(_MINUS, "-")})
        .with_columns(digits=text.str.replace_all(rf"{_CURRENCY}|{_GAP}|[\s()%]", ""))
        .with_columns(digits.str.strip_chars("+-"))
        .with_columns(by_commas=by_commas, by_points=by_points)
        .with_columns(
            digits=pl.when("by_commas")
            .then(digits.str.replace_all(",", "", literal=True))
            .when("by_points")
            .then(digits.str.replace_all(".", "", literal=True))
            .otherwise(digits),
            is_negative=text.str.contains(r"^[^0-9]*[-(]|-$"),
            is_percent=text.str.contains("%", literal=True),
        )
    )
    plain = _parse_plain(found["digits"], has_commas=True)
    plain.marks[found["by_commas"].to_numpy()] = CellMark.POINT
    plain.marks[found["by_points"].to_numpy()] = CellMark.COMMA
    is_percent = found["is_percent"].to_numpy()
    # Nobody writes a thousand percent as 1,000%.
    plain.marks[is_percent & (plain.marks > CellMark.COMMA)] -= _DOUBT
    signs = np.where(found["is_negative"].to_numpy(), -1, 1)
    numbers.values[places] = signs * plain.values / np.where(is_percent, 100, 1)
    numbers.marks[places], numbers.is_percent[places] = plain.marks, is_percent
    numbers.padded_widths[places] = plain.padded_widths
    return numbers
