"""Forecasts that need no model: the last value of a series, and that of a season ago."""

from collections import Counter

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.series.timeline import Timeline

_LONGEST_SEASON = 1000
_SEASON_ROWS = 20_000
_SEASON_SLACK = 1.15
"""A multiple of a season fits about as well, so the shortest within this factor is taken."""
_SERIES_ASKED = 5


def naive_forecasts(
    targets: Array, is_known: Array, timeline: Timeline, training: Array
) -> dict[str, Array]:
    """For each example, the last known target, and that of a season ago if there is a season.

    `targets` and `is_known` go by place. Like the model, neither forecast sees another series, or
    any row from the example's first target on.
    """
    ordering, sources = timeline.ordering, np.arange(len(targets))
    for span in ordering.spans:
        first = span.start + int(is_known[span].argmax())
        sources[span] = np.maximum.accumulate(np.where(is_known[span], sources[span], first))
    filled, lags = targets[sources], {"the last value": 1}
    if season := _usual_season(filled, timeline, training):
        lags[f"the value {season:,} rows earlier"] = season
    origins, steps = timeline.places[:, None], np.arange(timeline.horizon)
    forecasts = {}
    for name, lag in lags.items():
        places = np.maximum(origins - lag + steps % lag, ordering.firsts[origins])
        forecasts[name] = filled[places[:, 0] if timeline.horizon == 1 else places]
    return forecasts


def _usual_season(targets: Array, timeline: Timeline, training: Array) -> int | None:
    """The commonest season of the series that have the most training rows."""
    seen = timeline.seen(training)
    runs = np.split(seen, np.flatnonzero(np.diff(timeline.ordering.series[seen])) + 1)
    longest = sorted(filter(len, runs), key=len, reverse=True)[:_SERIES_ASKED]
    found = Counter(filter(None, (_season(targets[run[-_SEASON_ROWS:]]) for run in longest)))
    return max(found, key=lambda season: (found[season], -season), default=None)


def _season(targets: Array) -> int | None:
    """The lag at which repeating an earlier value works best, if it beats those beside it."""

    def error(lag: int) -> float:
        later, earlier = targets[lag:], targets[:-lag]
        return float(
            np.mean(later != earlier if targets.dtype.kind == "i" else (later - earlier) ** 2)
        )

    errors = np.array([error(lag) for lag in range(1, min(len(targets) // 2, _LONGEST_SEASON) + 2)])
    dips = np.flatnonzero((errors[1:-1] < errors[:-2]) & (errors[1:-1] <= errors[2:])) + 1
    if not len(dips):
        return None
    return int(dips[errors[dips] <= _SEASON_SLACK * errors[dips].min()][0]) + 1
