"""The function with which each primitive registers its instructions."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, singledispatch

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


# The cache of `singledispatch` itself takes longer than a simple selector does.
_selector_for: Callable[[type], Callable[..., Selected]] = cache(select.dispatch)


def select_all(
    e: Emitter, ops: Sequence[Op], views: dict[Value, View], outputs: Collection[Value]
) -> None:
    """Emit the operations in order, adding their results to `views`."""
    ops = with_row_gradients(with_pooled_lookups(ops, outputs), outputs)
    e.used.update(outputs, *(op.operands for op in ops))
    for op in ops:
        e.origin = op.origin
        operands = map(views.__getitem__, op.operands)
        selected = _selector_for(type(op.primitive))(op.primitive, e, op, *operands)
        if isinstance(selected, tuple):
            views.update(zip(op.results, selected, strict=True))
        else:
            (result,) = op.results
            views[result] = selected


def result_buffer(e: Emitter, value: Value) -> View:
    return e.temporary(value.type.lengths, value.dtype)
