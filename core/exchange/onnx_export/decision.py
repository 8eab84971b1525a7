"""The outputs that apply a threshold: each row's class, and the classes' probabilities."""

import numpy as np
import onnx

from gradloom.core.evaluation.decision import Decision
from gradloom.core.exchange.onnx_export.writer import Writer, described
from gradloom.core.ir.types import Dim, TensorType

_CLASSES = 2


def write_decision(
    w: Writer, decision: Decision, output: str, rows: Dim
) -> list[onnx.ValueInfoProto]:
    """Write the outputs `label` and `probabilities`. One whose name is taken gets a number."""
    label, probabilities = w.tensors.claim("label"), w.tensors.claim("probabilities")
    w.owner = probabilities
    scores = w.add("Reshape", w.cast(output, "float32"), w.constant([-1, decision.width]))
    if decision.width == 1:
        one = w.constant(1, "float32")
        # Against 0, by Softmax: some runtimes' Sigmoid is too coarse for a low threshold.
        other = w.add("Sub", one if decision.are_probabilities else scores, scores)
        scores = w.add("Concat", other, scores, axis=1)
    if not decision.are_probabilities:
        scores = w.add("Softmax", scores, axis=1)
    known = w.slice(scores, 1, 0, _CLASSES) if decision.width > _CLASSES else scores
    w.add_many("Identity", [known], [probabilities])
    w.owner, positive = label, decision.positive
    chance = w.add("Gather", known, w.constant(positive), axis=1)
    least = w.constant(_rounded_up(decision.threshold.probability), "float32")
    is_positive = w.add("GreaterOrEqual", chance, least)
    w.add_many("Where", [is_positive, w.constant(positive), w.constant(1 - positive)], [label])
    return [
        described(label, TensorType((rows,), "int64")),
        described(probabilities, TensorType((rows, _CLASSES), "float32")),
    ]


def _rounded_up(number: float) -> np.float32:
    """The least float32 that reaches the number, so that the same float32s reach both."""
    nearest = np.float32(number)
    return nearest if float(nearest) >= number else np.nextafter(nearest, np.float32(1))
