"""The examples of a series: where each lies in time, and which may be held out together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.base.limits import require_memory
from gradloom.core.base.windows import Windows
from gradloom.core.data.encoders import Encoder
from gradloom.core.data.series.ordering import Ordering
from gradloom.core.data.splits.sampling import Split
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import FileData

_BYTES_A_TARGET = 32
"""For itself, the naive forecasts and their places."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each example is `window` rows of one series, and has the next `horizon` as its targets."""

    ordering: Ordering
    places: Array
    """Of each example's first target. The examples are in order of time, across all series."""
    window: int
    horizon: int

    @classmethod
    def of(cls, ordering: Ordering, has_target: Array, window: int, horizon: int) -> "Timeline":
        """`has_target` goes by place."""
        ordering.require_rows(window + horizon, span_text(window, horizon))
        places = np.arange(window, len(has_target) - horizon + 1)
        first, last = places - window, places + horizon - 1
        known = np.append(0, np.cumsum(has_target))
        is_whole = known[last + 1] - known[places] == horizon
        for marks in (ordering.series, ordering.parts):
            is_whole &= marks[first] == marks[last]
        if not len(places := places[is_whole]):
            run = "a row that has" if horizon == 1 else f"{horizon:,} rows that all have"
            raise DataError(f"No window of {counted(window, 'row')} is followed by {run} a target.")
        require_memory(_BYTES_A_TARGET * len(places) * horizon, f"A horizon of {horizon:,} rows")
        by_time = np.argsort(ordering.moments[places], kind="stable")
        return cls(ordering, places[by_time], window, horizon)

    @property
    def moments(self) -> Array:
        """Of each example's first target. They rise, and are equal for one date of all series."""
        return np.asarray(self.ordering.moments[self.places])

    @property
    def series(self) -> Array:
        return np.asarray(self.ordering.series[self.places])

    @property
    def has_several(self) -> bool:
        return len(self.ordering.bounds) > 2

    def at_targets(self, by_place: Array) -> Array:
        """For each example, the values at its targets. A horizon above 1 has an axis."""
        if self.horizon == 1:
            return np.asarray(by_place[self.places])
        return np.asarray(by_place[self.places[:, None] + np.arange(self.horizon)])

    def apart(self, training: Array, held: Array) -> Array:
        """The training examples whose targets share no moment with those of the held ones."""
        if not len(held):
            return training
        firsts, lasts = self.moments, self.ordering.moments[self.places + self.horizon - 1]
        held = np.sort(held)
        before = np.searchsorted(firsts[held], lasts[training], "right") - 1
        reach = np.maximum.accumulate(lasts[held])[before]
        return np.asarray(training[(before < 0) | (reach < firsts[training])])

    def purged(self, split: Split) -> Split:
        """The split without the examples whose targets reach into a later part."""
        training = self.apart(split.training, np.concatenate([split.validation, split.test]))
        validation = self.apart(split.validation, split.test)
        for part, left in (("training", training), ("validation", validation)):
            if len(getattr(split, part)) and not len(left):
                raise DataError(
                    f"With a horizon of {self.horizon:,}, the targets of every {part} window reach "
                    "into the rows held out after it. Use more rows, or a shorter horizon."
                )
        return Split(training, validation, split.test)

    def seen(self, training: Array) -> Array:
        """The places up to the last target that these examples have in each series."""
        ordering = self.ordering
        last = np.full(ordering.series[-1] + 1, -1)
        np.maximum.at(last, self.series[training], self.places[training] + self.horizon - 1)
        return np.flatnonzero(np.arange(len(ordering.rows)) <= last[ordering.series])

    def notes(self, split: Split) -> list[str]:
        """Sentences on series that training does not meet."""
        if not self.has_several:
            return []
        ordering, notes = self.ordering, []
        firsts = ordering.bounds[:-1]
        is_used = np.isin(ordering.series[firsts], self.series)
        if not is_used.all():
            notes.append(
                f"Left out as too short: the series {ordering.named(firsts[~is_used])}. "
                f"{span_text(self.window, self.horizon)} needs {self.window + self.horizon:,} rows."
            )
        is_late = is_used & ~np.isin(ordering.series[firsts], self.series[split.training])
        if is_late.any() and len(split.training):
            notes.append(
                f"Held out whole, for starting so late: the series "
                f"{ordering.named(firsts[is_late])}. The model never trains on "
                f"{'it' if is_late.sum() == 1 else 'them'}."
            )
        return notes


def span_text(window: int, horizon: int) -> str:
    return f"A window of {window:,}" + f" with a horizon of {horizon:,}" * (horizon > 1)


def windows_of(
    encoded: Array, origins: Array, encoders: Sequence[Encoder], fitted: Preprocessing
) -> Array:
    """The rows just before each origin, and then what is known of those from it on."""
    ahead = fitted.rows_ahead
    is_known = _are_known_ahead(encoders, fitted) if ahead else ()
    rows = encoded.reshape(len(encoded), -1)
    return Windows(rows, origins - fitted.window, fitted.steps, ahead, is_known).as_array()


def hidden_places(encoders: Sequence[Encoder], fitted: Preprocessing) -> Array | None:
    """Which of an example's (rows, width) numbers are 0 for lying in the future, if any are."""
    if not fitted.rows_ahead:
        return None
    is_ahead = np.arange(fitted.steps)[:, None] >= fitted.window
    return np.asarray(is_ahead & ~np.array(_are_known_ahead(encoders, fitted)))


def _are_known_ahead(encoders: Sequence[Encoder], fitted: Preprocessing) -> tuple[bool, ...]:
    return tuple(fitted.is_known_ahead(e.name) for e in encoders for _ in range(e.width))


def series_notes(source: FileData, timeline: Timeline, split: Split) -> list[str]:
    """Sentences on how the table is taken as series."""
    notes = []
    if timeline.has_several:
        count = len(timeline.ordering.bounds) - 1
        notes.append(f"Column {source.series_id!r:.80} tells {count:,} series apart.")
    if source.clock:
        notes.append(f"Column {source.clock!r:.80} gives the time of day for {source.time!r:.80}.")
    ahead = (name for name in source.known_ahead or () if name != source.clock)
    if planned := [name for name in ahead if source.kinds.get(name) != "date"]:
        notes.append(
            f"Taken as known ahead: {listed(planned)}. A forecast sees "
            f"{'its value' if len(planned) == 1 else 'their values'} in the forecast rows."
        )
    return notes + timeline.notes(split)
