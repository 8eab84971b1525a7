"""Elementwise arithmetic, comparisons, bit operations and Where.

Two operands broadcast as in NumPy.
"""

import math

import numpy as np

from gradloom.core.base.dtypes import INTEGERS, LOGICALS
from gradloom.core.ir.primitives.activations import Clip
from gradloom.core.ir.program import Operand, Value
from gradloom.core.ir.types import require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, binary, node_type, unary
from gradloom.core.nodes.settings import Number

binary(
    "Add",
    Family.ARITHMETIC,
    "add",
    "left + right.",
    aliases=["Plus", "+", "Residual", "Skip connection"],
)
binary("Sub", Family.ARITHMETIC, "subtract", "left - right.", aliases=["Subtract", "Minus", "-"])
binary(
    "Mul",
    Family.ARITHMETIC,
    "multiply",
    "left times right, element by element.",
    aliases=["Multiply", "Times", "*", "Hadamard"],
)


def _by_kind(b: NodeBuilder, function: str, left: Value, right: Operand) -> Value:
    """Applies a function, or its integer form where it has one."""
    dtype = left.dtype or (right.dtype if isinstance(right, Value) else None)
    return b.apply(f"integer_{function}" if dtype in INTEGERS else function, left, right)


@node_type("Div", Family.ARITHMETIC, aliases=["Divide", "/"])
def div(b: NodeBuilder, left: Value, right: Value) -> Value:
    """left / right. Integers drop the fraction, and an integer divisor of 0 is an error."""
    return _by_kind(b, "divide", left, right)


@node_type("Mod", Family.ARITHMETIC, aliases=["Remainder", "%"])
def mod(b: NodeBuilder, left: Value, right: Value) -> Value:
    """The remainder of left / right, with the sign of left."""
    return _by_kind(b, "remainder", left, right)


@node_type("Pow", Family.ARITHMETIC, aliases=["Power", "^"])
def pow_(b: NodeBuilder, base: Value, exponent: Value) -> Value:
    """base to the power of exponent."""
    return _by_kind(b, "power", base, exponent)


binary("Maximum", Family.ARITHMETIC, "maximum", "The larger of left and right.")
binary("Minimum", Family.ARITHMETIC, "minimum", "The smaller of left and right.")
unary("Neg", Family.ARITHMETIC, "negate", "-x.", aliases=["Negate"])
unary("Abs", Family.ARITHMETIC, "absolute", "x without its sign.")
unary("Sign", Family.ARITHMETIC, "sign", "-1, 0 or 1. It passes no gradient.")


@node_type("Floor", Family.ARITHMETIC)
def floor(b: NodeBuilder, x: Value) -> Value:
    """Rounds down. It passes no gradient."""
    return x if x.dtype in INTEGERS else b.apply("floor", x)


@node_type("Ceil", Family.ARITHMETIC)
def ceil(b: NodeBuilder, x: Value) -> Value:
    """Rounds up. It passes no gradient."""
    return -floor(b, -x)


@node_type("Round", Family.ARITHMETIC)
def round_(b: NodeBuilder, x: Value) -> Value:
    """Rounds to the nearest whole number, and halves to the even one. It passes no gradient."""
    return x if x.dtype in INTEGERS else b.apply("nearest", x)


@node_type("Square", Family.ARITHMETIC)
def square(b: NodeBuilder, x: Value) -> Value:
    """x times x."""
    return x * x


unary("Sqrt", Family.ARITHMETIC, "sqrt", "The square root.", aliases=["Square root"])


@node_type("Rsqrt", Family.ARITHMETIC)
def rsqrt(b: NodeBuilder, x: Value) -> Value:
    """1 / sqrt(x)."""
    return 1 / b.apply("sqrt", x)


unary("Exp", Family.ARITHMETIC, "exp", "e to the power of x.")
unary("Expm1", Family.ARITHMETIC, "expm1", "exp(x) - 1, accurate near 0.")
unary("Log", Family.ARITHMETIC, "log", "The natural logarithm.", aliases=["Logarithm"])
unary("Log1p", Family.ARITHMETIC, "log1p", "log(1 + x), accurate near 0.")
unary("Sin", Family.ARITHMETIC, "sin", "The sine of x in radians.")
unary("Cos", Family.ARITHMETIC, "cos", "The cosine of x in radians.")
unary("Erf", Family.ARITHMETIC, "erf", "Gauss's error function.")


@node_type(
    "Clip",
    Family.ARITHMETIC,
    [
        Number("min", None, "The lowest value to let through, if any.", optional=True),
        Number("max", None, "The highest value to let through, if any.", optional=True),
    ],
    aliases=["Clamp"],
)
def clip(b: NodeBuilder, x: Value, *, min: float | None, max: float | None) -> Value:
    """Holds values between two bounds. Beyond them, no gradient passes."""
    bounds = -math.inf if min is None else min, math.inf if max is None else max
    return b.composite(Clip(*bounds), x)[0]


@node_type("ScalarAdd", Family.ARITHMETIC, [Number("scalar", 1.0, "The number to add.")])
def scalar_add(b: NodeBuilder, x: Value, *, scalar: float) -> Value:
    """Adds one number to every element."""
    return x + scalar


@node_type("ScalarSub", Family.ARITHMETIC, [Number("scalar", 1.0, "The number to subtract.")])
def scalar_sub(b: NodeBuilder, x: Value, *, scalar: float) -> Value:
    """Subtracts one number from every element."""
    return x - scalar


@node_type(
    "ScalarMul", Family.ARITHMETIC, [Number("scalar", 1.0, "The factor.")], aliases=["Scale"]
)
def scalar_mul(b: NodeBuilder, x: Value, *, scalar: float) -> Value:
    """Multiplies every element by one number."""
    return x * scalar


@node_type("ScalarDiv", Family.ARITHMETIC, [Number("scalar", 1.0, "The divisor.")])
def scalar_div(b: NodeBuilder, x: Value, *, scalar: float) -> Value:
    """Divides every element by one number."""
    return _by_kind(b, "divide", x, scalar)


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
