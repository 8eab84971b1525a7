"""The primitives of an inference program in ONNX operators. Every node type lowers to these."""

from collections.abc import Sequence
from typing import Any

from gradloom.core.base.dtypes import HALVES, working_dtype
from gradloom.core.exchange.onnx_export.elementwise import apply
from gradloom.core.exchange.onnx_export.writer import Writer
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, Iota, SetRow
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Mean, Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.storage import Constant
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.primitives.windows import (
    Convolution,
    MaxPool,
    SumPool,
    TransposedConvolution,
    Window,
)
from gradloom.core.ir.program import Op
from gradloom.core.ir.types import Dim


def translate(w: Writer, op: Op, operands: Sequence[str]) -> str:
    """Writes one operation, and gives the name of its first result."""
    dtype = op.result.dtype
    match op.primitive:
        case Constant(array):
            return w.constant(array, dtype)
        case Iota(tensor):
            return _iota(w, tensor.shape[0], dtype)
        case Elementwise(function):
            given = working_dtype(op.operands[-1].dtype)
            return apply(w, function.name, operands, given, working_dtype(dtype))
        case Cast():
            return w.rounded(operands[0], dtype) if dtype in HALVES else w.cast(operands[0], dtype)
        case Detach():
            return operands[0]
        case Reshape(shape):
            return w.reshape(operands[0], op.operands[0].shape, shape)
        case Transpose(axes):
            return w.add("Transpose", *operands, perm=axes)
        case Broadcast(shape):
            given_shape = (1,) * (len(shape) - op.operands[0].rank) + op.operands[0].shape
            repeats = [
                1 if isinstance(new, str) and old != 1 else new
                for old, new in zip(given_shape, shape, strict=True)
            ]
            return w.add("Expand", *operands, w.lengths(repeats))
        case Slice(axis, start, int(length), step):
            stop = start + length * step
            runs_out = length > 0 and (stop < 0) != (start < 0)
            return w.slice(operands[0], axis, start, None if runs_out else stop, step)
        case Concat(axis):
            return w.add("Concat", *operands, axis=axis)
        case Gather(axis):
            return w.add("Gather", operands[0], _index(w, op, operands, 1), axis=axis)
        case SetRow():
            place = w.reshape(w.cast(operands[2], "int64"), op.operands[2].shape, (1,))
            return w.add("ScatterND", operands[0], place, operands[1])
        case Sum(()) | Extreme(_, ()):
            return operands[0]
        case Mean(axes):
            return w.add("ReduceMean", *operands, w.constant(axes))
        case Sum(axes):
            return w.add("ReduceSum", *operands, w.constant(axes))
        case Extreme(kind, axes):
            operator = "ReduceMax" if kind == "maximum" else "ReduceMin"
            return w.add(operator, *operands, w.constant(axes))
        case ArgExtreme(kind, axis):
            return w.add("ArgMax" if kind == "max" else "ArgMin", *operands, axis=axis)
        case MatMul():
            return w.add("MatMul", *operands)
        case Softmax(log):
            return w.add("LogSoftmax" if log else "Softmax", *operands, axis=-1)
        case CrossEntropy():
            last = w.constant([-1])
            labels = w.add("Unsqueeze", _index(w, op, operands, 1), last)
            logs = w.add("LogSoftmax", operands[0], axis=-1)
            picked = w.add("GatherElements", logs, labels, axis=op.operands[1].rank)
            return w.add("Neg", w.add("Squeeze", picked, last))
        case Convolution(window, groups):
            return w.add("Conv", *operands, group=groups, **sliding(window))
        case TransposedConvolution(window, groups, _, extra):
            attributes = sliding(window) | {"group": groups, "output_padding": extra}
            return w.add("ConvTranspose", *operands, **attributes)
        case MaxPool(window):
            return w.add("MaxPool", *operands, **sliding(window))
        case SumPool(window):
            taps = w.constant(window.kernel[0] * window.kernel[1], dtype)
            return w.add("Mul", average_pool(w, operands[0], window), taps)
    raise w.refusal(f"ONNX has no operator for its {type(op.primitive).__name__}")


def sliding(window: Window, axes: int = 2) -> dict[str, Any]:
    """The attributes of a window over its last axes."""
    attributes = {
        "kernel_shape": window.kernel[-axes:],
        "strides": window.stride[-axes:],
        "pads": window.padding[-axes:] * 2,
    }
    return attributes | (
        {} if window.dilation == (1, 1) else {"dilations": window.dilation[-axes:]}
    )


def average_pool(w: Writer, x: str, window: Window) -> str:
    return w.add("AveragePool", x, count_include_pad=1, **sliding(window))


def _iota(w: Writer, length: Dim, dtype: str | None) -> str:
    positions = w.add("Range", w.constant(0), w.scalar(w.lengths([length])), w.constant(1))
    return positions if dtype == "int64" else w.cast(positions, working_dtype(dtype))


def _index(w: Writer, op: Op, operands: Sequence[str], place: int) -> str:
    is_signed = op.operands[place].dtype in ("int32", "int64")
    return operands[place] if is_signed else w.cast(operands[place], "int64")
