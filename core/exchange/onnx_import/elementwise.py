"""Operators that work on each element by itself."""

import math
from functools import reduce

import numpy as np

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.layers import with_bias
from gradloom.core.exchange.onnx_import.model_file import dtype_name
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.reductions import log_softmax, written_out_log_softmax
from gradloom.core.exchange.onnx_import.values import Operand, StaticValue, UnsupportedError
from gradloom.core.nodes.activations import SELU_ALPHA, SELU_SCALE

_SAME_NAME = (
    "Neg Abs Sign Floor Ceil Round Sqrt Exp Log Log1p Sin Cos Erf Sigmoid Tanh Softplus HardSwish "
    "Equal Less Greater And Or Xor Not Where"
)
_DIRECT = {name: name for name in _SAME_NAME.split()} | {
    "Relu": "ReLU",
    "LessOrEqual": "LessEqual",
    "GreaterOrEqual": "GreaterEqual",
    "BitwiseAnd": "And",
    "BitwiseOr": "Or",
    "BitwiseXor": "Xor",
    "BitwiseNot": "Not",
}
_WITH_NUMBERS = {
    "LeakyRelu": ("LeakyReLU", {"alpha": 0.01}),
    "Elu": ("ELU", {"alpha": 1.0}),
    "HardSigmoid": ("HardSigmoid", {"alpha": 0.2, "beta": 0.5}),
}


@converts(*_DIRECT)
def _direct(d: DraftBuilder, o: Operation) -> Operand:
    if o.node.op_type == "Relu" and o[0].dtype not in (*FLOATS, None):
        return d.add("Maximum", o[0], 0)
    return d.add(_DIRECT[o.node.op_type], *o.operands)


@converts(*_WITH_NUMBERS)
def _activation(d: DraftBuilder, o: Operation) -> Operand:
    type_name, defaults = _WITH_NUMBERS[o.node.op_type]
    settings = {name: o.number(name, default) for name, default in defaults.items()}
    return d.add(type_name, o[0], tensors=None, **settings)


def _scalar(x: Operand) -> float | None:
    if isinstance(x, StaticValue) and not x.shape and x.dtype in FLOATS and not x.varies:
        number = float(str(x.array)) if x.dtype == "float32" else float(x.array)
        return number if math.isfinite(number) else None
    return None


@converts("Add", "Sub", "Mul", "Div")
def _arithmetic(d: DraftBuilder, o: Operation) -> Operand:
    operator = o.node.op_type
    if operator == "Sub" and (axis := written_out_log_softmax(o[0], o[1])) is not None:
        return log_softmax(d, o, o[0], axis)
    for main, other in ((0, 1), (1, 0)) if operator in ("Add", "Mul") else ((0, 1),):
        if (scalar := _scalar(o[other])) is not None:
            return d.add(f"Scalar{operator}", o[main], scalar=scalar)
        if operator == "Add" and o.owns(main) and (layer := with_bias(o[main], o[other])):
            return layer
    return d.add(operator, o[0], o[1])


@converts("Pow")
def _pow(d: DraftBuilder, o: Operation) -> Operand:
    base, exponent = o[0], o[1]
    if _scalar(exponent) == 2:
        return d.add("Square", base)
    if base.dtype not in FLOATS and exponent.dtype in FLOATS:
        return d.cast(
            d.add("Pow", d.cast(base, "float64"), d.cast(exponent, "float64")), base.dtype
        )
    return d.add("Pow", base, d.cast(exponent, base.dtype))


@converts("Mod")
def _mod(d: DraftBuilder, o: Operation) -> Operand:
    rest = d.add("Mod", o[0], o[1])
    if o.get("fmod", 0):
        return rest
    signs_differ = d.add("Xor", d.add("Less", rest, 0), d.add("Less", o[1], 0))
    wraps = d.add("And", signs_differ, d.add("NotEqual", rest, 0))
    return d.add("Where", wraps, d.add("Add", rest, o[1]), rest)


@converts("Min", "Max", "Sum", "Mean")
def _of_many(d: DraftBuilder, o: Operation) -> Operand:
    type_name = {"Min": "Minimum", "Max": "Maximum"}.get(o.node.op_type, "Add")
    result = reduce(lambda left, right: d.add(type_name, left, right), o.operands)
    if o.node.op_type == "Mean":
        return d.add("ScalarDiv", result, scalar=len(o.operands))
    return result


