"""Proves that a program treats each row of a batch by itself, so that it can run on slices."""

import math
from collections.abc import Sequence

from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, Length
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Mean, Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.storage import Read
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool, TransposedConvolution
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import BatchAxis

ROWS = BatchAxis("rows of a slice")
"""The name that the fed arrays' first axis must have in the program."""

# These cannot mix rows without losing the axis or repeating it.
_PLAIN = Read, Elementwise, Cast, Detach, Transpose, Broadcast, Sum, Mean, Extreme, ArgExtreme
_WINDOWED = Convolution, TransposedConvolution, MaxPool, SumPool


def keeps_rows_apart(ops: Sequence[Op]) -> bool:
    """Whether no row depends on another, on its place or on their number. In doubt it is False."""
    return all(map(_keeps_rows_apart, ops))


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
