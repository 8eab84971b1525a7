"""Finds a parameter whose whole effect is a shift that a mean or a softmax takes out again."""

import heapq
from typing import NamedTuple

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.index import function_of
from gradloom.core.ir.primitives.elementwise import Cast
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import Extreme, Mean
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.views import Reshape, Transpose
from gradloom.core.ir.program import Op, Value

# A shift that survives this many operations is taken to matter, which keeps the search linear.
_FURTHEST = 48


class _Shift(NamedTuple):
    """How a value moves when the parameter does: by `factor` times the parameter's change."""

    factor: float
    axes: tuple[int | None, ...]
    """For each of the value's axes, the parameter's axis that runs along it."""


class _MattersError(Exception):
    """The shift reaches something that it changes."""


def canceller(context: AnalysisContext, parameter: Value) -> Op | None:
    """The operation that removes the parameter's effect, if none of it reaches a loss."""
    axes = tuple(None if length == 1 else axis for axis, length in enumerate(parameter.shape))
    shifts = {parameter: _Shift(1.0, axes)}
    order, found = context.index.positions, None
    pending = [order[op] for op in context.index.readers(parameter)]
    done: set[int] = set()
    while pending:
        place = heapq.heappop(pending)
        op = context.index.ops[place]
        if place in done or context.flow.reached.isdisjoint(op.results):
            continue
        done.add(place)
        if isinstance(op.primitive, Loop) and not _is_carried(op, op.primitive, shifts):
            continue  # its body, which reads what it captures, has been followed already
        try:
            shift = _after(context, op, shifts)
        except _MattersError:
            return None
        if len(done) >= _FURTHEST or (shift and op.result in context.flow.roots):
            return None
        if shift is None:
            found = op
        else:
            shifts[op.result] = shift
            for reader in context.index.readers(op.result):
                heapq.heappush(pending, order[reader])
    return found


def _is_carried(op: Op, loop: Loop, shifts: dict[Value, _Shift]) -> bool:
    """Whether a shift enters a loop's state or leaves its body."""
    given = loop.inputs(op.operands)
    return any(value in shifts for value in (*given.carried, *given.scanned, *loop.body.results))


def _after(context: AnalysisContext, op: Op, shifts: dict[Value, _Shift]) -> _Shift | None:
    """The shift of an operation's result; None if it is cancelled there."""
    primitive, function = op.primitive, function_of(op)
    moved = [shifts.get(operand) for operand in op.operands]
    first = moved[0]
    if function in ("add", "subtract", "negate", "multiply", "divide"):
        return _through_arithmetic(context, op, moved)
    if first is None or any(moved[1:]):
        raise _MattersError
    if isinstance(primitive, Softmax | CrossEntropy) and first.axes[-1] is None:
        return None
    if isinstance(primitive, Mean | Extreme) and all(first.axes[a] is None for a in primitive.axes):
        return first
    if isinstance(primitive, Cast) and op.result.type.may_be_float:
        return first
    if isinstance(primitive, Transpose):
        return _Shift(first.factor, tuple(first.axes[axis] for axis in primitive.axes))
    if isinstance(primitive, Reshape):
        before, after = op.operands[0].shape, op.result.shape
        if all(axis is None for axis in first.axes):
            return _Shift(first.factor, (None,) * len(after))
        if [n for n in before if n != 1] == [n for n in after if n != 1]:
            labels = iter(axis for axis, n in zip(first.axes, before, strict=True) if n != 1)
            return _Shift(first.factor, tuple(None if n == 1 else next(labels) for n in after))
    raise _MattersError


def _through_arithmetic(
    context: AnalysisContext, op: Op, moved: list[_Shift | None]
) -> _Shift | None:
    function = function_of(op)
    if function in ("multiply", "divide"):
        place = 0 if moved[0] else 1
        number = context.ranges.of[op.operands[1 - place]].number if not all(moved) else None
        if not number or (function == "divide" and place == 1):
            raise _MattersError
        factors = [number if function == "multiply" else 1 / number] * 2
    else:
        factors = {"add": [1.0, 1.0], "subtract": [1.0, -1.0]}.get(str(function), [-1.0])
    terms = [(shift, factor) for shift, factor in zip(moved, factors, strict=True) if shift]
    layouts = {(None,) * (op.result.rank - len(shift.axes)) + shift.axes for shift, _ in terms}
    if len(layouts) > 1:
        raise _MattersError
    total = sum(shift.factor * factor for shift, factor in terms)
    return _Shift(total, layouts.pop()) if total else None
