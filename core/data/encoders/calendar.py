"""The transform of dates: a trend, and the places of a moment in the day, the week and the year."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, Literal

import numpy as np

from gradloom.core.base.dtypes import Array

PartName = Literal["time of day", "hour", "weekday", "season", "month"]

TAIL_SLOPE = 0.05
"""Beyond the training dates the trend all but stops: enough remains to tell the date again."""
LEAST_SLACK = 1e-6
"""In steps. 08:00 is a third of a day, which a float may hold as a little less."""
DAYS_A_YEAR = 365.25

_QUARTER_HOURS = 96
_LEAP_CYCLE = 1461  # the months repeat after this many days, from 1901 to 2099
_FIRST_WEEKDAY = 3  # of 1970, counting Monday as 0
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_ROUND_UNITS = 1, 24, _QUARTER_HOURS, 1440, 86_400  # to a day


@dataclass(frozen=True, eq=False)
class Cycle:
    """A part of a date that repeats, as a table with a row for each step since 1970."""

    steps_a_day: int
    table: Array
    places: tuple[str, ...]
    """The names of the table's columns."""

    def steps(self, days: Array) -> Array:
        """Each moment's row of the table. What rounding may have taken from it is given back."""
        rounding = np.abs(days, dtype=np.float64) * np.finfo(days.dtype).eps / 2
        steps = np.floor((days + rounding) * self.steps_a_day + LEAST_SLACK)
        return np.asarray(steps % len(self.table), np.intp)


@cache
def cycle(part: PartName) -> Cycle:
    def one_hot(steps_a_day: int, codes: Array, names: list[str]) -> Cycle:
        return Cycle(steps_a_day, np.eye(len(names), dtype=np.float32)[codes], tuple(names))

    def wave(steps_a_day: int, turns: Array) -> Cycle:
        table = np.stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], axis=1)
        return Cycle(steps_a_day, table.astype(np.float32), (f"{part}, sine", f"{part}, cosine"))

    match part:
        case "time of day":
            return wave(_QUARTER_HOURS, np.arange(_QUARTER_HOURS) / _QUARTER_HOURS)
        case "hour":
            return one_hot(24, np.arange(24), [f"hour {hour}" for hour in range(24)])
        case "weekday":
            return one_hot(1, (np.arange(7) + _FIRST_WEEKDAY) % 7, _WEEKDAYS.split())
        case "season":
            return wave(1, np.arange(_LEAP_CYCLE) / DAYS_A_YEAR)
        case "month":
            months = np.arange(_LEAP_CYCLE).astype("M8[D]").astype("M8[M]").astype(int)
            return one_hot(1, months % 12, _MONTHS.split())


@dataclass(frozen=True, eq=False)
class Calendar:
    """Days since 1970 become their standard score, and then the places of each part.

    A missing date gives zeros.
    """

    mean: float
    deviation: float
    first: float
    last: float
    """The score follows the date from `first` to `last`."""
    parts: dict[PartName, list[bool]]
    """For each place of each part, whether it is in use. The others stay 0."""
    dtype: ClassVar[str] = "float32"

    @cached_property
    def cycles(self) -> list[Cycle]:
        """The parts' tables, with zeros in the places that are not in use."""
        cycles = ((cycle(part), np.array(used)) for part, used in self.parts.items())
        return [Cycle(c.steps_a_day, c.table * used, c.places) for c, used in cycles]

    def apply(self, raw: Array) -> Array:
        is_known = np.isfinite(raw)
        days = np.where(is_known, raw, 0.0)
        exact = days.astype(np.float64)
        within = exact.clip(self.first, self.last)
        beyond = (exact - within) / self.deviation
        trend = (within - self.mean) / self.deviation
        trend += TAIL_SLOPE * np.sign(beyond) * np.log1p(np.abs(beyond))
        blocks = [trend[:, None], *(c.table[c.steps(days)] for c in self.cycles)]
        encoded = np.concatenate(blocks, axis=1, dtype=np.float32)
        encoded[~is_known] = 0
        return encoded

    @np.errstate(over="ignore", invalid="ignore")
    def invert(self, encoded: Array) -> Array:
        """The roundest moments that have these trends; NaN for a missing date."""
        trend = encoded[:, 0].astype(np.float64)
        unbounded = trend * self.deviation + self.mean
        within = unbounded.clip(self.first, self.last)
        tail = (unbounded - within) / self.deviation / TAIL_SLOPE
        days = within + np.sign(tail) * np.expm1(np.abs(tail)) * self.deviation
        slope = np.where(tail == 0, 1, np.exp(np.abs(tail)) / TAIL_SLOPE) * self.deviation
        slack = np.spacing(np.abs(trend).astype(np.float32)) * slope / 2 + 1e-9
        roundest = days
        for unit in reversed(_ROUND_UNITS):
            rounded = np.round(days * unit) / unit
            roundest = np.where(np.abs(rounded - days) <= slack, rounded, roundest)
        # With a trend alone, zero is also what a row that lies on the mean gives.
        can_be_mean = self.mean % 1 == 0 and not any(map(any, self.parts.values()))
        return np.where(encoded.any(axis=1) | can_be_mean, roundest, np.nan)
