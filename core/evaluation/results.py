"""The small records that evaluating a model hands to whoever shows them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text, finite_or_none
from gradloom.core.document.state import Progress
from gradloom.core.tasks import AUC, BALANCED_ACCURACY, F1, LOG_LOSS, METRICS, TASKS, TaskName
from gradloom.core.tasks.skill import Standing, standing
from gradloom.core.tasks.thresholds import ThresholdCurve
from gradloom.core.tasks.uncertainty import Comparison, Interval

Part = Literal["validation", "test", "training"]

PARTS: tuple[Part, ...] = get_args(Part)

_LINEAR_REMARKS = {
    "better": "The network beats a {rival} model: {}.",
    "worse": "A {rival} model beats the network: {}.",
    "within noise": "A {rival} model does as well, within noise: {}.",
}


@dataclass(frozen=True)
class Baseline:
    """The score, on the same rows as the model's, of answering without the network."""

    score: float
    answer: str
    """Such as "the mean", "the last value" or "ridge regression"."""


class Score(NamedTuple):
    value: float
    """NaN if the metric is undefined on these rows."""
    baseline: Baseline
    interval: Interval | None = None
    """At 95%."""
    reason: str = ""
    """Why the metric is undefined, as a sentence."""
    linear: Baseline | None = None
    against_baseline: Comparison | None = None
    against_linear: Comparison | None = None


class ClassScore(NamedTuple):
    precision: float
    """0 for a class that is never predicted, as in scikit-learn."""
    recall: float
    """NaN for a class with no rows."""
    rows: int
    precision_interval: Interval | None = None
    recall_interval: Interval | None = None
    predicted_rows: int = 0

    def to_dict(self) -> dict[str, object]:
        spans = {"precision": self.precision_interval, "recall": self.recall_interval}
        return {
            "precision": self.precision,
            "recall": finite_or_none(self.recall),
            "rows": self.rows,
            "predicted_rows": self.predicted_rows,
            "intervals": {name: _listed(span) for name, span in spans.items()},
        }


@dataclass(frozen=True, eq=False)
class Calibration:
    """Stated probabilities beside how often they came true, in bins of about equally many rows."""

    label: str
    """The positive class. Empty for more classes, where it is the predicted one's probability."""
    predicted: Array
    observed: Array
    rows: Array
    low: Array
    """With `high`, the 95% interval of `observed`."""
    high: Array


@dataclass(frozen=True, eq=False)
class Confusion:
    labels: tuple[str, ...]
    counts: Array
    """By actual class, then predicted class."""
    totals: Array
    """Of each actual class. They exceed the counts' sums only if classes are left out."""
    left_out: int = 0
    """The rarest classes, of too many to show."""
    rows: Mapping[tuple[int, int], Array] = field(default_factory=dict)
    """The data set's indices of the rows in each cell; only the first few if a row is in many."""

    def row_after(self, cell: tuple[int, int], current: int | None) -> int | None:
        """The cell's next row, or else its first. None if it is empty."""
        if (rows := self.rows.get(cell)) is None:
            return None
        later = rows[np.flatnonzero(rows == current).max(initial=-1) + 1 :]
        return int(later[0] if len(later) else rows[0])


@dataclass(frozen=True, eq=False)
class Scatter:
    name: str
    """Of the target, if there is just one and it has a name."""
    actual: Array
    predicted: Array
    rows: Array
    """For each point, its row's index in the data set."""

    @property
    def residuals(self) -> Array:
        """Positive where the prediction is too low."""
        residuals: Array = self.actual - self.predicted
        return residuals


@dataclass(frozen=True, eq=False)
class Forecast:
    """A series' forecasts and what came true, as (examples, steps ahead, targets)."""

    actual: Array
    predicted: Array
    times: Array
    """(examples, steps ahead): days since 1970, or else the row's number in its series."""
    has_dates: bool
    time_name: str
    targets: tuple[str, ...]
    series: Array
    """Each example's index into `labels`."""
    labels: tuple[str, ...]
    """Empty unless a column names the series."""
    rows: Array
    """Each example's index in the data set."""


@dataclass(frozen=True, eq=False)
class Case:
    """One row, and what the model made of it."""

    index: int
    """Into the data set's arrays."""
    row: str
    amount: float
    """The model's confidence in a class, or else the size of its error."""
    actual: str = ""
    predicted: str = ""
    original: Array | None = None
    """A uint8 image (channels, height, width), or a reconstructed row's numbers."""
    reconstruction: Array | None = None
    text: str | None = None
    """The start of what the row says, if the data has text columns."""


@dataclass(frozen=True)
class AxisRange:
    name: str
    low: float
    high: float

    @classmethod
    def around(cls, name: str, values: Array) -> "AxisRange":
        """The range of the values with a little room at both ends, so never empty."""
        low, high = float(values.min()), float(values.max())
        room = max(0.06 * (high - low), 1e-6 * abs(high)) if low < high else abs(high) / 10 or 1
        return cls(name, low - room, high + room)


