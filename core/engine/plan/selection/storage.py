"""Instruction selection for variables, constants and the optimizer step."""

import numpy as np

from gradloom.core.base.dtypes import HALVES
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.instructions.control import Assert
from gradloom.core.engine.plan.instructions.optimizers import Update
from gradloom.core.engine.plan.selection.dispatch import Selected, select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.storage import Assign, AssignRow, Constant, OptimizerStep, Read
from gradloom.core.ir.program import Op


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
    order = primitive.weight.order or list(range(gradient.rank))  # which its moments share
    gradient, weight, *moments = (
        e.dense(view.transposed(order), [view.size])
        for view in (gradient, *map(e.variable, (primitive.weight, *primitive.moments)))
    )
    fault = e.fault(FaultKind.NON_FINITE)
    e.emit(Update(primitive.rule, weight, gradient, tuple(moments), e.dense(row), fault))
    if (dtype := primitive.weight.type.dtype) in HALVES:
        rounded = e.cast(weight, dtype)  # which can overflow, although the float32 was finite
        size, infinity = e.map("absolute", [rounded], dtype), e.constant(np.array(np.inf), dtype)
        e.emit(Assert(e.map("equal", [size, infinity], "bool"), fault))
        e.copy(weight, rounded)
    return ()
