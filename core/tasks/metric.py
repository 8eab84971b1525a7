"""A metric is one record: its formula, the tasks that it serves, its direction and its format.

Every evaluation computes all metrics of its task, for the model and for the baseline.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gradloom.core.tasks import formulas
from gradloom.core.tasks.answers import Answers, Estimate
from gradloom.core.tasks.task import (
    CLASSIFICATION,
    LANGUAGE,
    RECONSTRUCTION,
    REGRESSION,
    TASKS,
    Task,
)

_LEAST_SHARE = 0.001


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    """Its key in files and in JSON."""
    label: str
    """As it stands within a sentence."""
    help: str
    """`{units}` stands for those of the task."""
    tasks: tuple[Task, ...]
    formula: Callable[[Answers], Estimate]
    """It gets all rows at once, so it need not be a mean over them."""
    higher_is_better: bool
    """A perfect score is then 1, and otherwise 0."""
    is_share: bool = False
    """Whether it lies between 0 and 1."""
    is_percentage: bool = False
    is_of_positive_class: bool = False
    """Whether, of two classes, it is the positive one that is scored."""
    needs_probabilities: bool = False
    """Whether it scores the classes' probabilities, so that no threshold changes it."""
    plot_title: str = ""
    """If it is not the label."""
    from_mean: Callable[[float], float] | None = None
    """The score, given a mean over rows. Only then can a loss report it while training."""
    standard_error: Callable[[float, int], float] | None = None
    """Of a score on so many rows, if a formula gives it."""

    @property
    def title(self) -> str:
        return self.label[:1].upper() + self.label[1:]

    @property
    def scores_classes(self) -> bool:
        return any(task.predicts_classes for task in self.tasks)

    def compute(self, answers: Answers) -> float:
        """The score, or NaN if it is undefined on these rows."""
        return self.formula(answers).value

    def error(self, score: float) -> float:
        """How far a score is from perfect."""
        return 1 - score if self.higher_is_better else score

    def rank(self, score: float) -> float:
        """A sort key that puts the best score first."""
        return -score if self.higher_is_better else score

    def text(self, score: float, as_number: Callable[[float], str]) -> str:
        if self.tasks and math.isnan(score) and self.from_mean is None:
            return "undefined"
        return share_text(score) if self.is_percentage else as_number(score)


def share_text(share: float) -> str:
    """A percentage that reads 100.0% only if nothing is missing, and 0.0% only if all is."""
    shown = min(max(share, _LEAST_SHARE), 1 - _LEAST_SHARE) if 0 < share < 1 else share
    return f"{shown:.1%}"


METRICS: dict[str, Metric] = {}


def register_metric(metric: Metric) -> Metric:
    if metric.name in METRICS or not all((metric.name, metric.label, metric.help, metric.tasks)):
        raise TypeError(f"Metric {metric.name!r} must be declared once, with nothing left empty.")
    are_known = all(task in TASKS.values() for task in metric.tasks)
    if not are_known or len({task.predicts_classes for task in metric.tasks}) > 1:
        raise TypeError(f"Metric {metric.name!r} must serve tasks of classes, or of numbers.")
    METRICS[metric.name] = metric
    return metric


def metric_named(name: str | None) -> Metric:
    """The loss, or a name that only a file knows, gives a plain number of which less is better."""
    name = name or "loss"
    return METRICS.get(name) or Metric(
        name=name,
        label=name,
        help="",
        tasks=(),
        formula=lambda _: Estimate.undefined("It has no formula."),
        higher_is_better=False,
    )


def metrics_of(task: Task) -> list[Metric]:
    return [metric for metric in METRICS.values() if task in metric.tasks]


ACCURACY = register_metric(
    Metric(
        name="accuracy",
        label="accuracy",
        help="The share of answers that are right.",
        tasks=(CLASSIFICATION, LANGUAGE),
        formula=formulas.accuracy,
        higher_is_better=True,
        is_share=True,
        is_percentage=True,
        from_mean=lambda hits: hits,
        standard_error=lambda share, rows: math.sqrt(share * (1 - share) / rows),
    )
)
BALANCED_ACCURACY = register_metric(
    Metric(
        name="balanced_accuracy",
        label="balanced accuracy",
        help="The share of each class that is found, averaged, so that a rare one counts in full.",
        tasks=(CLASSIFICATION,),
        formula=formulas.balanced_accuracy,
        higher_is_better=True,
        is_share=True,
        is_percentage=True,
    )
)
AUC = register_metric(
    Metric(
        name="auc",
        label="AUC",
        help="The area under the ROC curve: how often a positive row is ranked above a negative "
        "one. Guessing gives 0.5.",
        tasks=(CLASSIFICATION,),
        formula=formulas.auc,
        needs_probabilities=True,
        higher_is_better=True,
        is_share=True,
        is_of_positive_class=True,
    )
)
AVERAGE_PRECISION = register_metric(
    Metric(
        name="average_precision",
        label="average precision",
        help="The area under the precision-recall curve. Guessing gives the share of positives.",
        tasks=(CLASSIFICATION,),
        formula=formulas.average_precision,
        needs_probabilities=True,
        higher_is_better=True,
        is_share=True,
        is_of_positive_class=True,
    )
)
F1 = register_metric(
    Metric(
        name="f1",
        label="F1",
        help="The harmonic mean of precision and recall, which is high only if both are.",
        tasks=(CLASSIFICATION,),
        formula=formulas.f1,
        higher_is_better=True,
        is_share=True,
        is_of_positive_class=True,
    )
)
LOG_LOSS = register_metric(
    Metric(
        name="log_loss",
        label="log loss",
        help="Minus the logarithm of the probability given to the right class. Lower is better.",
        tasks=(CLASSIFICATION, LANGUAGE),
        formula=formulas.log_loss,
        needs_probabilities=True,
        higher_is_better=False,
    )
)
PERPLEXITY = register_metric(
    Metric(
        name="perplexity",
        label="perplexity",
        help="e to the power of the loss: the model is as unsure as if it chose evenly among so "
        "many tokens. Lower is better, and 1 is perfect.",
        tasks=(LANGUAGE,),
        formula=formulas.perplexity,
        needs_probabilities=True,
        higher_is_better=False,
    )
)
RMSE = register_metric(
    Metric(
        name="rmse",
        label="RMSE",
        help="The root mean squared error {units}. Lower is better.",
        tasks=(REGRESSION, RECONSTRUCTION),
        formula=formulas.rmse,
        higher_is_better=False,
        plot_title="Error (RMSE)",
        from_mean=lambda squared_error: math.sqrt(abs(squared_error)),
        standard_error=lambda error, rows: error / math.sqrt(2 * rows),  # for normal errors
    )
)
MAE = register_metric(
    Metric(
        name="mae",
        label="MAE",
        help="The mean absolute error {units}. Lower is better.",
        tasks=(REGRESSION, RECONSTRUCTION),
        formula=formulas.mae,
        higher_is_better=False,
        plot_title="Error (MAE)",
    )
)
R2 = register_metric(
    Metric(
        name="r2",
        label="R²",
        help="The share of the variance that is explained: 1 is perfect, and the mean gives 0.",
        tasks=(REGRESSION, RECONSTRUCTION),
        formula=formulas.r2,
        higher_is_better=True,
    )
)

if TYPE_CHECKING:
    ScoreName = str
else:  # what a file may say that a trial was scored by
    ScoreName = Literal[(*METRICS, "loss")]
