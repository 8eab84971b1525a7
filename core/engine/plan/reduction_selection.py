"""Instructions for sums, means and extremes."""

import math
from collections.abc import Sequence

import numpy as np

from gradloom.core.engine.plan import instructions as kernels
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.selection import result_buffer, select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, Mean, Sum
from gradloom.core.ir.program import Op

_LEAST_SIZE_TO_SHORTEN, _LEAST_LENGTH_TO_SHORTEN = 1 << 16, 256
_LEAST_LENGTH_A_PART = 64
_WIDE_LINE = 256
_FEWEST_WIDE_LINES = 16


@select.register
def _(primitive: Extreme, e: Emitter, op: Op, source: View) -> View:
    return _reduce(e, op, kernels.Reduce, primitive.kind, source, primitive.axes)


@select.register
def _(primitive: Sum, e: Emitter, op: Op, source: View) -> View:
    count = math.prod(source.shape[axis] for axis in primitive.axes)
    if count == 1:
        return source
    total = e.zeros(op.result.type.lengths, source.dtype)
    if count:
        total = _reduce(e, op, kernels.Reduce, "add", source, primitive.axes)
    if not isinstance(primitive, Mean):
        return total
    return e.map("divide", [total, e.constant(np.array(count), source.dtype)], source.dtype)


@select.register
def _(primitive: ArgExtreme, e: Emitter, op: Op, source: View) -> View:
    return _reduce(e, op, kernels.ArgReduce, f"is_new_{primitive.kind}", source, [primitive.axis])


def _reduce(
    e: Emitter, op: Op, kind: type[kernels.Reduce], formula: str, source: View, axes: Sequence[int]
) -> View:
    """Copies nothing if the axes are neighbours in memory, and else moves them last."""
    if source.size == 0:
        return result_buffer(e, op.result)
    order = source.memory_order()
    places = [place for place, axis in enumerate(order) if axis in axes and source.shape[axis] > 1]
    first, end = (places[0], places[-1] + 1) if places else (0, 0)
    if any(axis not in axes and source.shape[axis] > 1 for axis in order[first:end]):
        order.sort(key=lambda axis: axis in axes)
        first, end = len(order) - len(axes), len(order)
    lengths = [source.shape[axis] for axis in order]
    outer, length, inner = map(math.prod, (lengths[:first], lengths[first:end], lengths[end:]))
    out = e.temporary([op.result.type.lengths[axis] for axis in order], op.result.dtype)
    folded = e.dense(source.transposed(order), (outer, length, inner))
    if kind is kernels.Reduce:
        folded = _shortened(e, formula, folded)
    e.emit(kind(formula, e.dense(out, (outer, inner)), folded))
    return out.untransposed(order)


def _shortened(e: Emitter, formula: str, source: View) -> View:
    """A long fold into few results is first made in parts, and over wider lines."""
    outer, length, inner = source.shape
    is_long = source.size >= _LEAST_SIZE_TO_SHORTEN and length >= _LEAST_LENGTH_TO_SHORTEN
    if not is_long or outer >= e.tuning.most_parts:
        return source
    most_parts = min(e.tuning.most_parts // outer, length // _LEAST_LENGTH_A_PART)
    parts = _largest_divisor(length, most_parts)
    # So many narrow lines are taken as one wide line, which fills vectors.
    most_lines = min(_WIDE_LINE // inner, length // parts // _FEWEST_WIDE_LINES)
    lines = _largest_divisor(length // parts, most_lines) if inner > 1 else 1
    if parts * lines == 1:
        return source
    partial = e.temporary((outer * parts, lines * inner), source.dtype)
    shape = outer * parts, length // (parts * lines), lines * inner
    e.emit(kernels.Reduce(formula, partial, e.dense(source, shape)))
    return e.dense(partial, (outer, parts * lines, inner))


def _largest_divisor(number: int, limit: int) -> int:
    return next((n for n in range(limit, 1, -1) if number % n == 0), 1)
