"""How far the columns of a series move, by which the starter scales what it sees."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.windows import as_windows
from gradloom.core.data.series.timeline import Timeline

# A level wanders if the means of its quarters differ by this share of its deviation; or by the
# smaller share, if it also moves in small steps.
_UNEVEN, _SOMEWHAT_UNEVEN, _SMALL_STEP = 0.5, 0.15, 0.7
_SEGMENTS = 4


def wandering_steps(features: Array, timeline: Timeline, training: Array) -> tuple[float, ...]:
    """For each feature, the root mean square of its steps if its level wanders, and else 0."""
    rows = _last_rows(features, timeline.places[training])
    if len(rows) < 2 * _SEGMENTS or timeline.has_several:
        return (0.0,) * int(rows.shape[1])
    steps, deviations = np.sqrt(np.mean(np.diff(rows, axis=0) ** 2, axis=0)), rows.std(axis=0)
    levels = np.std([part.mean(axis=0) for part in np.array_split(rows, _SEGMENTS)], axis=0)
    wanders = (
        levels > np.where(steps < _SMALL_STEP * deviations, _SOMEWHAT_UNEVEN, _UNEVEN) * deviations
    )
    return tuple(map(float, np.where(wanders, steps, 0)))


def series_spreads(
    features: Array, timeline: Timeline, training: Array
) -> dict[str, tuple[float, ...]]:
    """By series, how far each feature usually lies from its value at the end of a window."""
    if not timeline.has_several:
        return {}
    places, spreads = np.sort(timeline.places[training]), {}
    series = timeline.ordering.series
    lags = np.random.default_rng(0).integers(1, timeline.window + 1, len(places))
    changes = _last_rows(features, places + 1) - _last_rows(features, places + 1 - lags)
    starts = np.flatnonzero(np.diff(series[places], prepend=-1))
    for start, own in zip(starts, np.split(changes, starts[1:]), strict=False):
        label = timeline.ordering.labels[series[places[start]]]
        spreads[label] = tuple(np.sqrt(np.mean(own**2, axis=0)).tolist())
    return spreads


def _last_rows(features: Array, origins: Array) -> Array:
    windows = as_windows(features)
    assert windows is not None
    return np.asarray(windows.rows[origins - 1], np.float64)
