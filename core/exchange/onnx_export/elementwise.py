"""The engine's scalar functions in ONNX operators."""

from collections.abc import Callable, Sequence

from gradloom.core.base.dtypes import FLOATS, numpy_dtype
from gradloom.core.exchange.onnx_export.writer import Writer

_OPERATORS = {
    "negate": "Neg",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "integer_divide": "Div",
    "power": "Pow",
    "integer_power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "absolute": "Abs",
    "sign": "Sign",
    "floor": "Floor",
    "nearest": "Round",
    "sin": "Sin",
    "cos": "Cos",
    "erf": "Erf",
    "softplus": "Softplus",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "select": "Where",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
}
_ON_BOOLS = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor"}
# ONNX or onnxruntime lacks these for bools or unsigned integers, and a cast does not alter them.
_THROUGH_INT64 = {
    "bool": ("less", "less_equal", "select"),
    "uint32": ("negate", "select", "integer_power"),
    "uint64": ("negate", "select", "integer_power"),
}


def apply(w: Writer, function: str, operands: Sequence[str], dtype: str, yields: str) -> str:
    """Writes one elementwise function. `dtype` is that of the operands, apart from a condition."""
    if function in _THROUGH_INT64.get(dtype, ()):
        kept = 1 if function == "select" else 0
        wide = [*operands[:kept], *(w.cast(x, "int64") for x in operands[kept:])]
        return w.cast(w.add(_OPERATORS[function], *wide), yields)
    if dtype == "bool" and function in _ON_BOOLS:
        return w.add(_ON_BOOLS[function], *operands)
    if function == "relu" and dtype not in FLOATS:
        return w.add("Max", *operands, w.constant(0, dtype))
    if function in _OPERATORS:
        return w.add(_OPERATORS[function], *operands)
    if function not in _COMPOSED:
        raise w.refusal(f"ONNX has no operator for {function}")
    return _COMPOSED[function](w, dtype, *operands)


def _log1p(w: Writer, dtype: str, x: str) -> str:
    """log(1 + x). Near 0, what was lost in rounding 1 + x is added back."""
    one = w.constant(1, dtype)
    total = w.add("Add", x, one)
    log, lost = w.add("Log", total), w.add("Sub", x, w.add("Sub", total, one))
    return _near_zero(w, dtype, x, w.add("Add", log, w.add("Div", lost, total)), log)


def _expm1(w: Writer, dtype: str, x: str) -> str:
    """exp(x) - 1. Near 0, tanh(x / 2) (exp(x) + 1) does not cancel."""
    one, exp = w.constant(1, dtype), w.add("Exp", x)
    tanh = w.add("Tanh", w.add("Mul", x, w.constant(0.5, dtype)))
    small = w.add("Mul", tanh, w.add("Add", exp, one))
    return _near_zero(w, dtype, x, small, w.add("Sub", exp, one))


def _near_zero(w: Writer, dtype: str, x: str, near: str, far: str) -> str:
    return w.add("Where", w.add("Less", w.add("Abs", x), w.constant(0.5, dtype)), near, far)


def _remainder(w: Writer, dtype: str, left: str, right: str) -> str:
    return w.add("Mod", left, right, fmod=1)


def _integer_remainder(w: Writer, dtype: str, left: str, right: str) -> str:
    """An exact remainder, as onnxruntime's Mod goes through float64."""
    return w.add("Sub", left, w.add("Mul", w.add("Div", left, right), right))


def _binary_cross_entropy(w: Writer, dtype: str, probability: str, target: str) -> str:
    floor = w.constant(-100, dtype)
    log_yes = w.add("Max", w.add("Log", probability), floor)
    log_no = w.add("Max", _log1p(w, dtype, w.add("Neg", probability)), floor)
    against = w.add("Mul", w.add("Sub", target, w.constant(1, dtype)), log_no)
    return w.add("Sub", against, w.add("Mul", target, log_yes))


def _logit_cross_entropy(w: Writer, dtype: str, logit: str, target: str) -> str:
    return w.add("Sub", w.add("Softplus", logit), w.add("Mul", logit, target))


def _shift(w: Writer, dtype: str, x: str, places: str, direction: str) -> str:
    """A bit shift. BitShift takes only unsigned integers, and leaves too many places undefined."""
    bits, count = w.cast(x, "uint64"), w.cast(places, "uint64")
    width = w.constant(8 * numpy_dtype(dtype).itemsize, "uint64")
    fits = w.cast(w.add("Less", count, width), "uint64")
    shifted = w.add("BitShift", bits, w.add("Mul", count, fits), direction=direction)
    return w.cast(w.add("Mul", shifted, fits), dtype)


def _shift_left(w: Writer, dtype: str, x: str, places: str) -> str:
    return _shift(w, dtype, x, places, "LEFT")


def _shift_right(w: Writer, dtype: str, x: str, places: str) -> str:
    if dtype.startswith("u"):
        return _shift(w, dtype, x, places, "RIGHT")
    # A negative number is shifted as its complement, so that ones come in from the left.
    flip = w.add("Neg", w.cast(w.add("Less", x, w.constant(0, dtype)), dtype))
    shifted = _shift(w, dtype, w.add("BitwiseXor", x, flip), places, "RIGHT")
    return w.add("BitwiseXor", shifted, flip)


_COMPOSED: dict[str, Callable[..., str]] = {
    "log1p": _log1p,
    "expm1": _expm1,
    "remainder": _remainder,
    "integer_remainder": _integer_remainder,
    "binary_cross_entropy": _binary_cross_entropy,
    "logit_cross_entropy": _logit_cross_entropy,
    "shift_left": _shift_left,
    "shift_right": _shift_right,
}
