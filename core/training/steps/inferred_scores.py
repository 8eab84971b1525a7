"""Gives a hand-built loss the accuracy or RMSE that a built-in one reports with each step."""

from collections.abc import Mapping

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.reductions import ArgExtreme
from gradloom.core.ir.program import Value
from gradloom.core.training.steps.answer_tables import Form, comparison
from gradloom.core.training.steps.targets import TargetCoding, coding_of

_MOST_ELEMENTS = 1 << 18
"""Of the targets that a coding is told from."""

Codings = tuple[tuple[Form, TargetCoding], ...]
"""What a target's values mean beside each form of prediction, which only lowering tells."""


def target_codings(graph: GraphModel, arrays: Mapping[int, Array], are_classes: bool) -> Codings:
    """The codings of the Input that the loss takes as its target, if there is one."""
    compared = comparison(graph, arrays)
    if compared is None or compared.target not in arrays:
        return ()
    targets = arrays[compared.target]
    targets = targets if targets.ndim else targets[None]
    are_classes &= targets.dtype.kind == "i"
    targets = targets[:: targets.size // _MOST_ELEMENTS + 1].astype(np.float64)
    targets = targets[np.isfinite(targets).all(tuple(range(1, targets.ndim)))]
    if not targets.size or (targets == targets[0]).all():
        return ()
    forms: list[Form] = ["values", "logits"]
    if targets.min() >= 0 and (targets == np.round(targets)).all():
        forms.append("scores")
    return tuple((form, coding_of(targets, form, are_classes)) for form in forms)


def mean_score(
    b: Builder, prediction: Value, target: Value, coding: TargetCoding, units: Array | None
) -> Value:
    """A batch's share of right classes, or its mean squared error in the target's units."""
    if coding.kind == "labels":
        chosen = b.emit(ArgExtreme("max", prediction.rank - 1), prediction)
        return _share_equal(b, b.reshape(chosen, target.shape), b.cast(target, "int64"))
    dtype = "float64" if "float64" in (prediction.dtype, target.dtype) else "float32"
    prediction, target = b.cast(b.reshape(prediction, target.shape), dtype), b.cast(target, dtype)
    if coding.kind == "one-hot":
        highest = ArgExtreme("max", coding.axis % target.rank)
        return _share_equal(b, b.emit(highest, prediction), b.emit(highest, target))
    if coding.kind == "levels":
        middles = (np.array(coding.levels[1:]) + coding.levels[:-1]) / 2
        if len(middles) == 1:
            middle = float(middles[0])
            cut = 0.0 if coding.form == "logits" else middle
            return _share_equal(b, prediction > cut, target > middle)
        edges = b.constant(middles, dtype)
        passed = (b.cast(b.reshape(x, (*x.shape, 1)) > edges, dtype) for x in (prediction, target))
        return _share_equal(b, *(b.sum(each, [target.rank]) for each in passed))
    if coding.form == "logits":
        prediction = b.apply("sigmoid", prediction)
    error = prediction - target
    if units is not None:
        sizes = units.squeeze() if units.size == 1 else units
        error = b.cast(error, "float64") * b.constant(sizes, "float64")
    return b.mean(error * error)


def _share_equal(b: Builder, first: Value, second: Value) -> Value:
    return b.mean(b.cast(b.apply("equal", first, second), "float32"))
