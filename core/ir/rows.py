"""Proves that a program treats each row of a batch by itself, so that it can run on slices."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, Length
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Mean, Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.storage import Read
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool, TransposedConvolution
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import BatchAxis, TensorType

ROWS = BatchAxis("rows of a slice")
"""The name that the fed arrays' first axis must have in the program."""

# These cannot mix rows without losing the axis or repeating it.
_PLAIN = Read, Elementwise, Cast, Detach, Transpose, Broadcast, Sum, Mean, Extreme, ArgExtreme
_WINDOWED = Convolution, TransposedConvolution, MaxPool, SumPool


def keeps_rows_apart(ops: Sequence[Op]) -> bool:
    """Whether no row depends on another, on its place or on their number. In doubt it is False."""
    return all(map(_keeps_rows_apart, ops))


class _Merged(NamedTuple):
    """An axis that is these two lengths, with the rows between them, read as one."""

    outer: int = 1
    inner: int = 1


class RowTracker:
    """Follows the rows through a program, also where a Reshape has merged their axis with others.

    Exports of attention do that, to make a batch of every row's heads.
    """

    def __init__(self) -> None:
        self._merged: dict[Value, _Merged] = {}

    def keeps_apart(self, op: Op) -> bool:
        """Whether an operation treats each row by itself. Give it its operands' makers first."""
        with_rows = [operand for operand in op.operands if _open_axes(operand)]
        if isinstance(op.primitive, Reshape) and with_rows:
            return self._follows_reshape(op.operands[0], op.result)
        layouts = {self._merged.get(operand) for operand in with_rows}
        if layouts <= {None}:
            return _keeps_rows_apart(op)
        layout, *others = {_Merged() if layout is None else layout for layout in layouts}
        if others:
            return False
        self._merged |= dict.fromkeys(op.results, layout)
        operands, results = (tuple(map(_as_rows, values)) for values in (op.operands, op.results))
        return _keeps_rows_apart(replace(op, operands=operands, results=results))

    def leads(self, value: Value) -> bool:
        """Whether a value's first axis is just the rows."""
        return _open_axes(value) == [0] and self._merged.get(value, _Merged()) == _Merged()

    def _follows_reshape(self, source: Value, result: Value) -> bool:
        if len(_open_axes(source)) != 1 or len(_open_axes(result)) != 1:
            return False
        (old,), (new,) = _open_axes(source), _open_axes(result)
        merged, before, after = self._merged.get(source, _Merged()), source.type, result.type
        outer = merged.outer * math.prod(before.lengths[:old])
        inner = merged.inner * math.prod(before.lengths[old + 1 :])
        left, right = math.prod(after.lengths[:new]), math.prod(after.lengths[new + 1 :])
        if not (left and right) or outer % left or inner % right:
            return False
        self._merged[result] = _Merged(outer // left, inner // right)
        return True


def _open_axes(value: Value) -> list[int]:
    return [axis for axis, length in enumerate(value.shape) if isinstance(length, str)]


def _as_rows(value: Value) -> Value:
    shape = tuple(ROWS if isinstance(length, str) else length for length in value.shape)
    return Value(TensorType(shape, value.dtype), value.builder)


def _keeps_rows_apart(op: Op) -> bool:
    primitive, values = op.primitive, (*op.operands, *op.results)
    names = [[length for length in value.shape if isinstance(length, str)] for value in values]
    if isinstance(primitive, Length) or any(named not in ([], [ROWS]) for named in names):
        return False
    if isinstance(primitive, Loop):
        return _loop_keeps_rows_apart(primitive, op)
    if not any(names):
        return True
    if (axis := _rows_axis(op.result)) is None:
        return False
    axes = [_rows_axis(operand) for operand in op.operands]
    if isinstance(primitive, Reshape):
        before = op.operands[0].type.lengths[: axes[0]]
        return axes[0] is not None and math.prod(before) == math.prod(op.result.type.lengths[:axis])
    if isinstance(primitive, Slice | Concat):
        return primitive.axis != axis and None not in axes
    if isinstance(primitive, Gather):
        return axes[0] != primitive.axis
    if isinstance(primitive, MatMul):
        return ROWS not in (op.operands[0].shape[-1], op.operands[1].shape[-2])
    if isinstance(primitive, Softmax | CrossEntropy):
        return op.operands[0].shape[-1] != ROWS
    if type(primitive) in _WINDOWED:
        return axis == 0 and axes in ([0], [0, None])
    return type(primitive) in _PLAIN


def _loop_keeps_rows_apart(loop: Loop, op: Op) -> bool:
    """Its count and condition have no axes, so they cannot come from rows that are kept apart."""
    blocks = [block for block in (loop.body, loop.condition) if block is not None]
    carried = zip(loop.inputs(op.operands).carried, loop.body.results, strict=False)
    return (
        isinstance(loop.length, int)
        and all(start.shape == following.shape for start, following in carried)
        and all(_rows_axis(scanned) != 0 for scanned in loop.inputs(op.operands).scanned)
        and all(keeps_rows_apart(block.ops) for block in blocks)
    )


def _rows_axis(value: Value) -> int | None:
    return value.shape.index(ROWS) if ROWS in value.shape else None
