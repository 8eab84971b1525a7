"""Instruction selection for formulas and casts."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.engine.formulas import FORMULAS
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.instructions.control import Assert
from gradloom.core.engine.plan.selection.dispatch import select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.activations import Activation
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.program import Op

_EXACT = frozenset({"negate", "add", "subtract", "multiply", "divide"})
"""The formulas to which NumPy gives the same bits as every kernel."""


@select.register
def _(primitive: Elementwise, e: Emitter, op: Op, *operands: View) -> View:
    if primitive.function.name in ("integer_divide", "integer_remainder") and op.result.type.size:
        divisor = operands[1]
        is_zero = e.map("equal", [divisor, e.zeros((), divisor.dtype)], "bool")
        e.emit(Assert(e.dense(is_zero, [is_zero.size]), e.fault(FaultKind.ZERO_DIVISOR)))
    if not any(0 in operand.strides for operand in operands):
        return _apply(e, primitive.function.name, operands, op.result.dtype)
    # Work on a broadcast, such as a mean's gradient, need not be done for each repeat.
    compact = [without_repeats(operand) for operand in operands]
    result = _apply(e, primitive.function.name, compact, op.result.dtype)
    return result.broadcast(op.result.type.lengths)


def without_repeats(view: View) -> View:
    """What a broadcast view is a broadcast of."""
    shape = [min(n, 1) if s == 0 else n for n, s in zip(view.shape, view.strides, strict=True)]
    return View(view.buffer, tuple(shape), view.strides, view.offset)


def _apply(e: Emitter, formula: str, operands: Sequence[View], dtype: str | None) -> View:
    """A Map, or the constant that arithmetic on constant numbers gives."""
    arrays = [operand.buffer.constant for operand in operands]
    if formula not in _EXACT or any(array is None or array.size != 1 for array in arrays):
        return e.map(formula, operands, dtype)
    with np.errstate(all="ignore"):
        number = e.constant(FORMULAS[formula](*arrays).reshape(()), dtype)
    return number.broadcast(np.broadcast_shapes(*(operand.shape for operand in operands)))


@select.register
def _(primitive: Activation, e: Emitter, op: Op, x: View) -> View:
    with np.errstate(over="ignore"):  # a bound such as 1e300 is as good as infinity
        settings = [e.constant(np.array(setting), x.dtype) for setting in primitive.settings]
    return e.map(primitive.formula, [x, *settings], x.dtype)


@select.register
def _(primitive: Cast, e: Emitter, op: Op, source: View) -> View:
    return e.cast(source, str(primitive.dtype))


@select.register
def _(primitive: Detach, e: Emitter, op: Op, source: View) -> View:
    return source
