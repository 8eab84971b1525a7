"""Reads dates and times, in their common spellings, as days since 1970."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from gradloom.core.base.dtypes import Array

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_YEAR, _ANY_YEAR = r"(?P<y>[12][0-9]{3})", r"(?P<y>[12][0-9]{3}|[0-9]{2})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?P<h>[0-9]{1,2}):(?P<n>[0-5][0-9])(?::(?P<s>[0-6][0-9](?:[.,][0-9]+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone>[-+][0-9]{2}):?(?P<zn>[0-9]{2})?)?"
)
_EITHER_ORDER = rf"(?P<d>[0-9]{{1,2}})[-/](?P<m>[0-9]{{1,2}})[-/]{_ANY_YEAR}"
_DAYS = (
    rf"{_YEAR}[-/.](?P<m>[0-9]{{1,2}})[-/.](?P<d>[0-9]{{1,2}})",
    _EITHER_ORDER,
    rf"(?P<d>[0-9]{{1,2}})\. ?(?P<m>[0-9]{{1,2}})\. ?{_YEAR}",
    r"(?P<d>[0-9]{2})\.(?P<m>[0-9]{2})\.(?P<y>[0-9]{2})",
    rf"{_DAY}[- /]?{_MONTH},?[- /]?{_ANY_YEAR}",
    rf"{_MONTH}[- ]{_DAY},?[- ]{_ANY_YEAR}",
)
_FORMS = (
    *(rf"{_WEEKDAY}{day}(?:(?:t|,? +){_TIME})?" for day in _DAYS),
    rf"{_YEAR}[-/](?P<m>[01][0-9])",
    rf"(?P<m>[01]?[0-9])/{_YEAR}",
    rf"{_MONTH}[- ]{_YEAR}",
    _TIME,
)
_COMPACT = rf"{_YEAR}(?P<m>[01][0-9])(?P<d>[0-3][0-9])"
_ISO = r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-5][0-9]$"


def _without_names(pattern: str) -> str:
    first, *rest = pattern.split("(?P<")
    return "(?:".join([first, *(part.partition(">")[2] for part in rest)])


DATE_LIKE = f"(?i)^(?:{_without_names('|'.join(_FORMS))})$"


@dataclass(frozen=True, eq=False)
class Dates:
    """The two readings of each cell, which differ only for the likes of 01/02/2024."""

    day_first: Array
    month_first: Array
    utc_offsets: Array
    """The days to add to each for the time as it was written."""

    @property
    def is_date(self) -> Array:
        return np.asarray(~np.isnan(self.day_first) | ~np.isnan(self.month_first))

    @property
    def is_doubtful(self) -> Array:
        return np.asarray(np.abs(self.day_first - self.month_first) > 0)

    @property
    def shown_order(self) -> bool | None:
        """Whether the day comes first, if the cells that can be read only one way agree."""
        days = np.count_nonzero(self.is_date & np.isnan(self.month_first))
        months = np.count_nonzero(self.is_date & np.isnan(self.day_first))
        return None if bool(days) == bool(months) else bool(days)

    def read(self, day_first: bool) -> Array:
        first, second = (self.day_first, self.month_first)[:: 1 if day_first else -1]
        return np.where(np.isnan(first), second, first)


def parse_dates(cells: pl.Series, is_expected: bool) -> Dates:
    """Days since 1970, or NaN for what is not a date. 20240131 counts only where dates are
    expected.
    """
    days = np.full(len(cells), np.nan)
    left = np.arange(len(cells))
    if not is_expected:
        left = left[cells.str.contains(DATE_LIKE).to_numpy()]
    # Timestamps are the one kind that comes by the million, and polars reads them far faster.
    stamps = cells.gather(left).str.replace("T", " ", literal=True)
    is_iso = stamps.str.contains(_ISO).to_numpy()
    moments = stamps.filter(is_iso).str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False, cache=False)
    days[left[is_iso]] = moments.dt.epoch("s").to_numpy() / 86400
    left = left[~is_iso]
    dates = Dates(days, days.copy(), np.zeros(len(days)))
    for form in (*_FORMS, _COMPACT):
        if not len(left):
            break
        text = cells.gather(left).str.to_lowercase()
        matches = text.str.contains(f"^{form}$").to_numpy()
        if not matches.any():
            continue
        parts = text.filter(matches).str.extract_groups(f"^{form}$").struct.unnest()
        dates.day_first[left[matches]] = dates.month_first[left[matches]] = _days(parts)
        dates.utc_offsets[left[matches]] = _zone_minutes(parts) / 1440
        if _EITHER_ORDER in form:
            dates.month_first[left[matches]] = _days(parts.rename({"d": "m", "m": "d"}))
        left = left[~matches]
    return dates


def _number(parts: pl.DataFrame, name: str, absent: int = 0) -> Array:
    if name not in parts:
        return np.full(parts.height, float(absent))
    text = parts[name].str.replace(",", ".", literal=True)
    if name == "m":
        text = text.str.head(3).replace(_MONTHS, [str(month) for month in range(1, 13)])
    return text.cast(pl.Float64).fill_null(absent).to_numpy()


def _zone_minutes(parts: pl.DataFrame) -> Array:
    hours = _number(parts, "zone")
    return np.asarray(hours * 60 + np.copysign(_number(parts, "zn"), hours))


def _days(parts: pl.DataFrame) -> Array:
    number = partial(_number, parts)
    year, month, day, hour = number("y", 1970), number("m", 1), number("d", 1), number("h")
    year = np.where(year >= 100, year, year + np.where(year < 69, 2000, 1900))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = ((months + step).astype("datetime64[D]").astype(np.int64) for step in (0, 1))
    if "h" in parts:
        is_pm = parts["half"].eq_missing("pm").to_numpy()
        hour = np.where(parts["half"].is_null().to_numpy(), hour, hour % 12 + 12 * is_pm)
    seconds = (hour * 60 + number("n") - _zone_minutes(parts)) * 60 + number("s")
    is_real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start) & (hour <= 24)
    return np.where(is_real, ((start + day - 1) * 86400 + seconds) / 86400, np.nan)
