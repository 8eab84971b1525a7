"""The functions and operators of a formula. Most are the expansions of the nodes of that name."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gradloom.core.ir.primitives.elementwise import Detach
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError
from gradloom.core.nodes import activations, arithmetic, products, reductions
from gradloom.core.nodes.declaration import NodeBuilder
from gradloom.core.nodes.reductions import AxisList

CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}


@dataclass(frozen=True)
class Function:
    expand: Callable[..., Value]
    """Takes the builder, the operands, and the options as keywords."""
    operands: tuple[str, ...] = ("x",)
    options: Mapping[str, object] = field(default_factory=dict)
    """The arguments that must be plain numbers, with their defaults."""
    conditions: int = 0
    """How many of the first operands are conditions, and not numbers."""

    def usage(self, name: str) -> str:
        options = (f"{option}={default}" for option, default in self.options.items())
        return f"{name}({', '.join([*self.operands, *options])})"


def _primitive(name: str, *operands: str, conditions: int = 0) -> Function:
    return Function(lambda b, *xs: b.apply(name, *xs), operands or ("x",), {}, conditions)


def _reduction(reduce: Callable[..., Value]) -> Function:
    def expand(b: NodeBuilder, x: Value, *, axis: int | None, keepdims: bool) -> Value:
        return reduce(b, x, axes=None if axis is None else (axis,), keepdims=keepdims)

    return Function(expand, options={"axis": None, "keepdims": False})


def _followed(b: NodeBuilder, make: Callable[[], Value]) -> Value:
    """A value that is about to be reduced, whose padded steps must therefore be known."""
    start = len(b.ops)
    value = make()
    b.paddings.follow(b.ops[start:])
    return value


def _variance(b: NodeBuilder, x: Value, *, axes: AxisList, keepdims: bool) -> Value:
    def squares() -> Value:
        return arithmetic.square(b, x - reductions.mean(b, x, axes=axes, keepdims=True))

    return reductions.mean(b, _followed(b, squares), axes=axes, keepdims=keepdims)


def _deviation(b: NodeBuilder, x: Value, **over: Any) -> Value:
    return _root(b, _variance(b, x, **over))


def _norm(b: NodeBuilder, x: Value, **over: Any) -> Value:
    return _root(b, reductions.sum_(b, _followed(b, lambda: x * x), **over))


def _root(b: NodeBuilder, squares: Value) -> Value:
    """A square root whose slope at 0 is 0, as PyTorch's norm and std have it."""
    is_zero = squares <= 0
    return b.where(is_zero, 0, b.apply("sqrt", b.where(is_zero, 1, squares)))


def _logsumexp(b: NodeBuilder, x: Value, *, axes: AxisList, keepdims: bool) -> Value:
    peak = reductions.max_(b, x, axes=axes, keepdims=True)
    shares = _followed(b, lambda: b.apply("exp", x - peak))
    total = reductions.sum_(b, shares, axes=axes, keepdims=keepdims)
    return b.apply("log", total) + b.reshape(peak, total.shape)


def _clip(b: NodeBuilder, x: Value, low: Value, high: Value) -> Value:
    raised = b.where(x < low, low, x)
    return b.where(raised > high, high, raised)


def _transpose(b: NodeBuilder, x: Value) -> Value:
    if x.rank < 2:
        raise ShapeError("it needs at least two axes")
    return b.swap_last_axes(x)


def _sinh(b: NodeBuilder, x: Value) -> Value:
    return (b.apply("expm1", x) - b.apply("expm1", -x)) * 0.5


