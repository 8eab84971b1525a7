"""Instruction selection for sums, means and extremes."""

import math
from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.elementwise import MAX_SUMMED_ROW
from gradloom.core.engine.plan.instructions.reductions import ArgReduce, Reduce
from gradloom.core.engine.plan.selection.dispatch import result_buffer, select
from gradloom.core.engine.plan.selection.elementwise import without_repeats
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, Mean, Sum
from gradloom.core.ir.program import Op

_MIN_SPLIT_SUM_SIZE, _MIN_SUMMED_LINES = 1 << 13, 16

_MIN_TWO_STAGE_SIZE, _MIN_TWO_STAGE_LENGTH = 1 << 16, 256
_MIN_SPLIT_LENGTH = 64
_WIDE_LINE = 256
_MIN_WIDE_LINES = 16


@select.register
def _(primitive: Extreme, e: Emitter, op: Op, source: View) -> View:
    return _reduce(e, op, Reduce, primitive.kind, source, primitive.axes)


@select.register
def _(primitive: Sum, e: Emitter, op: Op, source: View) -> View:
    count = math.prod(source.shape[axis] for axis in primitive.axes)
    if count == 1:
        return source
    total = e.zeros(op.result.type.lengths, source.dtype)
    if source.size:
        total = _sum(e, op, source, primitive.axes).broadcast(total.shape)
    if not isinstance(primitive, Mean):
        return total
    return e.map("divide", [total, e.constant(np.array(count), source.dtype)], source.dtype)


@select.register
def _(primitive: ArgExtreme, e: Emitter, op: Op, source: View) -> View:
    return _reduce(e, op, ArgReduce, f"is_new_{primitive.kind}", source, [primitive.axis])


def _sum(e: Emitter, op: Op, source: View, axes: Sequence[int]) -> View:
    """The repeats of a broadcast, such as a mean's gradient, are counted instead of added."""
    compact = without_repeats(source)
    total = _reduce(e, op, Reduce, "add", compact, axes)
    repeats = math.prod(source.shape[axis] // compact.shape[axis] for axis in axes)
    if repeats == 1:
        return total
    count = e.constant(np.array(repeats).astype(source.dtype), source.dtype)
    return e.map("multiply", [total, count], source.dtype)


def _reduce(
    e: Emitter, op: Op, kind: type[Reduce], formula: str, source: View, axes: Sequence[int]
) -> View:
    """Emits a reduction for each run of its axes that are neighbours in memory."""
    if source.size == 0:
        return result_buffer(e, op.result)
    order = source.memory_order()
    lengths = [source.shape[axis] for axis in order]
    places = [place for place, axis in enumerate(order) if axis in axes and lengths[place] > 1]
    first = end = places[-1] + 1 if places else 0
    while first and (order[first - 1] in axes or lengths[first - 1] == 1):
        first -= 1
    outer, length, inner = map(math.prod, (lengths[:first], lengths[first:end], lengths[end:]))
    out = e.temporary([*lengths[:first], *[1] * (end - first), *lengths[end:]], op.result.dtype)
    reduced = e.dense(source.transposed(order), (outer, length, inner))
    if kind is Reduce:
        is_float_sum = formula == "add" and source.dtype in FLOATS
        reduced = _partial_sums(e, reduced) if is_float_sum else _first_stage(e, formula, reduced)
    e.emit(kind(formula, e.dense(out, (outer, inner)), reduced))
    out = out.untransposed(order)
    return _reduce(e, op, kind, formula, out, axes) if places and places[0] < first else out


def _partial_sums(e: Emitter, source: View) -> View:
    """The sums of the splits of a long sum of floats. Each is a unit of the chain that takes it."""
    outer, length, inner = source.shape
    if source.size < _MIN_SPLIT_SUM_SIZE:
        return source
    most = min(e.tuning.max_splits // outer, length // _MIN_SUMMED_LINES)
    most = min(most, 2 * source.size // (outer * _MIN_SPLIT_SUM_SIZE))
    if outer > 1:
        split_length = length // _largest_divisor(length, most)
    elif inner == 1:
        split_length = MAX_SUMMED_ROW
    else:  # a power of two is shared out evenly
        split_length = math.ceil(length / (1 << max(most.bit_length() - 1, 0)))
    if (splits := math.ceil(length / split_length)) == 1:
        return source
    partial = e.temporary((outer * splits, inner), source.dtype)
    e.emit(Reduce("add", partial, e.dense(source, (1, outer * length, inner)), split_length))
    return e.dense(partial, (outer, splits, inner))


def _first_stage(e: Emitter, formula: str, source: View) -> View:
    """Partial results of any other long reduction into few, made in splits and over wider lines."""
    outer, length, inner = source.shape
    is_long = source.size >= _MIN_TWO_STAGE_SIZE and length >= _MIN_TWO_STAGE_LENGTH
    if not is_long or outer >= e.tuning.max_splits:
        return source
    max_splits = min(e.tuning.max_splits // outer, length // _MIN_SPLIT_LENGTH)
    splits = _largest_divisor(length, max_splits)
    # So many narrow lines are taken as one wide line, which fills vectors.
    max_lines = min(_WIDE_LINE // inner, length // splits // _MIN_WIDE_LINES)
    lines = _largest_divisor(length // splits, max_lines) if inner > 1 else 1
    if splits * lines == 1:
        return source
    partial = e.temporary((outer * splits, lines * inner), source.dtype)
    shape = outer * splits, length // (splits * lines), lines * inner
    e.emit(Reduce(formula, partial, e.dense(source, shape)))
    return e.dense(partial, (outer, splits * lines, inner))


def _largest_divisor(number: int, limit: int) -> int:
    return next((n for n in range(limit, 1, -1) if number % n == 0), 1)
