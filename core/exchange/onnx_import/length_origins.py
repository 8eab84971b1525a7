"""Traces a computed length back to the axis that it was measured on.

Two trials cannot tell h // 2 from (h + 1) // 2, so a length without a name is known only by this.
"""

import math
from operator import add, mul, sub, truediv
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import INTEGERS
from gradloom.core.exchange.onnx_import.operation import Operation, ValueScope
from gradloom.core.exchange.onnx_import.values import Operand, StaticValue, fixed

_HANDING_ON = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Floor")
_ARITHMETIC = {"Add": add, "Sub": sub, "Mul": mul, "Div": truediv}


class DerivedLength(NamedTuple):
    """(length + offset) // divisor * factor, rounded down, for the length of a tensor's axis."""

    tensor: Operand
    axis: int
    offset: int = 0
    divisor: int = 1
    factor: float = 1


def origin_of(scope: ValueScope, name: str, index: int) -> DerivedLength | float | None:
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
        return DerivedLength(o[0], range(len(o[0].shape))[o.get("start") : o.get("end")][index])
    if not o.operands or any(len(operand.shape) > 1 for operand in o.operands):
        return None
    if operator in _HANDING_ON:
        origin = origin_of(scope, inputs[0], index)
        rounds = operator == "Floor" or value.dtype in INTEGERS
        return float(math.floor(origin)) if rounds and isinstance(origin, float) else origin
    if operator == "Gather":
        return origin_of(scope, inputs[0], int(o.array(1).ravel()[index]) % _count(o[0]))
    if operator == "Slice":
        (start,), (stop,) = o.integers(1, "starts"), o.integers(2, "ends")
        (step,) = o.integers(4) or [1]
        return origin_of(scope, inputs[0], range(_count(o[0]))[start:stop:step][index])
    if operator == "Concat":
        places = [(part, n) for part in inputs for n in range(_count(scope.values[part]))]
        return origin_of(scope, *places[index])
    if operator in _ARITHMETIC:
        left, right = (origin_of(scope, n, index % _count(scope.values[n])) for n in inputs)
        if operator in ("Add", "Mul") and isinstance(right, DerivedLength):
            left, right = right, left
        if isinstance(left, DerivedLength) and isinstance(right, float):
            return _combined(operator, left, right, o[0].dtype in INTEGERS)
        if isinstance(left, float) and isinstance(right, float):
            result = float(_ARITHMETIC[operator](left, right))
            return float(math.trunc(result)) if o[0].dtype in INTEGERS else result
    return None


def _count(x: Operand) -> int:
    return math.prod(map(fixed, x.shape))


def _combined(
    operator: str, length: DerivedLength, number: float, are_whole: bool
) -> DerivedLength | None:
    if length.factor % 1:  # it may have been rounded since
        return None
    if operator == "Mul":
        return length._replace(factor=length.factor * number)
    if operator == "Div":
        if are_whole and length.factor == 1 and number > 0:
            return length._replace(divisor=length.divisor * int(number))
        factor = length.factor / number
        # If float32 rounded it down, a whole quotient would come out one too small.
        return length._replace(factor=factor) if float(np.float32(factor)) >= factor else None
    steps, rest = divmod(number if operator == "Add" else -number, length.factor)
    return None if rest else length._replace(offset=length.offset + int(steps) * length.divisor)