FUNCTIONS: dict[str, Function] = {
    **{name: _primitive(name) for name in ("relu", "sigmoid", "tanh", "softplus")},
    "gelu": Function(activations.gelu, options={"approximate": False}),
    "swish": Function(activations.swish),
    "mish": Function(activations.mish),
    "selu": Function(activations.selu),
    "elu": Function(activations.elu, options={"alpha": 1.0}),
    "leaky_relu": Function(activations.leaky_relu, options={"alpha": 0.01}),
    "soft_clip": Function(activations.soft_clip, options={"limit": 3.0}),
    "hard_sigmoid": Function(activations.hard_sigmoid, options={"alpha": 0.2, "beta": 0.5}),
    "hard_swish": Function(activations.hard_swish, options={"alpha": 1 / 6, "beta": 0.5}),
    "softsign": Function(lambda b, x: x / (b.apply("absolute", x) + 1)),
    "log_sigmoid": Function(lambda b, x: -b.apply("softplus", -x)),
    "softmax": Function(activations.softmax, options={"axis": -1}),
    "log_softmax": Function(activations.log_softmax, options={"axis": -1}),
    **{name: _primitive(name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "erf")},
    "log2": Function(lambda b, x: b.apply("log", x) / math.log(2)),
    "log10": Function(lambda b, x: b.apply("log", x) / math.log(10)),
    "rsqrt": Function(arithmetic.rsqrt),
    "square": Function(arithmetic.square),
    "pow": _primitive("power", "x", "y"),
    **{name: _primitive(name) for name in ("sin", "cos", "sign", "floor")},
    "tan": Function(lambda b, x: b.apply("sin", x) / b.apply("cos", x)),
    "sinh": Function(_sinh),
    "cosh": Function(lambda b, x: (b.apply("exp", x) + b.apply("exp", -x)) * 0.5),
    "abs": _primitive("absolute"),
    "ceil": Function(arithmetic.ceil),
    "round": Function(arithmetic.round_),
    "maximum": _primitive("maximum", "x", "y"),
    "minimum": _primitive("minimum", "x", "y"),
    "clip": Function(_clip, ("x", "min", "max")),
    "where": _primitive("select", "condition", "a", "b", conditions=1),
    "sum": _reduction(reductions.sum_),
    "mean": _reduction(reductions.mean),
    "max": _reduction(reductions.max_),
    "min": _reduction(reductions.min_),
    "var": _reduction(_variance),
    "std": _reduction(_deviation),
    "norm": _reduction(_norm),
    "logsumexp": _reduction(_logsumexp),
    "matmul": Function(products.matmul, ("x", "y")),
    "transpose": Function(_transpose),
    "detach": Function(lambda b, x: b.emit(Detach(), x)),
}

OPERATORS: dict[str, Function] = {
    "+": _primitive("add", "x", "y"),
    "-": _primitive("subtract", "x", "y"),
    "*": _primitive("multiply", "x", "y"),
    "/": _primitive("divide", "x", "y"),
    "//": Function(lambda b, x, y: b.apply("floor", x / y), ("x", "y")),
    # Python's remainder has the divisor's sign, and the primitive's has the dividend's.
    "%": Function(lambda b, x, y: x - y * b.apply("floor", x / y), ("x", "y")),
    "**": FUNCTIONS["pow"],
    "@": FUNCTIONS["matmul"],
    "<": _primitive("less", "x", "y"),
    "<=": _primitive("less_equal", "x", "y"),
    ">": Function(arithmetic.greater, ("x", "y")),
    ">=": Function(arithmetic.greater_equal, ("x", "y")),
    "==": _primitive("equal", "x", "y"),
    "!=": Function(arithmetic.not_equal, ("x", "y")),
    "and": _primitive("bitwise_and", "x", "y", conditions=2),
    "or": _primitive("bitwise_or", "x", "y", conditions=2),
    "not": Function(arithmetic.not_, conditions=1),
    "negate": _primitive("negate"),
}

_ALIASES = {
    "ln": "log",
    "silu": "swish",
    "clamp": "clip",
    "power": "pow",
    "absolute": "abs",
    "logistic": "sigmoid",
    "average": "mean",
    "stopgradient": "detach",
}
_BY_SPELLING = {name.replace("_", ""): name for name in FUNCTIONS} | _ALIASES


def function_name(spelling: str) -> str | None:
    """The function that a name means, whatever its case: LeakyReLU is leaky_relu."""
    return _BY_SPELLING.get(spelling.casefold().replace("_", ""))
