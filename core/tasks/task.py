"""A task is one record: what is predicted, its usual loss and metric, and its baseline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import as_lazy, blocks_of, lazy_rows


class Guess(NamedTuple):
    """An answer that needs no model. Its arrays broadcast to the rows that it is scored on."""

    predicted: Array
    probabilities: Array | None = None


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    has_target: bool
    """Without one, the features themselves are predicted."""
    predicts_classes: bool
    loss: str
    """The node type that a starter model trains with."""
    metric: str
    """The name of the metric that results lead with."""
    baseline: Callable[[Array, Array], Guess]
    """The best constant answer, given the true values as (rows, places) and the training rows."""
    baseline_name: str
    """It completes "Always answering ..."."""
    units: str = "in the target's units"
    """It completes "The error ..."."""
    predicts_next: bool = False
    """Whether the features are tokens, each of which has the one after it as its answer."""
    rival: str = "linear"
    """The kind of simple model that a network is held against."""
    validation: float = 0.2
    """The share that is held out, unless the user chooses one."""


TASKS: dict[str, Task] = {}


def register_task(task: Task) -> Task:
    if task.name in TASKS or not all((task.name, task.loss, task.metric, task.baseline_name)):
        raise TypeError(f"Task {task.name!r} must be declared once, with nothing left empty.")
    TASKS[task.name] = task
    return task


def _commonest_class(classes: Array, training: Array) -> Guess:
    count = int(classes.max()) + 1
    counts = np.array([np.bincount(place, minlength=count) for place in classes[training].T])
    return Guess(counts.argmax(1)[None], counts[None] / len(training))


def _mean_target(targets: Array, training: Array) -> Guess:
    if as_lazy(targets) is not None:
        return _mean_features(targets, training)
    return Guess(targets[training].mean(0, np.float64, keepdims=True))


def _mean_features(features: Array, training: Array) -> Guess:
    blocks = blocks_of(lazy_rows(features, training))  # a copy may be huge
    total = sum((block.sum(0, np.float64) for block in blocks), np.zeros(features.shape[1:]))
    return Guess(total[None] / len(training))


CLASSIFICATION = register_task(
    Task(
        name="classification",
        has_target=True,
        predicts_classes=True,
        loss="CrossEntropy",
        metric="accuracy",
        baseline=_commonest_class,
        baseline_name="the commonest class",
    )
)
REGRESSION = register_task(
    Task(
        name="regression",
        has_target=True,
        predicts_classes=False,
        loss="MeanSquaredError",
        metric="rmse",
        baseline=_mean_target,
        baseline_name="the mean",
    )
)
RECONSTRUCTION = register_task(
    Task(
        name="reconstruction",
        has_target=False,
        predicts_classes=False,
        loss="MeanSquaredError",
        metric="rmse",
        baseline=_mean_features,
        baseline_name="the mean",
        units="of the redrawn features",
    )
)
LANGUAGE = register_task(
    Task(
        name="language",
        has_target=False,
        predicts_classes=True,
        predicts_next=True,
        loss="CrossEntropy",
        metric="perplexity",
        baseline=_commonest_class,
        baseline_name="by token frequency",
        rival="bigram",
        validation=0.1,
    )
)

if TYPE_CHECKING:
    TaskName = str
else:  # the file format and the command line take their choices from it
    TaskName = Literal[tuple(TASKS)]
