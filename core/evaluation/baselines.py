"""The answers that a model is held against: a constant, an earlier value, and a linear model's."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data import Dataset
from gradloom.core.document.document import Document
from gradloom.core.evaluation.linear import LinearModel, fit_linear, is_quick_to_fit
from gradloom.core.evaluation.units import features_in_own_units, in_own_units
from gradloom.core.tasks import Answers, Task

_LINEAR_MODELS: WeakKeyDictionary[Dataset, dict[object, LinearModel | None]] = WeakKeyDictionary()
"""By data set, and then by the task and the columns in use."""


class Truth:
    """The right answers for some rows of a data set, in the units that its owner knows."""

    def __init__(
        self, dataset: Dataset, task: Task, rows: Array, reference: Dataset, positive: int
    ) -> None:
        """The baselines learn from the training rows of `reference`."""
        self._dataset, self._task, self._rows = dataset, task, rows
        self._reference, self._positive = reference, positive
        self.actual = self.in_units(self._encoded(dataset, rows))

    def in_units(self, encoded: Array) -> Array:
        if self._task.predicts_classes:
            return encoded
        convert = in_own_units if self._task.has_target else features_in_own_units
        return convert(self._dataset, encoded)

    def beside(self, predicted: Array, probabilities: Array | None = None) -> Answers:
        is_reconstruction = not self._task.has_target
        return Answers(self.actual, predicted, probabilities, self._positive, is_reconstruction)

    @cached_property
    def guesses(self) -> dict[str, Answers]:
        """The answers that need no model, by what they are. The constant one comes first."""
        shape, source, training = self.actual.shape, self._reference, self._reference.split.training
        if not len(training):
            source, training = self._dataset, self._rows
        constant, shares = self._task.baseline(self._encoded(source), training)
        soft = None if shares is None else np.broadcast_to(shares, (*shape, shares.shape[-1]))
        predicted = np.broadcast_to(self.in_units(constant), shape)
        return {self._task.baseline_name: self.beside(predicted, soft)} | {
            name: self.beside(self.in_units(forecast[self._rows].reshape(shape)))
            for name, forecast in self._dataset.naive_forecasts.items()
        }

    def linear(
        self, document: Document, owner: Dataset, most_rows: int | None
    ) -> tuple[str, Answers] | None:
        """The linear model's name and answers, under the document's threshold.

        The model is fitted once, and kept for as long as `owner`, the whole reference, lives.
        A small sample of `most_rows` does not wait for a long fit.
        """
        if not self._task.has_target:
            return None
        fitted, kept = self._reference.preprocessing, _LINEAR_MODELS.setdefault(owner, {})
        columns = () if fitted is None else (*fitted.features, None, *fitted.targets)
        key = self._task.name, *(column and column.name for column in columns)
        if key not in kept:
            if most_rows is not None and not is_quick_to_fit(self._reference, most_rows):
                return None
            target = self._encoded(self._reference)
            classes = 0
            if self._task.predicts_classes:
                classes = max(int(target.max(initial=1)) + 1, len(self._reference.names.classes))
            kept[key] = fit_linear(self._reference, target, classes)
        if (model := kept[key]) is None:
            return None
        outputs = model.outputs(self._dataset, self._rows)
        if not np.isfinite(outputs).all():
            return None
        if model.classes:
            return model.name, self.beside(document.classify(outputs), outputs)
        return model.name, self.beside(self.in_units(outputs))

    def _encoded(self, dataset: Dataset, rows: Array | None = None) -> Array:
        """What is to be predicted, as (rows, places)."""
        wanted = dataset.features if dataset.target is None else dataset.target
        wanted = wanted if rows is None else wanted[rows]
        wanted = wanted.reshape(len(wanted), -1)
        if self._task.predicts_classes and wanted.dtype.kind == "f":
            return (wanted[:] > 0.5).astype(np.int64)
        return wanted
