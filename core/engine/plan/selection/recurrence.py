"""Instruction selection for LSTM and GRU layers."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.recurrence import (
    UNIT_MULTIPLE,
    BackwardSweep,
    ForwardSweep,
    PackRecurrent,
)
from gradloom.core.engine.plan.selection.dispatch import Selected, select
from gradloom.core.engine.plan.selection.gemm import contraction
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.recurrence import GATE_COUNTS, Recurrence, RecurrenceGradient
from gradloom.core.ir.program import Op

# Beyond this many elements, a recurrent weight does not stay in one core's cache.
_MAX_CACHED_WEIGHT = 3 << 16
# Beyond this many, a lone row's step takes so long that sharing it repays the wait.
_MAX_UNSHARED_WEIGHT = 3 << 15


@select.register
def _(
    primitive: Recurrence,
    e: Emitter,
    op: Op,
    x: View,
    weight: View,
    bias: View,
    recurrent: View,
    recurrent_bias: View | None = None,
) -> Selected:
    (batch, time, _), units, cell = x.shape, recurrent.shape[0], primitive.cell
    driven = e.map("add", [contraction(e, x, weight, 0, 2), bias], x.dtype)
    packed = _packed(e, e.dense(recurrent, (units, GATE_COUNTS[cell], units)))
    keeps_gates = not e.used.isdisjoint(op.results[1:])
    hidden = e.temporary((batch, time, units), x.dtype)
    memory = e.temporary((batch, time if keeps_gates else 1, units), x.dtype)
    gates, recurrent_bias = (
        driven if keeps_gates else None,
        recurrent_bias and e.dense(recurrent_bias),
    )
    for steps in _sweeps(batch, time, recurrent):
        e.emit(ForwardSweep(hidden, memory, gates, driven, packed, recurrent_bias, cell, steps))
    return hidden, driven, memory


@select.register
def _(
    primitive: RecurrenceGradient,
    e: Emitter,
    op: Op,
    upstream: View,
    x: View,
    recurrent: View,
    hidden: View,
    gates: View,
    memory: View,
) -> Selected:
    (batch, time, width), units, cell = gates.shape, recurrent.shape[0], primitive.cell
    upstream = upstream if upstream.strides[-1] == 1 else e.dense(upstream)
    packed = _packed(e, e.dense(recurrent, (units, 1, width)).transposed((2, 1, 0)))
    driven = e.temporary(gates.shape, gates.dtype)
    recalled = driven if cell == "lstm" else e.temporary(gates.shape, gates.dtype)
    carry = e.temporary((batch, units), gates.dtype)
    for steps in reversed(_sweeps(batch, time, recurrent)):
        e.emit(
            BackwardSweep(
                driven, recalled, carry, upstream, hidden, memory, gates, packed, cell, steps
            )
        )
    if e.used.isdisjoint(op.results[1:]):
        return driven, *(e.zeros(result.type.lengths, x.dtype) for result in op.results[1:])
    # A bias is the weight of an input that is always 1.
    ones = e.constant(np.ones(()), x.dtype).broadcast((batch, time, 1))
    earlier = hidden.sliced(1, 0, time - 1)
    if cell == "lstm":
        of_recurrent, of_weight, of_bias = _weight_gradients(e, [earlier, x, ones], driven)
        return driven, of_weight, e.dense(of_bias, [width]), of_recurrent
    of_weight, of_bias = _weight_gradients(e, [x, ones], driven)
    of_recurrent, of_second = _weight_gradients(e, [earlier, ones], recalled)
    return driven, of_weight, e.dense(of_bias, [width]), of_recurrent, e.dense(of_second, [width])


def _weight_gradients(e: Emitter, inputs: Sequence[View], gradient: View) -> list[View]:
    """The gradient of each input's weight, from one product, which reads `gradient` only once.

    An input that lacks the first steps is 0 in them.
    """
    batch, time, width = gradient.shape
    *starts, total = accumulate((view.shape[2] for view in inputs), initial=0)
    joined = e.temporary((batch, time, total), gradient.dtype)
    for start, view in zip(starts, inputs, strict=True):
        _, steps, length = view.shape
        own, lacking = joined.sliced(2, start, length), time - steps
        e.copy(own.sliced(1, 0, lacking), e.zeros((batch, lacking, length), view.dtype))
        e.copy(own.sliced(1, lacking, steps), view)
    left = e.dense(joined, (batch * time, total)).transposed((1, 0))
    product = contraction(e, left, e.dense(gradient, (batch * time, width)), 0, 1)
    return [product.sliced(0, n, view.shape[2]) for n, view in zip(starts, inputs, strict=True)]


def _packed(e: Emitter, weight: View) -> View:
    depth, gates, units = weight.shape
    padded = math.ceil(units / UNIT_MULTIPLE) * UNIT_MULTIPLE
    packed = e.temporary([depth * gates * padded], weight.dtype)
    e.emit(PackRecurrent(packed, weight))
    return packed


def _sweeps(batch: int, time: int, recurrent: View) -> list[range]:
    """The steps of each instruction.

    Rows are independent, so threads that share out the rows need not wait for each other between
    steps, but each reads the whole weight. In a single step they can share out the weight instead.
    """
    if recurrent.size <= (_MAX_CACHED_WEIGHT if batch > 1 else _MAX_UNSHARED_WEIGHT):
        return [range(time)]
    return [range(step, step + 1) for step in range(time)]