@converts("Clip")
def _clip(d: DraftBuilder, o: Operation) -> Operand:
    x = o[0]
    bounds = {name: o[port] for port, name in ((1, "min"), (2, "max")) if o.has(port)}
    numbers = {name: _scalar(bound) for name, bound in bounds.items()}
    if None not in numbers.values():
        low, high = (numbers.get(name, o.get(name)) for name in ("min", "max"))
        return d.add("Clip", x, min=low, max=high)
    for name, bound in bounds.items():
        x = d.add("Maximum" if name == "min" else "Minimum", x, bound)
    return x


@converts("Gelu")
def _gelu(d: DraftBuilder, o: Operation) -> Operand:
    return d.add("GELU", o[0], approximate=o.get("approximate", "none") != "none")


@converts("Swish")
def _swish(d: DraftBuilder, o: Operation) -> Operand:
    if (alpha := o.number("alpha", 1)) == 1:
        return d.add("Swish", o[0])
    return d.add("Mul", o[0], d.add("Sigmoid", d.add("ScalarMul", o[0], scalar=alpha)))


@converts("Selu")
def _selu(d: DraftBuilder, o: Operation) -> Operand:
    alpha, scale = o.get("alpha", SELU_ALPHA), o.get("gamma", SELU_SCALE)
    if math.isclose(alpha, SELU_ALPHA, rel_tol=1e-7) and math.isclose(
        scale, SELU_SCALE, rel_tol=1e-7
    ):
        return d.add("SELU", o[0])
    return d.add("ScalarMul", d.add("ELU", o[0], alpha=alpha), scalar=scale)


@converts("Mish")
def _mish(d: DraftBuilder, o: Operation) -> Operand:
    return d.add("Mish", o[0])


@converts("PRelu")
def _prelu(d: DraftBuilder, o: Operation) -> Operand:
    return d.add("Where", d.add("Less", o[0], 0), d.add("Mul", o[0], o[1]), o[0])


@converts("Reciprocal")
def _reciprocal(d: DraftBuilder, o: Operation) -> Operand:
    return d.add("Div", 1, o[0])


@converts("IsNaN")
def _is_nan(d: DraftBuilder, o: Operation) -> Operand:
    return d.add("NotEqual", o[0], o[0])


@converts("IsInf")
def _is_inf(d: DraftBuilder, o: Operation) -> Operand:
    high = math.inf if o.get("detect_positive", 1) else math.nan
    low = -math.inf if o.get("detect_negative", 1) else math.nan
    return d.add("Or", d.add("Equal", o[0], high), d.add("Equal", o[0], low))


@converts("BitShift")
def _bit_shift(d: DraftBuilder, o: Operation) -> Operand:
    return d.add("ShiftLeft" if o.get("direction") == "LEFT" else "ShiftRight", o[0], o[1])


@converts("Cast", "CastLike")
def _cast(d: DraftBuilder, o: Operation) -> Operand:
    o.unread -= {"saturate", "round_mode"}  # they concern 8-bit floats only
    dtype = o[1].dtype if o.has(1) else dtype_name(o.get("to"))
    if dtype is None:
        raise UnsupportedError("it needs the dtype of a placeholder's result")
    x = o[0]
    if isinstance(x, StaticValue) and not x.is_weight and not x.varies:
        return StaticValue.of(x.array.astype(dtype))
    return d.cast(x, dtype)


@converts("Identity")
def _identity(d: DraftBuilder, o: Operation) -> Operand:
    x = o[0]
    # PyTorch stores weights that happen to be equal once, and names the others by an Identity.
    return StaticValue(x.trials, d.name, x.is_weight) if isinstance(x, StaticValue) else x


@converts("Constant")
def _constant(d: DraftBuilder, o: Operation) -> Operand:
    kinds = {"float": "float32", "floats": "float32", "int": "int64", "ints": "int64"}
    for kind, dtype in kinds.items():
        if (numbers := o.get(f"value_{kind}")) is not None:
            return StaticValue.of(np.array(numbers, dtype))
    if (value := o.get("value")) is None:
        raise UnsupportedError("it holds text or a sparse tensor")
    return StaticValue.of(value)
