"""Switches off the parts of dates that say nothing of the target, where rows are few.

A date brings up to 47 inputs. On a few hundred rows, a network learns them by heart if they are
noise, which can triple its error.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders import DateEncoder, Encoder
from gradloom.core.data.encoders.calendar import PartName
from gradloom.core.data.table import Column, name_key
from gradloom.core.document.sources import FileData

_ENOUGH_ROWS = 20_000
_MOST_CONTROLS = 100
_MOST_OUTCOMES = 10
_MOST_PARTNERS = 20
_LEAST_DEVIATIONS = 2.33  # noise passes once in a hundred times
_FINER: dict[PartName, PartName] = {"time of day": "hour", "season": "month"}
_WEEKEND = slice(5, 7)


def without_refused_parts(encoders: Sequence[Encoder], source: FileData) -> tuple[Encoder, ...]:
    """The encoders, with the trend alone for each date whose parts the source does not want."""
    whole = {name_key(use.name) for use in source.columns if not use.has_parts}
    return tuple(
        replace(e, parts=(), unused=())
        if isinstance(e, DateEncoder) and name_key(e.name) in whole
        else e
        for e in encoders
    )


def with_telling_parts(
    encoders: Sequence[Encoder], features: Sequence[Column], targets: Sequence[Column], rows: Array
) -> tuple[Encoder, ...]:
    """The features' encoders, with the parts that fail an F-test on these training rows at 0."""
    has_parts = any(isinstance(encoder, DateEncoder) and encoder.parts for encoder in encoders)
    if not (has_parts and targets) or len(rows) >= _ENOUGH_ROWS:
        return tuple(encoders)
    pairs = [(e, column.take(rows)) for e, column in zip(encoders, features, strict=True)]
    outcomes = np.hstack([_outcomes(target.take(rows)) for target in targets])[:, :_MOST_OUTCOMES]
    # What the other columns explain would hide a slight effect.
    controls, room = [np.ones((len(rows), 1))], min(_MOST_CONTROLS, len(rows) // 4)
    for encoder, column in pairs:
        if not isinstance(encoder, DateEncoder) and 2 * encoder.width <= room:
            encoded = encoder.encode(column).reshape(len(rows), -1)
            controls.append(encoded if encoder.classes else np.hstack([encoded, encoded**2]))
            room -= controls[-1].shape[1]
    return tuple(
        _pruned(e, e.encode(column), controls, outcomes) if isinstance(e, DateEncoder) else e
        for e, column in pairs
    )


def _outcomes(target: Column) -> Array:
    """The target as columns of one scale: its commonest classes, or its numbers."""
    if target.has_labels:
        commonest = np.argsort(-np.bincount(target.values))[:_MOST_OUTCOMES]
        values = target.values[:, None] == commonest[: max(len(commonest) - 1, 1)]
    else:
        values = target.values.reshape(len(target.values), -1)
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    return np.asarray((values - values.mean(0)) / np.where(values.std(0) > 0, values.std(0), 1))


def _pruned(
    encoder: DateEncoder, encoded: Array, controls: list[Array], outcomes: Array
) -> DateEncoder:
    blocks = {part: encoded[:, places] for part, places in encoder.places.items()}

    known, kept = [*controls, encoded[:, :1]], set[PartName]()

    def tells(block: Array, *without: PartName | None) -> bool:
        others = (other for part, other in blocks.items() if part not in without)
        return _explains_more(np.hstack([*known, *others]), block, outcomes)

    for parts, products in _interactions(blocks, np.hstack(controls)[:, 1 : 1 + _MOST_PARTNERS]):
        if tells(products):
            kept.update(parts)
            known.append(products)
    kept |= {part for part, block in blocks.items() if tells(block, part, _FINER.get(part))}
    kept |= {wave for wave, finer in _FINER.items() if finer in kept}
    idle = (
        place for part, places in encoder.places.items() if part not in kept for place in places
    )
    return replace(encoder, unused=tuple(sorted({*encoder.unused, *idle})))


def _interactions(
    blocks: Mapping[PartName, Array], partners: Array
) -> Iterator[tuple[tuple[PartName, ...], Array]]:
    """A part may only change what another column does, as weekends move the rush hours."""
    if "weekday" in blocks:
        is_weekend = blocks["weekday"][:, _WEEKEND].sum(axis=1, keepdims=True)
        yield ("weekday",), partners * is_weekend
        if "hour" in blocks:
            yield ("weekday", "hour"), blocks["hour"] * is_weekend
    for wave in filter(blocks.__contains__, _FINER):
        yield (wave,), np.hstack([partners * column[:, None] for column in blocks[wave].T])


def _explains_more(known: Array, added: Array, outcomes: Array) -> bool:
    """An F-test of two nested linear models, by Paulson's normal approximation."""

    def fit(design: Array) -> tuple[float, int]:
        weights, _, rank, _ = np.linalg.lstsq(design.T @ design, design.T @ outcomes, rcond=1e-11)
        return float(np.square(outcomes - design @ weights).sum()), int(rank)

    (before, low), (after, high) = fit(known), fit(np.hstack([known, added]))
    gained, left = (outcomes.shape[1] * count for count in (high - low, len(outcomes) - high))
    if min(gained, left) <= 0:
        return False
    noise = max(after / left, 1e-9)
    root = (max(before - after, 0) / gained / noise) ** (1 / 3)
    a, b = 2 / (9 * gained), 2 / (9 * left)
    return bool(((1 - b) * root - (1 - a)) / math.sqrt(a + b * root**2) > _LEAST_DEVIATIONS)