@dataclass(frozen=True, eq=False)
class Surface:
    """The prediction all over the plane of two features."""

    x: AxisRange
    y: AxisRange
    predicted: Array
    """A class or a number for the centre of each cell, by y and then x, both rising."""
    confidence: Array | None
    """In each cell's class. None for numbers."""
    points: Array
    """Some rows, as (x, y)."""
    actual: Array
    is_wrong: Array
    """Whether each point is given the wrong class."""
    labels: tuple[str, ...]
    rows: Array | None = None
    """For each point, its row's index in the data set."""


class ScoredToken(NamedTuple):
    """A token of a text, with what a language model expected in its place."""

    text: str
    probability: float
    guess: str
    """The label of the token that it found likeliest."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    part: Part
    task: TaskName
    scores: Mapping[str, Score]
    """By every metric that serves the task."""
    gives_one_answer: bool
    rows: int
    part_rows: int
    """More than `rows` if those are a sample."""
    independent_cases: int
    """Fewer than `rows` if some are copies, or of one group."""
    mistakes: tuple[Case, ...] = ()
    """The worst, worst first."""
    confusion: Confusion | None = None
    scatter: Scatter | None = None
    reconstructions: tuple[Case, ...] = ()
    surface: Surface | None = None
    progress: Progress = field(default_factory=Progress)
    """How far the weights had been trained."""
    headline: str = ""
    """The metric to lead with, if not the task's own."""
    positive: str | None = None
    """Of two classes, the one that AUC, average precision and F1 are of."""
    threshold: float | None = None
    """The saved one, which the predicted classes obey."""
    classes: Mapping[str, ClassScore] = field(default_factory=dict)
    curves: tuple[ThresholdCurve, ...] = ()
    """The positive class's, or those of the commonest of many. None if the rows are of one."""
    calibration: Calibration | None = None
    forecast: Forecast | None = None
    tokens: int = 0
    """For running text, whose rows are windows, how many tokens were scored."""
    passage: tuple[ScoredToken, ...] = ()
    """The start of that text."""

    @property
    def metric(self) -> str:
        """The name of the headline metric, which `score` and `baseline` are of."""
        return self.headline or TASKS[self.task].metric

    @property
    def score(self) -> float:
        return self.scores[self.metric].value

    @property
    def baseline(self) -> Baseline:
        return self.scores[self.metric].baseline

    @property
    def linear_metric(self) -> str:
        """The metric by which the network is held against the linear model.

        Class weights or a threshold would lift either model's balanced accuracy and F1, and only
        the network has its own. AUC depends on neither.
        """
        is_tuned = self.threshold is not None or self.metric in (BALANCED_ACCURACY.name, F1.name)
        is_fair = METRICS[self.metric].needs_probabilities or not is_tuned
        auc = self.scores.get(AUC.name)
        return self.metric if is_fair or auc is None or auc.reason else AUC.name

    @property
    def against_linear(self) -> Comparison | None:
        return self.scores[self.linear_metric].against_linear

    @property
    def standing(self) -> Standing:
        """How the headline score stands beside its constant baseline."""
        metric, lead = METRICS[self.metric], self.scores[self.metric].against_baseline
        cases, is_one = self.independent_cases, self.gives_one_answer
        # Under a rare class, a model can rank the rows well and still call them all the same.
        is_one = is_one and not metric.needs_probabilities
        if not is_one and metric.standard_error is None and lead and lead.is_within_noise:
            return "no better"
        return standing(metric, self.score, self.baseline.score, cases, is_one)

    @property
    def linear_remark(self) -> str:
        """A sentence on whether the network earns its keep, if there is a linear model."""
        metric, score = METRICS[self.linear_metric], self.scores[self.linear_metric]
        if score.linear is None or score.against_linear is None:
            return ""
        own, other = (metric.text(x, amount_text) for x in (score.value, score.linear.score))
        figures = f"{metric.label} {own} for the network, against {other} for {score.linear.answer}"
        return _LINEAR_REMARKS[score.against_linear.outcome].format(
            figures, rival=TASKS[self.task].rival
        )

    def to_dict(self) -> dict[str, object]:
        """The figures as strict JSON holds them: what is undefined is None."""
        scores, lead = self.scores.items(), self.against_linear
        found: dict[str, object] = {"metric": self.metric, "rows": self.rows}
        found |= {name: finite_or_none(score.value) for name, score in scores}
        if self.tokens:
            found["tokens"], found["loss"] = self.tokens, found[LOG_LOSS.name]
        elif TASKS[self.task].predicts_classes:
            found["positive_class"], found["threshold"] = self.positive, self.threshold
            found["classes"] = {label: one.to_dict() for label, one in self.classes.items()}
        baselines = {
            "constant": {name: finite_or_none(score.baseline.score) for name, score in scores}
        }
        if linear := {name: finite_or_none(s.linear.score) for name, s in scores if s.linear}:
            baselines["linear"] = linear
        return found | {
            "intervals": {name: _listed(score.interval) for name, score in scores},
            "undefined": {name: score.reason for name, score in scores if score.reason},
            "baselines": baselines,
            "against_linear": None if lead is None else lead.outcome,
        }


def _listed(span: Interval | None) -> list[float] | None:
    return list(map(float, span)) if span and all(map(math.isfinite, span)) else None
