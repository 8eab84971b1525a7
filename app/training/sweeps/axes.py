"""The axes of a trial plot: a hyperparameter across, and the score up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gradloom.app.session.sweeps.trials import trial_of
from gradloom.app.system.text import metric_name
from gradloom.app.widgets.plots.line_plot import GOLDEN_RATIO, power_ticks
from gradloom.app.widgets.plots.plane import ticks
from gradloom.core.document import search_space
from gradloom.core.document.runs import RunRecord
from gradloom.core.document.search_space import CategoricalDistribution, Distribution, value_text
from gradloom.core.evaluation.results import AxisRange
from gradloom.core.tasks import metric_named

# Values that lie this many times apart would be squashed together on a linear axis.
_WIDE_RATIO = 30
_MOST_GUESSED_CATEGORIES = 5
_SPREAD = 0.36
_PERCENTS = (0, 50, 80, 90, 95, 98, 99, 100)

Scale = Literal["linear", "whole", "log", "percent", "stretched percent"]


@dataclass(frozen=True)
class Axis:
    span: AxisRange
    places: list[float]
    """One for each trial, in the span's units. NaN where it has no value."""
    scale: Scale = "linear"
    categories: Sequence[str] = ()
    failed_row: tuple[float, float] | None = None
    """The part of the span that stands for no score."""

    def ticks(self, pixels: float) -> dict[float, str]:
        if self.categories:
            return dict(enumerate(self.categories))
        low, high = self.span.low, self.span.high
        if self.scale == "log":
            ((_, powers),) = power_ticks(low, high)
            return {power: f"{10 ** min(power, 308):.3g}" for power in powers}
        if self.scale == "stretched percent":
            labels = {_stretched(percent / 100): f"{percent}%" for percent in _PERCENTS}
            return {at: text for at, text in labels.items() if low <= at <= high}
        found = ticks(self.span, pixels)
        if self.scale == "percent":
            return {at: f"{at * 100:.5g}%" for at in found if 0 <= at <= 1 + 1e-9}
        return {at: text for at, text in found.items() if self.scale != "whole" or at == round(at)}


def setting_axis(trials: Sequence[RunRecord], name: str, distribution: Distribution | None) -> Axis:
    """A hyperparameter's axis. `distribution` is its present one, perhaps not these trials'."""
    values = [trial_of(run).values.get(name) for run in trials]
    given = [value for value in values if value is not None]
    if distribution is None or not all(_allows(distribution, value) for value in given):
        distribution = _guessed(given)
    if isinstance(distribution, search_space.RangeDistribution):
        ends = _placed([distribution.low, distribution.high], distribution.log)
        places = _placed(values, distribution.log)
        span = _span(name, [*ends, *places])
        plain: Scale = "whole" if isinstance(distribution.low, int) else "linear"
        return Axis(span, places, "log" if distribution.log else plain)
    texts = [value_text(value) for value in values]
    categories = [*dict.fromkeys([*map(value_text, distribution.values), *texts])]
    # Trials with one value stand side by side, or equal scores would hide each other.
    shifts = [(trial_of(run).number * GOLDEN_RATIO % 1 - 0.5) * _SPREAD for run in trials]
    places = [categories.index(text) + shift for text, shift in zip(texts, shifts, strict=True)]
    return Axis(AxisRange(name, -0.5, len(categories) - 0.5), places, categories=categories)


def score_axis(trials: Sequence[RunRecord]) -> Axis:
    """The score's axis. Failed trials get a row of their own, beyond the worst score."""
    records = [trial_of(run) for run in trials]
    scores = [trial.score for trial in records if trial.score is not None]
    metric, low, high = records[0].metric, min(scores, default=0), max(scores, default=0)
    scale: Scale = "log" if 0 < low < high / _WIDE_RATIO else "linear"
    places = _placed([trial.score for trial in records], scale == "log")
    if metric_named(metric).is_percentage:
        is_wide = low >= 0 and high <= 1 and _stretched(high) - _stretched(low) > 1
        scale = "stretched percent" if is_wide else "percent"
        places = _placed([trial.score for trial in records], is_log=False)
        places = list(map(_stretched, places)) if is_wide else places
    scored = _span(metric_name(metric), places)
    if all(trial.state != "failed" for trial in records):
        return Axis(scored, places, scale)
    room = 0.08 * (scored.high - scored.low)
    failed = scored.low - room if records[0].higher_is_better else scored.high + room
    places = [failed if t.state == "failed" else p for t, p in zip(records, places, strict=True)]
    span = AxisRange(scored.name, min(scored.low, failed - room), max(scored.high, failed + room))
    return Axis(span, places, scale, failed_row=(failed - room, failed + room))


def _stretched(accuracy: float) -> float:
    """The logarithm of the error, so that 98% and 99% lie apart even beside a trial with 10%."""
    return -math.log10(1.005 - accuracy)


def _allows(distribution: Distribution, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.values
    return _is_number(value) and distribution.low <= value <= distribution.high


def _guessed(values: Sequence[Any]) -> Distribution:
    """The distribution that some values seem to come from.

    Numbers were drawn from a range if they are many, or have more digits than anyone types.
    """
    if not all(map(_is_number, values)):
        return CategoricalDistribution(())
    numbers = sorted(set(values))
    if len(numbers) <= _MOST_GUESSED_CATEGORIES and all(n == float(f"{n:g}") for n in numbers):
        return CategoricalDistribution(tuple(numbers))
    low, high = numbers[0], numbers[-1]
    return search_space.RangeDistribution(low, high, log=0 < low < high / _WIDE_RATIO)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _placed(values: Sequence[Any], is_log: bool) -> list[float]:
    numbers = [value if _is_number(value) else math.nan for value in values]
    return [(math.log10(n) if n > 0 else math.nan) if is_log else float(n) for n in numbers]


def _span(name: str, places: Sequence[float]) -> AxisRange:
    known = [place for place in places if abs(place) < 1e300]
    return AxisRange.around(name, np.array(known or [0.0, 1.0]))
