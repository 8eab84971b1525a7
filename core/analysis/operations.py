"""How much arithmetic a primitive does. A multiplication and an addition count as one each."""

import math

from gradloom.core.ir.primitives.elementwise import Elementwise
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool, TransposedConvolution
from gradloom.core.ir.program import Op
from gradloom.core.ir.types import elements

# For each element: the maximum, a subtraction, exp, the sum, and a division or subtraction.
_SOFTMAX_STEPS = 5


def operations(op: Op) -> int:
    """Moving, casting and looking up values count as none."""
    match op.primitive:
        case Elementwise():
            return elements(op.result.shape)
        case Sum() | Extreme() | ArgExtreme():
            return elements(op.operands[0].shape)
        case Softmax() | CrossEntropy():
            return _SOFTMAX_STEPS * elements(op.operands[0].shape)
        case MatMul():
            return 2 * elements(op.result.shape) * elements(op.operands[0].shape[-1:])
        case Convolution():
            return 2 * elements(op.result.shape) * elements(op.operands[1].shape[1:])
        case TransposedConvolution():
            return 2 * elements(op.operands[0].shape) * elements(op.operands[1].shape[1:])
        case SumPool(window) | MaxPool(window):
            return elements(op.result.shape) * math.prod(window.kernel)
        case _:
            return 0
