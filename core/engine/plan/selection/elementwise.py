"""Instruction selection for formulas and casts."""

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.instructions.control import Assert
from gradloom.core.engine.plan.selection.dispatch import select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.program import Op


@select.register
def _(primitive: Elementwise, e: Emitter, op: Op, *operands: View) -> View:
    if primitive.function.name in ("integer_divide", "integer_remainder") and op.result.type.size:
        divisor = operands[1]
        is_zero = e.map("equal", [divisor, e.zeros((), divisor.dtype)], "bool")
        e.emit(Assert(e.dense(is_zero, [is_zero.size]), e.fault(FaultKind.ZERO_DIVISOR)))
    return e.map(primitive.function.name, operands, op.result.dtype)


@select.register
def _(primitive: Cast, e: Emitter, op: Op, source: View) -> View:
    return e.cast(source, str(primitive.dtype))


@select.register
def _(primitive: Detach, e: Emitter, op: Op, source: View) -> View:
    return source
