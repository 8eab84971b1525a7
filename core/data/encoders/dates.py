"""The encoder of dates and times."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple, Self

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.data.encoders.calendar import DAYS_A_YEAR, Calendar, PartName, cycle
from gradloom.core.data.encoders.encoder import Encoder, Preview, encoder_type
from gradloom.core.data.encoders.standardizer import Standardizer
from gradloom.core.data.table import Column, date_text, moment_text
from gradloom.core.document.preprocessing import SavedEncoder
from gradloom.core.document.sources import Kind


class _Needs(NamedTuple):
    """What rows must offer for a part to be learned from them."""

    varies: PartName
    """The one-hot part in which they must differ."""
    days: float
    """How long they must span. Over much less than its period, a part only repeats the trend."""
    rows: int
    """One-hot places with few rows each would be learned by heart."""


_NEEDS: dict[PartName, _Needs] = {
    "time of day": _Needs("hour", 0.75, 0),
    "hour": _Needs("hour", 0.95, 96),
    "weekday": _Needs("weekday", 7, 28),
    "season": _Needs("month", 0.75 * DAYS_A_YEAR, 0),
    "month": _Needs("month", 0.95 * DAYS_A_YEAR, 96),
}
_SHORTEST_MONTH = 28
_FEWEST_MIDNIGHTS = 3
_EARLIEST_IN_SPANS = 2


@encoder_type("calendar", "date")
@dataclass(frozen=True)
class DateEncoder(Encoder):
    """A date's trend, and its hour, weekday and season by the clock that it was written in.

    One-hot places let a small network learn a rush hour or a weekend. A sine and a cosine of the
    day and of the year tell it which hours and months are neighbours.
    """

    mean: float
    deviation: float
    first: float
    last: float
    """Of the training rows, in days."""
    parts: tuple[PartName, ...] = ()
    """Those that have places. All rows settle them, so another split keeps the graph's sizes."""
    unused: tuple[int, ...] = ()
    """The places that stay 0, since the training rows have nothing to teach there."""

    def __post_init__(self) -> None:
        is_finite = all(map(math.isfinite, (self.mean, self.deviation, self.first, self.last)))
        if not (is_finite and self.deviation > 0 and self.first <= self.last):
            raise DataError(f"{self.name!r:.80} needs a deviation above 0, and dates that rise.")
        is_repeated = len(set(self.parts)) < len(self.parts)
        if is_repeated or not all(0 < place < self.width for place in self.unused):
            raise DataError(f"The parts and places of the dates in {self.name!r:.80} do not agree.")

    @classmethod
    def fit(cls, column: Column, rows: Array) -> Self:
        days = column.written_days
        scale = Standardizer.fit(Column(column.name, "date", days), rows)
        known, trained = (part[np.isfinite(part)] for part in (days, days[rows]))
        parts = tuple(p for p in _covered_parts(known) if len(known) >= _NEEDS[p].rows)
        covered, is_seen = _covered_parts(trained), [True]
        for part in parts:
            is_one_hot = _NEEDS[part].varies == part
            seen = _places_taken(part, trained) if is_one_hot else np.ones(2, bool)
            is_seen += (seen & (part in covered)).tolist()
        first, last = (float(trained.min()), float(trained.max())) if len(trained) else (0.0, 0.0)
        unused = tuple(place for place, seen in enumerate(is_seen) if not seen)
        return cls(column.name, scale.mean[0], scale.deviation[0], first, last, parts, unused)

    @classmethod
    def preview(cls, column: Column) -> Preview:
        days = column.written_days
        preview = Standardizer.preview(Column(column.name, "number", days))._replace(mean=None)
        if not len(known := days[np.isfinite(days)]):
            return preview
        span = f"{moment_text(known.min())} to {moment_text(known.max())}"
        return preview._replace(span=span)

    @property
    def kind(self) -> Kind:
        return "date"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.place_names),)

    @cached_property
    def place_names(self) -> tuple[str, ...]:
        return ("trend", *(place for part in self.parts for place in cycle(part).places))

    @cached_property
    def places(self) -> dict[PartName, range]:
        """Where each part lies in an encoded row, after the trend."""
        ends = accumulate((len(cycle(part).places) for part in self.parts), initial=1)
        return dict(zip(self.parts, starmap(range, pairwise(ends)), strict=True))

    @property
    def usual_row(self) -> Array:
        """The encoding of the mean date, with each hour, weekday and month equally likely."""
        means = (c.table.sum(0) / max(c.table.any(1).sum(), 1) for c in self.transform.cycles)
        return np.concatenate([np.zeros(1), *means])

    @property
    def span(self) -> str:
        """The training rows' first and last moments."""
        return " to ".join(map(self.text, (self.first, self.last)))

    def text(self, days: float) -> str:
        """A raw value as a file would hold it; empty if it is missing."""
        if not math.isfinite(days):
            return ""
        return moment_text(days) if self._is_time_alone else date_text(days)

    def raw_values(self, column: Column) -> Array:
        """Days since 1970, by the clock that each was written in."""
        if not column.is_date:
            raise DataError(
                f"Column {column.name!r:.80} holds {column.kind}, but the model takes date."
            )
        days = column.written_days
        return days % 1 if self._is_time_alone else days

    @property
    def transform(self) -> Calendar:
        return self._calendar

    @cached_property
    def _calendar(self) -> Calendar:
        parts = {p: [n not in self.unused for n in places] for p, places in self.places.items()}
        return Calendar(self.mean, self.deviation, self.first, self.last, parts)

    @property
    def _is_time_alone(self) -> bool:
        return 0 <= self.first <= self.last < 1 and self.last > 0

    def decode(self, encoded: Array) -> Array:
        return np.array([self.text(days) for days in super().decode(encoded).tolist()], object)

    def warnings(self, column: Column, is_series: bool) -> list[str]:
        """Later dates are to be expected, so they alone are no cause for one."""
        days, about, found = self.raw_values(column), f"Column {self.name!r:.80}", []
        if missing := int(np.isnan(days).sum()):
            rows = counted(missing, "row")
            found.append(f"{about} is missing in {rows}. It has no hour, weekday or season there.")
        days = days[np.isfinite(days)]
        reach = _EARLIEST_IN_SPANS * max(self.last - self.first, DAYS_A_YEAR)
        if len(early := days[days < self.first - reach]):
            found.append(
                f"{about} holds {moment_text(early.min())}, long before the training dates "
                f"({self.span}), in {counted(len(early), 'row')}."
            )
        parts = self.transform.parts
        is_timed = any(parts.get("time of day", ()))
        if is_timed and len(np.unique(days)) >= _FEWEST_MIDNIGHTS and not (days % 1).any():
            return [*found, f"{about} has no times of day, as it had in training. 00:00 is used."]
        for part, is_used in parts.items():
            if any(is_used) and not all(is_used):
                places = _places(part, days)
                if len(new := places[~np.array(is_used)[places]]):
                    found.append(
                        f"{about} falls in {cycle(part).places[new[0]]} or another {part} that "
                        f"training lacked, in {counted(len(new), 'row')}."
                    )
        return found

    def is_same_fit(self, other: SavedEncoder | None) -> bool:
        if isinstance(other, DateEncoder):
            other = Standardizer(other.name, "date", (other.mean,), (other.deviation,))
        return Standardizer(self.name, "date", (self.mean,), (self.deviation,)).is_same_fit(other)

    @property
    def metadata(self) -> dict[str, object]:
        return {"shape": (), "parts": self.parts}


def _places(part: PartName, days: Array) -> Array:
    """The place that each moment turns on in a one-hot part."""
    return np.asarray(cycle(part).table.argmax(axis=1)[cycle(part).steps(days)])


def _places_taken(part: PartName, days: Array) -> Array:
    return np.bincount(_places(part, days), minlength=len(cycle(part).places)) > 0


def _covered_parts(days: Array) -> list[PartName]:
    """The parts that vary among these moments, and whose period they span."""
    if not len(days):
        return []
    is_time_alone = days.min() >= 0 and days.max() < 1
    gaps = np.diff(np.unique(days))
    # The last row stands for a step of its own: twelve months are a year.
    gap = float(np.median(gaps)) if len(gaps) else 0.0
    span = 1 if is_time_alone else np.ptp(days) + gap + 1e-6
    varying = {p for p in ("hour", "weekday", "month") if _places_taken(p, days).sum() > 1}
    if len(gaps) and gaps.min() >= _SHORTEST_MONTH:  # the first of a month falls on any weekday
        varying.discard("weekday")
    return [p for p, needs in _NEEDS.items() if needs.varies in varying and span >= needs.days]
