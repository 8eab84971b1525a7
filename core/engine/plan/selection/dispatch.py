"""The function with which each primitive registers its instructions."""

from collections.abc import Collection, Sequence
from functools import singledispatch

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.pooled_lookups import with_pooled_lookups
from gradloom.core.ir.program import Op, Primitive, Value
from gradloom.core.ir.row_gradients import with_row_gradients

Selected = View | tuple[View, ...]


@singledispatch
def select(primitive: Primitive, e: Emitter, op: Op, *operands: View) -> Selected:
    """Emit the instructions for one operation, and say where its results are."""
    raise NotImplementedError(f"{type(primitive).__name__} has no instructions.")


def select_all(
    e: Emitter, ops: Sequence[Op], views: dict[Value, View], outputs: Collection[Value]
) -> None:
    """Emit the operations in order, adding their results to `views`."""
    ops = with_row_gradients(with_pooled_lookups(ops, outputs), outputs)
    e.used.update(outputs, *(op.operands for op in ops))
    for op in ops:
        e.origin = op.origin
        selected = select(op.primitive, e, op, *[views[operand] for operand in op.operands])
        results = selected if isinstance(selected, tuple) else (selected,)
        views.update(zip(op.results, results, strict=True))


def result_buffer(e: Emitter, value: Value) -> View:
    return e.temporary(value.type.lengths, value.dtype)
