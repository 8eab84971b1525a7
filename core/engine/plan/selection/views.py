"""Instruction selection for views, which cost none until a kernel needs a copy."""

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.selection.dispatch import result_buffer, select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.views import (
    Broadcast,
    Concat,
    Reshape,
    Slice,
    SliceGradient,
    Transpose,
)
from gradloom.core.ir.program import Op


@select.register
def _(primitive: Reshape, e: Emitter, op: Op, source: View) -> View:
    return e.reshape(source, op.result.type.lengths)


@select.register
def _(primitive: Transpose, e: Emitter, op: Op, source: View) -> View:
    return source.transposed(primitive.axes)


@select.register
def _(primitive: Broadcast, e: Emitter, op: Op, source: View) -> View:
    return source.broadcast(op.result.type.lengths)


@select.register
def _(primitive: Slice, e: Emitter, op: Op, source: View) -> View:
    view = source.sliced(primitive.axis, primitive.start, int(primitive.length), primitive.step)
    return e.copy_of(view) if primitive.step < 0 else view  # only a Copy walks backwards


@select.register
def _(primitive: SliceGradient, e: Emitter, op: Op, source: View) -> View:
    out, place = _result_like(e, op, source), primitive.place
    e.copy(out, e.zeros(out.shape, out.dtype))
    e.copy(out.sliced(place.axis, place.start, int(place.length), place.step), source)
    return out


@select.register
def _(primitive: Concat, e: Emitter, op: Op, *parts: View) -> View:
    out, start = _result_like(e, op, max(parts, key=lambda part: part.size)), 0
    for part in parts:
        e.copy(out.sliced(primitive.axis, start, part.shape[primitive.axis]), part)
        start += part.shape[primitive.axis]
    return out


def _result_like(e: Emitter, op: Op, source: View) -> View:
    """A buffer for the result, channels-last if the source is, as convolutions leave images."""
    if source.rank < 3 or source.strides[1] != 1 or source.shape[1] == 1 or source.is_dense:
        return result_buffer(e, op.result)
    shape, order = op.result.type.lengths, (0, *range(2, source.rank), 1)
    return e.temporary([shape[axis] for axis in order], op.result.dtype).untransposed(order)
