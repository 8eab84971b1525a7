"""Instruction selection for LayerNorm."""

import numpy as np

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.layer_norm import LayerNormGradientRows, LayerNormRows
from gradloom.core.engine.plan.instructions.reductions import Reduce
from gradloom.core.engine.plan.selection.dispatch import result_buffer, select
from gradloom.core.engine.plan.selection.softmax import as_rows
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.layer_norm import LayerNorm, LayerNormGradient
from gradloom.core.ir.program import Op

_MIN_SPLIT_ROWS = 16
_MAX_SPLIT_ROWS = 1024
"""A longer float32 sum would lose its small terms."""


@select.register
def _(
    primitive: LayerNorm, e: Emitter, op: Op, x: View, weight: View, bias: View
) -> tuple[View, ...]:
    out, statistics = (result_buffer(e, result) for result in op.results)
    rows = as_rows(e, out), as_rows(e, statistics), as_rows(e, x)
    eps = e.constant(np.array([primitive.eps]), "float32")
    e.emit(LayerNormRows(*rows, e.dense(weight), e.dense(bias), eps))
    return out, statistics


@select.register
def _(primitive: LayerNormGradient, e: Emitter, op: Op, *operands: View) -> tuple[View, ...]:
    upstream, x, weight, statistics = (as_rows(e, view) for view in operands)
    out, (rows, width) = result_buffer(e, op.result), x.shape
    splits = max(min(rows // _MIN_SPLIT_ROWS, e.tuning.max_splits), -(-rows // _MAX_SPLIT_ROWS))
    sums = e.temporary((splits, 2, width), "float32")
    weight = e.dense(weight, [width])
    e.emit(LayerNormGradientRows(as_rows(e, out), sums, upstream, x, weight, statistics))
    if splits > 1:
        partial, sums = sums, e.temporary((1, 2 * width), "float32")
        e.emit(Reduce("add", sums, e.dense(partial, (1, splits, 2 * width))))
    both = e.dense(sums, [2 * width])
    return out, both.sliced(0, 0, width), both.sliced(0, width, width)
