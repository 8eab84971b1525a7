"""Comparisons, bit operations, and choosing between values. Only Where passes a gradient."""

import numpy as np

from gradloom.core.base.dtypes import INTEGERS, LOGICALS
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, binary, node_type

binary("Equal", Family.LOGIC, "equal", "Whether left = right.")


@node_type("NotEqual", Family.LOGIC)
def not_equal(b: NodeBuilder, left: Value, right: Value) -> Value:
    """Whether left and right differ."""
    return not_(b, b.apply("equal", left, right))


binary("Less", Family.LOGIC, "less", "Whether left is below right.")
binary("LessEqual", Family.LOGIC, "less_equal", "Whether left is at most right.")


@node_type("Greater", Family.LOGIC)
def greater(b: NodeBuilder, left: Value, right: Value) -> Value:
    """Whether left is above right."""
    return left > right


@node_type("GreaterEqual", Family.LOGIC)
def greater_equal(b: NodeBuilder, left: Value, right: Value) -> Value:
    """Whether left is at least right."""
    return left >= right


binary("And", Family.LOGIC, "bitwise_and", "Whether both hold; bit by bit for integers.")
binary("Or", Family.LOGIC, "bitwise_or", "Whether either holds; bit by bit for integers.")
binary("Xor", Family.LOGIC, "bitwise_xor", "Whether just one holds; bit by bit for integers.")


@node_type("Not", Family.LOGIC)
def not_(b: NodeBuilder, x: Value) -> Value:
    """Swaps true and false; bit by bit for integers."""
    require_dtype(x.dtype, LOGICALS)
    all_ones = ~np.zeros((), x.dtype) if x.dtype in INTEGERS else True
    return b.apply("bitwise_xor", x, b.constant(all_ones, x.dtype))


binary("ShiftLeft", Family.LOGIC, "shift_left", "Moves the bits of left up by right places.")
binary(
    "ShiftRight",
    Family.LOGIC,
    "shift_right",
    "Moves the bits of left down by right places, keeping its sign.",
)


@node_type("Where", Family.LOGIC, aliases=["Select", "If"])
def where(b: NodeBuilder, condition: Value, if_true: Value, if_false: Value) -> Value:
    """Takes each element from one of two tensors, as the condition says."""
    return b.where(condition, if_true, if_false)
