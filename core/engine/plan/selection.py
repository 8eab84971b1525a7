"""Instruction selection for each primitive. A view costs none until a kernel needs a copy."""

import math
from collections.abc import Iterable, Sequence
from functools import singledispatch

import numpy as np

from gradloom.core.base.dtypes import HALVES
from gradloom.core.base.limits import require_memory
from gradloom.core.engine.plan import instructions as planned
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.gemm import matrix_product
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, Iota, ScatterAdd, SetRow
from gradloom.core.ir.primitives.reductions import MatMul
from gradloom.core.ir.primitives.softmax import CrossEntropy, CrossEntropyGradient, Softmax
from gradloom.core.ir.primitives.storage import Assign, AssignRow, Constant, OptimizerStep, Read
from gradloom.core.ir.primitives.views import (
    Broadcast,
    Concat,
    Reshape,
    Slice,
    SliceGradient,
    Transpose,
)
from gradloom.core.ir.program import Op, Primitive, Value

Selected = View | tuple[View, ...]


@singledispatch
def select(primitive: Primitive, e: Emitter, op: Op, *operands: View) -> Selected:
    """Emit the instructions for one operation, and say where its results are."""
    raise NotImplementedError(f"{type(primitive).__name__} has no instructions.")


def select_all(
    e: Emitter, ops: Sequence[Op], views: dict[Value, View], outputs: Iterable[Value]
) -> None:
    """Emit the operations in order, adding their results to `views`."""
    e.used.update(outputs, *(op.operands for op in ops))
    for op in ops:
        e.origin = op.origin
        selected = select(op.primitive, e, op, *[views[operand] for operand in op.operands])
        results = selected if isinstance(selected, tuple) else (selected,)
        views.update(zip(op.results, results, strict=True))


def result_buffer(e: Emitter, value: Value) -> View:
    return e.temporary(value.type.lengths, value.dtype)


@select.register
def _(primitive: Read, e: Emitter, op: Op) -> View:
    return e.variable(primitive.variable)


@select.register
def _(primitive: Constant, e: Emitter, op: Op) -> View:
    return e.constant(primitive.array, primitive.dtype)


@select.register
def _(primitive: Assign, e: Emitter, op: Op, value: View) -> Selected:
    e.copy(e.variable(primitive.variable), value)
    return ()


@select.register
def _(primitive: AssignRow, e: Emitter, op: Op, row: View, value: View) -> Selected:
    e.put_row(e.variable(primitive.variable), row, value)
    return ()


@select.register
def _(primitive: OptimizerStep, e: Emitter, op: Op, gradient: View, row: View) -> Selected:
    weight, *moments = (
        e.dense(e.variable(variable), [gradient.size])
        for variable in (primitive.weight, *primitive.moments)
    )
    gradient = e.dense(gradient, [gradient.size])
    fault = e.fault(FaultKind.NON_FINITE)
    e.emit(planned.Update(primitive.rule, weight, gradient, tuple(moments), e.dense(row), fault))
    if (dtype := primitive.weight.type.dtype) in HALVES:
        rounded = e.cast(weight, dtype)  # which can overflow, although the float32 was finite
        size, infinity = e.map("absolute", [rounded], dtype), e.constant(np.array(np.inf), dtype)
        e.emit(planned.Assert(e.map("equal", [size, infinity], "bool"), fault))
        e.copy(weight, rounded)
    return ()


@select.register
def _(primitive: Elementwise, e: Emitter, op: Op, *operands: View) -> View:
    if primitive.function.name in ("integer_divide", "integer_remainder") and op.result.type.size:
        divisor = operands[1]
        is_zero = e.map("equal", [divisor, e.zeros((), divisor.dtype)], "bool")
        e.emit(planned.Assert(e.dense(is_zero, [is_zero.size]), e.fault(FaultKind.ZERO_DIVISOR)))
    return e.map(primitive.function.name, operands, op.result.dtype)


@select.register
def _(primitive: Cast, e: Emitter, op: Op, source: View) -> View:
    return e.cast(source, str(primitive.dtype))


@select.register
def _(primitive: Detach, e: Emitter, op: Op, source: View) -> View:
    return source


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
    out, place = e.copy_of(e.zeros(op.result.type.lengths, source.dtype)), primitive.place
    e.copy(out.sliced(place.axis, place.start, int(place.length), place.step), source)
    return out


@select.register
def _(primitive: Concat, e: Emitter, op: Op, *parts: View) -> View:
    out, start = result_buffer(e, op.result), 0
    for part in parts:
        e.copy(out.sliced(primitive.axis, start, part.shape[primitive.axis]), part)
        start += part.shape[primitive.axis]
    return out


@select.register
def _(primitive: Iota, e: Emitter, op: Op) -> View:
    subject = f"'{op.origin.name}'" if op.origin else "A list of positions"
    require_memory(3 * 8 * primitive.type.size, subject)  # three copies, of up to 8 bytes each
    return e.constant(np.arange(primitive.type.size), primitive.type.dtype)


@select.register
def _(primitive: MatMul, e: Emitter, op: Op, left: View, right: View) -> View:
    return matrix_product(e, left, right, op.result.type.lengths)


def _as_rows(e: Emitter, view: View) -> View:
    return e.dense(view, (math.prod(view.shape[:-1]), view.shape[-1]))


@select.register
def _(primitive: Softmax, e: Emitter, op: Op, logits: View) -> View:
    out = result_buffer(e, op.result)
    e.emit(planned.SoftmaxRows(_as_rows(e, out), _as_rows(e, logits), primitive.log))
    return out


@select.register
def _(primitive: CrossEntropy, e: Emitter, op: Op, logits: View, labels: View) -> View:
    out = result_buffer(e, op.result)
    fault = e.fault(FaultKind.LABEL, logits.shape[-1])
    losses = e.dense(out, [out.size])
    e.emit(planned.CrossEntropyRows(losses, _as_rows(e, logits), e.indices(labels), fault))
    return out


@select.register
def _(
    primitive: CrossEntropyGradient, e: Emitter, op: Op, logits: View, labels: View, upstream: View
) -> View:
    out = result_buffer(e, op.result)
    e.emit(
        planned.CrossEntropyGradientRows(
            _as_rows(e, out),
            _as_rows(e, logits),
            e.indices(labels),
            e.dense(upstream, [upstream.size]),
        )
    )
    return out


@select.register
def _(primitive: Gather, e: Emitter, op: Op, source: View, indices: View) -> View:
    return take(e, source, indices, primitive.axis)


def _around(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def take(e: Emitter, source: View, indices: View, axis: int) -> View:
    outer, length, inner = _around(source.shape, axis)
    out = e.temporary(source.shape[:axis] + indices.shape + source.shape[axis + 1 :], source.dtype)
    e.emit(
        planned.Take(
            e.dense(out, (outer, indices.size, inner)),
            e.dense(source, (outer, length, inner)),
            e.indices(indices),
            e.fault(FaultKind.INDEX, length),
        )
    )
    return out


@select.register
def _(primitive: ScatterAdd, e: Emitter, op: Op, values: View, indices: View) -> View:
    out = e.copy_of(e.zeros(op.result.type.lengths, values.dtype))
    outer, length, inner = _around(out.shape, primitive.axis)
    source = e.dense(values, (outer, indices.size, inner))
    e.emit(planned.AddAt(e.dense(out, (outer, length, inner)), source, e.indices(indices)))
    return out


@select.register
def _(primitive: SetRow, e: Emitter, op: Op, source: View, row: View, index: View) -> View:
    out = e.copy_of(source)
    e.put_row(out, index, row)
    return out
