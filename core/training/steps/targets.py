"""Tells from a target's values what the task is, and turns predictions into its answers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.tasks import Answers
from gradloom.core.training.steps.answer_tables import Form

_MOST_LEVELS = 100
_SUM_TOLERANCE = 1e-3
_MOST_WIDENED = 1 << 19
"""Up to so many scores become float64, in which sure answers do not tie at a probability of 1."""


@dataclass(frozen=True)
class TargetCoding:
    """How a target's values stand for the task's answers. Arrays have one row an example."""

    kind: Literal["labels", "one-hot", "levels", "numbers"]
    """Class numbers; a place for each class; one of a few values at each place; or quantities."""
    form: Form
    """That of the prediction."""
    axis: int = -1
    """Of a one-hot target's classes."""
    levels: tuple[float, ...] = ()

    @property
    def has_classes(self) -> bool:
        return self.kind != "numbers"

    def actual(self, targets: Array) -> Array:
        """The right answers, as (rows, places)."""
        if self.kind == "one-hot":
            targets = targets.argmax(self.axis)
        elif self.kind == "levels":
            targets = self._nearest(targets)
        elif self.kind == "labels":
            targets = targets.astype(np.int64, copy=False)
        return targets.reshape(len(targets), -1)

    def answers(self, predictions: Array, targets: Array, is_brief: bool = False) -> Answers:
        """With `is_brief`, probabilities that take time to work out are left out."""
        actual = self.actual(targets)
        if self.form == "choices":
            return Answers(actual, predictions.reshape(actual.shape))
        if self.kind in ("labels", "one-hot"):
            if self.kind == "one-hot":
                predictions = np.moveaxis(predictions.reshape(targets.shape), self.axis, -1)
            scores = predictions.reshape(*actual.shape, -1)
            soft = None if is_brief else self._probabilities(scores)
            return Answers(actual, scores.argmax(-1), soft)
        values = predictions.reshape(actual.shape)
        if self.form == "logits":
            wide = values.astype(np.float64) if values.size <= _MOST_WIDENED else values
            values = 0.5 + 0.5 * np.tanh(wide / 2)
        if self.kind == "numbers":
            return Answers(actual, values)
        if len(self.levels) > 2:
            return Answers(actual, self._nearest(values))
        low, high = self.levels
        if self.form == "values" or (low > 0 and self.form != "logits"):
            values = (values - low) / (high - low)
        yes = values.clip(0, 1)
        return Answers(actual, (yes > 0.5).astype(np.int64), np.stack([1 - yes, yes], -1))

    def _nearest(self, values: Array) -> Array:
        levels = np.array(self.levels)
        return np.searchsorted((levels[1:] + levels[:-1]) / 2, values)

    def _probabilities(self, scores: Array) -> Array:
        if scores.size <= _MOST_WIDENED or scores.dtype.kind != "f":
            scores = scores.astype(np.float64)
        if self.form == "scores":
            are_raw = not _are_shares(scores, -1)
        else:
            are_raw = self.form == "logits" or scores.min() < 0 or scores.max() > 1
        if are_raw:
            scores = np.exp(scores - scores.max(-1, keepdims=True))
        scores = np.maximum(scores, np.finfo(scores.dtype).tiny)
        return np.asarray(scores / scores.sum(-1, keepdims=True))


def coding_of(targets: Array, form: Form, are_classes: bool) -> TargetCoding:
    """The coding of these training targets. `are_classes` is set if the data says that they are."""
    if form in ("scores", "choices"):
        return TargetCoding("labels", form)
    low, high = float(targets.min()), float(targets.max())
    is_two_valued = low < high and bool(((targets == low) | (targets == high)).all())
    is_signed = is_two_valued and (low, high) == (-1, 1)
    for axis in (-1, 1)[: targets.ndim - 1] if is_signed or 0 <= low < high <= 1 else ():
        shares = targets > 0 if is_signed else targets
        if targets.shape[axis] > 1 and _are_shares(shares, axis) and shares.max(axis).min() > 0.5:
            return TargetCoding("one-hot", form, axis)
    is_yes_or_no = is_signed or (low, high) == (0, 1)
    if is_two_valued and (is_yes_or_no or are_classes or form != "values"):
        return TargetCoding("levels", form, levels=(low, high))
    is_one_label = form != "values" and targets[0].size == 1
    if (are_classes or is_one_label) and (targets == np.round(targets)).all():
        levels = np.unique(targets)
        if 1 < len(levels) <= _MOST_LEVELS:
            form = "values" if form == "logits" and len(levels) > 2 else form
            return TargetCoding("levels", form, levels=tuple(levels.tolist()))
    # No sigmoid reaches such numbers, so the loss has one for another purpose, as log-cosh does.
    return TargetCoding("numbers", form if 0 <= low <= high <= 1 else "values")


def _are_shares(values: Array, axis: int) -> bool:
    return bool(values.min() >= 0 and np.abs(values.sum(axis) - 1).max() < _SUM_TOLERANCE)
