"""Traces a computed length back to the axis that it was measured on.

Two trials cannot tell h // 2 from (h + 1) // 2, so a length without a name is known only by this.
"""

import math
from typing import NamedTuple

import numpy as np

from gradloom.core.exchange.onnx_import.operation import Operation, ValueScope
from gradloom.core.exchange.onnx_import.values import Operand, StaticValue, fixed

_HANDING_ON = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Floor")


class Measured(NamedTuple):
    """The length of a tensor's axis times a factor, rounded down."""

    tensor: Operand
    axis: int
    factor: float = 1


def origin_of(scope: ValueScope, name: str, index: int) -> Measured | float | None:
    """What one entry of a list of lengths is: measured, a fixed number, or None if neither."""
    value = scope.values[name]
    if isinstance(value, StaticValue):
        first, second = (array.ravel()[index] for array in value.trials)
        if first == second:
            return float(first)
    if name not in scope.makers:
        return None
    o = Operation(scope.makers[name], scope)
    operator, inputs = o.node.op_type, o.node.input
    if operator == "Shape":
        return Measured(o[0], range(len(o[0].shape))[o.get("start") : o.get("end")][index])
    if not o.operands or any(len(operand.shape) > 1 for operand in o.operands):
        return None
    if operator in _HANDING_ON:
        return origin_of(scope, inputs[0], index)
    if operator == "Gather":
        return origin_of(scope, inputs[0], int(o.array(1).ravel()[index]) % _count(o[0]))
    if operator == "Slice":
        (start,), (stop,) = o.integers(1, "starts"), o.integers(2, "ends")
        (step,) = o.integers(4) or [1]
        return origin_of(scope, inputs[0], range(_count(o[0]))[start:stop:step][index])
    if operator == "Concat":
        places = [(part, n) for part in inputs for n in range(_count(scope.values[part]))]
        return origin_of(scope, *places[index])
    if operator in ("Mul", "Div"):
        left, right = (origin_of(scope, n, index % _count(scope.values[n])) for n in inputs)
        if operator == "Div":
            return _times(left, _reciprocal(right))
        return _times(left, right) or _times(right, left)
    return None


def _count(x: Operand) -> int:
    return math.prod(map(fixed, x.shape))


def _reciprocal(divisor: object) -> float | None:
    """None if it would round down in float32, and so make a whole quotient one too small."""
    if not isinstance(divisor, float) or float(np.float32(1 / divisor)) * divisor < 1:
        return None
    return 1 / divisor


def _times(length: object, factor: object) -> Measured | None:
    """A length that may have been rounded takes no further factor."""
    if isinstance(length, Measured) and isinstance(factor, float) and length.factor % 1 == 0:
        return length._replace(factor=length.factor * factor)
    return None
