"""Instruction selection for softmax and cross-entropy."""

import math

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.instructions.softmax import (
    CrossEntropyGradientRows,
    CrossEntropyRows,
    SoftmaxGradientRows,
    SoftmaxRows,
)
from gradloom.core.engine.plan.selection.dispatch import result_buffer, select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.softmax import (
    CrossEntropy,
    CrossEntropyGradient,
    ScoredCrossEntropy,
    Softmax,
    SoftmaxGradient,
)
from gradloom.core.ir.program import Op


def as_rows(e: Emitter, view: View) -> View:
    return e.dense(view, (math.prod(view.shape[:-1]), view.shape[-1]))


@select.register
def _(primitive: Softmax, e: Emitter, op: Op, logits: View) -> View:
    out = result_buffer(e, op.result)
    e.emit(SoftmaxRows(as_rows(e, out), as_rows(e, logits), primitive.log))
    return out


@select.register
def _(primitive: SoftmaxGradient, e: Emitter, op: Op, result: View, upstream: View) -> View:
    out = result_buffer(e, op.result)
    rows = as_rows(e, out), as_rows(e, result), as_rows(e, upstream)
    e.emit(SoftmaxGradientRows(*rows, primitive.log))
    return out


@select.register
def _(primitive: CrossEntropy, e: Emitter, op: Op, logits: View, labels: View) -> View:
    return e.dense(_cross_entropy(e, as_rows(e, logits), labels).out, labels.shape)


@select.register
def _(
    primitive: ScoredCrossEntropy, e: Emitter, op: Op, logits: View, labels: View
) -> tuple[View, ...]:
    written = _cross_entropy(e, as_rows(e, logits), labels).written()
    shapes = (result.type.lengths for result in op.results)
    return tuple(e.dense(view, shape) for view, shape in zip(written, shapes, strict=True))


@select.register
def _(primitive: CrossEntropyGradient, e: Emitter, op: Op, *operands: View) -> View:
    logits, labels, upstream, *saved = operands
    out, logits, labels = result_buffer(e, op.result), as_rows(e, logits), e.indices(labels)
    statistics = as_rows(e, saved[0]) if saved else _cross_entropy(e, logits, labels).statistics
    upstream = e.reshape(upstream, labels.shape)
    e.emit(CrossEntropyGradientRows(as_rows(e, out), logits, labels, statistics, upstream))
    return out


def _cross_entropy(e: Emitter, logits: View, labels: View) -> CrossEntropyRows:
    rows, classes = logits.shape
    instruction = CrossEntropyRows(
        out=e.temporary([rows], logits.dtype),
        statistics=e.temporary([rows, 2], logits.dtype),
        hits=e.temporary([rows], "float32"),
        logits=logits,
        labels=e.indices(labels),
        fault=e.fault(FaultKind.LABEL, classes),
    )
    e.emit(instruction)
    return instruction
