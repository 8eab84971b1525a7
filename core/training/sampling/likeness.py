"""Measures how like the real rows a set of samples is, which a GAN's losses do not tell."""

from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array

_NEIGHBOURS = 0.04
"""A real row's neighbourhood holds this share of the others."""
_LEAST_REACH = 0.1
"""And reaches at least this share of the usual distance, since rows may be equal."""
_LEAST_SCALE = 0.5
"""A column counts as varying at least this share as much as the average one."""


class Likeness(NamedTuple):
    distance: float
    """The energy distance to the real rows: 0 if they are alike, and 1 for always the mean row."""
    coverage: float
    """The share of real rows that have a sample among their nearest neighbours."""
    precision: float
    """The share of samples that are among some real row's nearest neighbours."""
    spread: float
    """The mean distance between two samples, over that between two real rows."""


def likeness(samples: Array, real: Array) -> Likeness:
    """Both have a row for each of at least two examples."""
    real, samples = (np.asarray(a, np.float64).reshape(len(a), -1) for a in (real, samples))
    deviations, centre = real.std(0), real.mean(0)
    scales = np.maximum(deviations, _LEAST_SCALE * deviations.mean() or 1)
    real, samples = (real - centre) / scales, (samples - centre) / scales
    among_real, across = _distances(real, real), _distances(real, samples)
    usual, spread = _mean_apart(among_real) or 1, _mean_apart(_distances(samples, samples))
    of_the_mean = max(2 * np.linalg.norm(real, axis=1).mean() - usual, 0.1 * usual)
    nearest = max(round(_NEIGHBOURS * len(real)), 1)
    reach = np.maximum(np.partition(among_real, nearest, 1)[:, nearest], _LEAST_REACH * usual)
    is_near = across <= reach[:, None]
    return Likeness(
        float(max(2 * across.mean() - usual - spread, 0) / of_the_mean),
        float(is_near.any(1).mean()),
        float(is_near.any(0).mean()),
        spread / usual,
    )


def _distances(first: Array, second: Array) -> Array:
    squares = (first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def _mean_apart(distances: Array) -> float:
    return float(distances.sum() / (distances.size - len(distances)))
