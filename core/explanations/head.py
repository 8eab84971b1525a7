"""Reads a model's output as answers, on primitives, so that they can be differentiated."""

import math
from dataclasses import dataclass

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.index import ProgramIndex, function_of
from gradloom.core.analysis.ranges.interval import are_probabilities
from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.evaluation.readout import Readout, readout
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.elementwise import Cast
from gradloom.core.ir.primitives.reductions import ArgExtreme
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Value
from gradloom.core.lowering.lowered import Lowered
from gradloom.core.tasks import METRICS
from gradloom.core.training.steps.program import scored_loss


@dataclass(frozen=True)
class Head:
    """Both values are (rows, places, classes). A number has one class."""

    answers: Value
    """Probabilities, or numbers."""
    scores: Value
    """The same before any Softmax or Sigmoid, whose gradient fades as the model grows sure."""


def build_head(
    document: Document, lowered: Lowered, output: NodeRecord, rows: int, has_classes: bool | None
) -> Head:
    """Append the head to the program. `has_classes` is None if the task is not known."""
    b, value = lowered.builder, lowered.results[output.id,]
    if not isinstance(value, Value) or value.shape[:1] != (rows,) or not value.type.size:
        raise GraphError(f"'{output.name}' does not give one result for each row.", [output.name])
    index, scored = ProgramIndex(b.ops), scored_loss(document.graph)
    if has_classes is None:  # as `predict` has it
        has_classes = value.rank == 2 and value.type.lengths[1] > 1
    if decision := _decision(document, lowered, index, value):
        return _classes(b, index, *decision)
    is_fitted_as_number = scored is not None and not METRICS[scored[1].name].scores_classes
    is_class_number = is_fitted_as_number and value.type.size == rows
    if has_classes and value.type.may_be_float and not is_class_number:
        return _classes(b, index, value, readout(document, output, scored[0] if scored else None))
    numbers = b.reshape(_as_float(b, value), (rows, value.type.size // rows, 1))
    return Head(numbers, numbers)


def _decision(
    document: Document, lowered: Lowered, index: ProgramIndex, value: Value
) -> tuple[Value, Readout] | None:
    """The scores behind an ArgMax or a threshold, which pass no gradient, and how to read them."""
    while (maker := index.maker(value)) and isinstance(maker.primitive, Cast):
        value = maker.operands[0]
    if maker is None or not maker.operands:
        return None
    scores, primitive = maker.operands[-1], maker.primitive
    is_choice = isinstance(primitive, ArgExtreme)
    is_threshold = function_of(maker) in ("less", "less_equal") and not maker.operands[0].rank
    if not (is_choice or is_threshold) or scores.shape[:1] != value.shape[:1]:
        return None
    ranges = AnalysisContext(document, lowered, {}, inference=True).ranges
    is_bounded = are_probabilities(ranges.of[scores])
    if not isinstance(primitive, ArgExtreme):
        return scores, Readout(is_bounded, has_one_each=True)
    if primitive.kind == "min":
        return -scores, Readout(False, primitive.axis)
    return scores, Readout(is_bounded, primitive.axis)


def _classes(b: Builder, index: ProgramIndex, value: Value, reading: Readout) -> Head:
    rows, maker = value.type.lengths[0], index.maker(value)
    table, classes = _as_float(b, value), 1
    if not reading.has_one_each and value.rank > 1:
        table = b.move_axis(table, reading.class_axis, -1)
        classes = table.type.lengths[-1]
    shape = (rows, value.type.size // (rows * classes), classes)
    scores = table = b.reshape(table, shape)
    if maker is not None and maker.operands and maker.operands[0].type.size == math.prod(shape):
        before = maker.operands[0]
        is_softmax = isinstance(maker.primitive, Softmax) and before.shape[-1] == classes
        if is_softmax or (function_of(maker) == "sigmoid" and before.rank <= 2):
            scores = b.reshape(_as_float(b, before), shape)
    if classes > 1:
        return Head(table if reading.are_probabilities else b.emit(Softmax(), table), scores)
    yes = table if reading.are_probabilities else b.apply("sigmoid", table)
    return Head(b.concat([1 - yes, yes], -1), b.concat([-scores, scores], -1))


def _as_float(b: Builder, value: Value) -> Value:
    return value if value.dtype == "float64" else b.cast(value, "float32")
