"""Settles, before any training, which metric a run or a sweep leads with."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data import Dataset
from gradloom.core.data.splits.sampling import Split
from gradloom.core.graph.model import GraphModel
from gradloom.core.tasks import ACCURACY, CLASSIFICATION, METRICS, REGRESSION, TASKS, Task
from gradloom.core.tasks.headline import headline_metric, serving_metric
from gradloom.core.training.steps.answer_tables import Comparison, Form
from gradloom.core.training.steps.targets import TargetCoding, coding_of

_MOST_ELEMENTS = 1 << 22
"""A target with more, and several to a row, is taken for pixels or tokens."""
_NO_TARGET = (
    "The metric {} needs a prediction and a target, and this graph's loss shows no such pair. "
    "Wire the prediction to an Output and feed the target through an Input, or choose no metric."
)
_NO_SPREAD = (
    "The metric {} is undefined, since all {} rows have the same target. "
    "Hold out more rows, or choose another metric."
)


def has_class_target(dataset: Dataset | None) -> bool:
    return dataset is not None and dataset.target is not None and dataset.target.dtype.kind == "i"


def has_plain_log_loss(graph: GraphModel) -> bool:
    """Whether the graph's whole loss is the log loss of its answers."""
    if [loss.type for loss in graph.losses()] != ["CrossEntropy"]:
        return False
    given = graph.losses()[0].settings
    return given["weight"] == 1 and not given["label_smoothing"] and given["class_weights"] is None


class HeadlineChoice:
    """The metrics that fit a graph on its data.

    `own` is the one that its loss reports with each step: accuracy, RMSE or None.
    """

    def __init__(
        self,
        graph: GraphModel,
        compared: Comparison | None,
        own: str | None,
        arrays: Mapping[int, Array],
        dataset: Dataset | None,
    ) -> None:
        self._own, self._dataset = own, dataset
        self._is_by_hand = compared is not None and compared.is_inferred
        self._is_direct = compared is not None and compared.target in arrays
        sources = graph.ancestors([compared.target] if compared else []).intersection(arrays)
        self._target = arrays[sources.pop()] if len(sources) == 1 else None

    @cached_property
    def for_rare_classes(self) -> str | None:
        """The metric to lead with in the place of accuracy, if the target has a rare class."""
        if self._classes is None:
            return None
        suited = headline_metric(CLASSIFICATION, None, self._classes)
        return None if suited is ACCURACY else suited.name

    def headline(self, chosen: str | None, split: Split) -> str | None:
        """The chosen metric, which must fit, or else the one that suits the task."""
        part = "validation" if len(split.validation) else "training"
        rows = getattr(split, part)
        if chosen is None:
            fitted = self._dataset.preprocessing if self._dataset else None
            if self._own == ACCURACY.name and fitted and TASKS[fitted.task].predicts_next:
                return TASKS[fitted.task].metric
            suited = self.for_rare_classes if self._own == ACCURACY.name else None
            return suited if suited and self._varies(rows) else self._own
        if self._own is None:
            raise DataError(_NO_TARGET.format(chosen))
        if chosen != self._own:
            tasks = self._tasks()
            serving_metric(chosen, next((t for t in tasks if t in METRICS[chosen].tasks), tasks[0]))
            if METRICS[chosen].higher_is_better and not self._varies(rows):
                raise DataError(_NO_SPREAD.format(chosen, part))
        return chosen

    def _tasks(self) -> list[Task]:
        """What the model can be scored on. A squared error may stand for classes as well."""
        dataset = self._dataset
        if dataset is not None and dataset.preprocessing is not None:
            return [TASKS[dataset.preprocessing.task]]
        coding = self._coding
        if self._own == ACCURACY.name:
            is_redrawn = dataset is not None and dataset.target is None
            if is_redrawn or (self._is_direct and coding is not None and not coding.has_classes):
                return [REGRESSION]  # such as shares, under a binary cross-entropy
            is_either = self._is_by_hand and coding is not None and coding.kind == "levels"
            return [CLASSIFICATION, REGRESSION] if is_either else [CLASSIFICATION]
        has_classes = coding is not None and coding.has_classes
        return [CLASSIFICATION, REGRESSION] if has_classes else [REGRESSION]

    def _varies(self, rows: Array) -> bool:
        target = self._target
        if target is None or target.size > _MOST_ELEMENTS:
            return True
        return bool((target[rows] != target[rows[0]]).any())

    @cached_property
    def _coding(self) -> TargetCoding | None:
        if (target := self._target) is None or not target.size:
            return None
        if target[0].size > 1 and target.size > _MOST_ELEMENTS:
            return None
        target = target[:]
        if self._own == ACCURACY.name and target.dtype.kind in "iu":
            is_one_hot = target[0].size > 1 and coding_of(target, "values", True).kind == "one-hot"
            return TargetCoding("one-hot" if is_one_hot else "labels", "scores")
        form: Form = "probabilities" if self._own == ACCURACY.name else "values"
        with np.errstate(all="ignore"):
            return coding_of(target, form, has_class_target(self._dataset))

    @cached_property
    def _classes(self) -> Array | None:
        coding, target = self._coding, self._target
        if coding is None or target is None or not coding.has_classes:
            return None
        return coding.actual(target[:])
