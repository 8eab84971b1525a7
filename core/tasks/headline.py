"""Picks the headline metric: the one that results lead with, and that runs are ranked by."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, suggestion
from gradloom.core.tasks.metric import BALANCED_ACCURACY, METRICS, Metric, metrics_of
from gradloom.core.tasks.task import Task

_RARE = 4
"""A class is rare if the commonest has more than so many times its rows."""


def known_metric(name: object) -> Metric:
    if not isinstance(name, str) or name not in METRICS:
        raise DataError(
            f"There is no metric {name!r:.80}.{suggestion(str(name), METRICS)} "
            f"The metrics are {', '.join(METRICS)}."
        )
    return METRICS[name]


def serving_metric(name: str, task: Task) -> Metric:
    """The metric of this name, which must serve the task."""
    if task not in (metric := known_metric(name)).tasks:
        raise DataError(
            f"The metric {name} cannot score {task.name}, which is this model's task. "
            f"Choose one of {', '.join(other.name for other in metrics_of(task))}."
        )
    return metric


def has_rare_class(classes: Array) -> bool:
    """Whether accuracy would hide a class. Tokens and pixels, many to a row, do not count."""
    if not classes.size or classes.size != len(classes):
        return False
    counts = np.unique(classes, return_counts=True)[1]
    return bool(counts.max() > _RARE * counts.min())


def headline_metric(task: Task, chosen: str | None, target: Array | None) -> Metric:
    """The chosen metric if it serves the task, or else the one that suits the task and its data.

    `target` has the right answers of all rows, so that the split does not sway the choice.
    """
    if chosen in METRICS and task in METRICS[chosen].tasks:
        return METRICS[chosen]
    if task.predicts_classes and target is not None and has_rare_class(target):
        # Average precision is blind to the decisions: it is the same at a recall of 20% and 72%.
        return BALANCED_ACCURACY
    return METRICS[task.metric]
