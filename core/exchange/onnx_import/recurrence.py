"""ONNX's LSTM and GRU as layers, one for each direction."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import Operand, StaticValue, UnsupportedError

# The place that each of the layer's gates has among ONNX's.
_GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2]}
_ACTIVATIONS = {"LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"]}
_RUNS_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_BIAS, _LENGTHS, _STATES, _PEEPHOLES = 3, 4, (5, 6), 7


@converts("LSTM", "GRU")
def _recurrent(d: DraftBuilder, o: Operation) -> list[Operand]:
    kind, is_batch_first = o.node.op_type, o.get("layout", 0)
    directions = _RUNS_BACKWARDS[o.get("direction", "forward")]
    _require_plain(o, len(directions))
    x = o[0] if is_batch_first else d.transpose(o[0], [1, 0, 2])
    weights, recurrent = o.array(1), o.array(2)
    units, steps, lasts = recurrent.shape[-1], [], []
    bias = o.array(_BIAS) if o.has(_BIAS) else np.zeros_like(weights[..., 0]).repeat(2, axis=1)
    for index, is_reversed in enumerate(directions):
        tensors = _tensors(kind, weights[index], recurrent[index], bias[index])
        y = d.add(kind, _flipped(d, x) if is_reversed else x, tensors=tensors, units=units)
        lasts.append(d.cut(y, 1, -1, None))
        steps.append(_flipped(d, y) if is_reversed else y)
    every = d.reshape(_joined(d, steps, 2), (*x.shape[:2], len(directions), units))
    last = _joined(d, lasts, 1)
    if is_batch_first:
        return [every, last]
    return [d.transpose(every, [1, 2, 0, 3]), d.transpose(last, [1, 0, 2])]


def _require_plain(o: Operation, directions: int) -> None:
    o.unread.discard("hidden_size")  # the weights tell it
    usual = _ACTIVATIONS[o.node.op_type] * directions
    if o.get("activations", usual) != usual or o.get("input_forget", 0) or o.has(_PEEPHOLES):
        raise UnsupportedError("its gates are not the usual ones")
    if o.node.op_type == "GRU" and not o.get("linear_before_reset", 0):
        raise UnsupportedError("it resets its state before the product (linear_before_reset = 0)")
    if o.has(_LENGTHS):
        raise UnsupportedError("its sequences have lengths of their own")
    if not all(_is_zeros(o[index]) for index in _STATES if o.has(index)):
        raise UnsupportedError("its state does not start from zeros")
    if o.gives(2):
        raise UnsupportedError("it also gives its cell's memory")


def _is_zeros(x: Operand) -> bool:
    if isinstance(x, StaticValue):
        return not x.array.any()
    while x.type in ("BroadcastInDim", "SliceRange", "Reshape", "Cast"):
        x = x.parents[0]
    if x.type == "Parameter":
        return not x.tensors[""].any()
    return x.type == "Constant" and not np.any(x.settings["value"])


def _tensors(kind: str, weight: Array, recurrent: Array, biases: Array) -> dict[str, Array]:
    def ordered(gates: Array) -> Array:
        parts = np.split(gates, len(_GATES[kind]))
        return np.concatenate([parts[place] for place in _GATES[kind]]).T

    tensors = {"weight": ordered(weight), "recurrent_weight": ordered(recurrent)}
    first, second = map(ordered, np.split(biases, 2))
    if kind == "LSTM":
        return tensors | {"bias": first + second}
    return tensors | {"bias": first, "recurrent_bias": second}


def _flipped(d: DraftBuilder, x: Operand) -> Operand:
    return d.cut(x, 1, -1, None, -1)


def _joined(d: DraftBuilder, parts: Sequence[Operand], axis: int) -> Operand:
    return parts[0] if len(parts) == 1 else d.add("Concat", *parts, axis=axis)
