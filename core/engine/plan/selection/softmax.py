"""Instruction selection for softmax and cross-entropy."""

import math

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.instructions.softmax import (
    CrossEntropyGradientRows,
    CrossEntropyRows,
    SoftmaxRows,
)
from gradloom.core.engine.plan.selection.dispatch import result_buffer, select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.softmax import CrossEntropy, CrossEntropyGradient, Softmax
from gradloom.core.ir.program import Op


def _as_rows(e: Emitter, view: View) -> View:
    return e.dense(view, (math.prod(view.shape[:-1]), view.shape[-1]))


@select.register
def _(primitive: Softmax, e: Emitter, op: Op, logits: View) -> View:
    out = result_buffer(e, op.result)
    e.emit(SoftmaxRows(_as_rows(e, out), _as_rows(e, logits), primitive.log))
    return out


@select.register
def _(primitive: CrossEntropy, e: Emitter, op: Op, logits: View, labels: View) -> View:
    out = result_buffer(e, op.result)
    fault = e.fault(FaultKind.LABEL, logits.shape[-1])
    losses = e.dense(out, [out.size])
    e.emit(CrossEntropyRows(losses, _as_rows(e, logits), e.indices(labels), fault))
    return out


@select.register
def _(
    primitive: CrossEntropyGradient, e: Emitter, op: Op, logits: View, labels: View, upstream: View
) -> View:
    out = result_buffer(e, op.result)
    e.emit(
        CrossEntropyGradientRows(
            _as_rows(e, out),
            _as_rows(e, logits),
            e.indices(labels),
            e.dense(upstream, [upstream.size]),
        )
    )
    return out
