"""ONNX's LSTM, GRU and RNN as layers, one for each direction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import DraftNode, Operand, StaticValue, fixed
from gradloom.core.exchange.onnx_import.written_cells import (
    BIAS,
    LENGTHS,
    PEEPHOLES,
    STATES,
    USUAL_ACTIVATIONS,
    flipped,
    written_out,
)

# The place that each of the layer's gates has among ONNX's.
_GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2], "RNN": [0]}
_RUNS_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_LAST_CELL = 2


@converts(*_GATES)
def _recurrent(d: DraftBuilder, o: Operation) -> list[Operand]:
    is_batch_first, directions = o.get("layout", 0), _RUNS_BACKWARDS[o.get("direction", "forward")]
    o.unread.discard("hidden_size")  # the weights tell it
    x = o[0] if is_batch_first else d.transpose(o[0], [1, 0, 2])
    units, settings = fixed(o[2].shape[-1]), _layer_settings(o, len(directions))
    steps, lasts = [], []
    for index, is_reversed in enumerate(directions):
        start = [_start(d, o, port, index) for port in STATES[: 1 + (o.node.op_type == "LSTM")]]
        if settings is None:
            zero = StaticValue.of(np.zeros((), x.dtype))
            whole = [d.expand(state or zero, (x.shape[0], units)) for state in start]
            y, last = written_out(d, o, x, index, is_reversed, whole)
        else:
            y, last = _layer(d, o, flipped(d, x) if is_reversed else x, index, start, settings)
            y = flipped(d, y) if is_reversed else y
        steps.append(y)
        lasts.append([d.reshape(state, (x.shape[0], 1, units)) for state in last])
    every = d.reshape(_joined(d, steps, 2), (*x.shape[:2], len(directions), units))
    finals = [_joined(d, states, 1) for states in zip(*lasts, strict=True)]
    if is_batch_first:
        return [every, *finals]
    return [d.transpose(every, [1, 2, 0, 3]), *(d.transpose(last, [1, 0, 2]) for last in finals)]


def _layer_settings(o: Operation, directions: int) -> dict[str, Any] | None:
    """The settings of the layer that does the same, if one does."""
    kind, usual = o.node.op_type, USUAL_ACTIVATIONS[o.node.op_type] * directions
    activations = o.get("activations", usual)[: len(usual)]
    is_rectified = kind == "RNN" and activations == [b"Relu"] * directions
    is_usual = (activations == usual or is_rectified) and o.get("clip") is None
    resets_first = kind == "GRU" and not o.get("linear_before_reset", 0)
    has_more = o.get("input_forget", 0) or o.has(PEEPHOLES) or o.has(LENGTHS)
    if not is_usual or resets_first or has_more or not all(map(o.is_constant, (1, 2, BIAS))):
        return None
    o.unread -= {"activation_alpha", "activation_beta"}  # these functions have no numbers
    return {"units": o[2].shape[-1]} | ({"activation": "relu"} if is_rectified else {})


def _start(d: DraftBuilder, o: Operation, port: int, direction: int) -> Operand | None:
    """One direction's start state of (batch, units), or None for zeros."""
    if not o.has(port) or _is_zeros(o[port]):
        return None
    axis, one = o.get("layout", 0), o[port]
    if one.shape[axis] != 1:
        one = d.cut(one, axis, direction, direction + 1)
    return d.reshape(one, (one.shape[1 - axis], one.shape[2]))


def _is_zeros(x: Operand) -> bool:
    if isinstance(x, StaticValue):
        return not x.array.any()
    while x.type in ("BroadcastInDim", "SliceRange", "Reshape", "Cast"):
        x = x.parents[0]
    if x.type == "Parameter":
        return not x.tensors[""].any()
    return x.type == "Constant" and not np.any(x.settings["value"])


def _layer(
    d: DraftBuilder,
    o: Operation,
    x: Operand,
    direction: int,
    start: list[Operand | None],
    settings: dict[str, Any],
) -> tuple[Operand, Sequence[Operand]]:
    """Every step's hidden state, and the last states."""
    kind, weight = o.node.op_type, o.array(1)[direction]
    bias = o.array(BIAS)[direction] if o.has(BIAS) else np.zeros(2 * len(weight), weight.dtype)
    tensors = _tensors(kind, weight, o.array(2)[direction], bias)
    while start and start[-1] is None:
        start = start[:-1]
    states = [state or d.full([settings["units"]], 0, x.dtype) for state in start]
    y = d.add(kind, x, *states, tensors=tensors, **settings)
    if not o.gives(_LAST_CELL):
        return y, [d.cut(y, 1, -1, None)]
    both = replace(y, settings={**y.settings, "gives_cell": True}, dtype=None, lengths=None)
    steps, cell = (
        DraftNode("Element", d.name, [both], {"index": index}, dtype=y.dtype, lengths=lengths)
        for index, lengths in enumerate((y.shape, y.shape[::2]))
    )
    return steps, [d.cut(steps, 1, -1, None), cell]


def _tensors(kind: str, weight: Array, recurrent: Array, biases: Array) -> dict[str, Array]:
    def ordered(gates: Array) -> Array:
        parts = np.split(gates, len(_GATES[kind]))
        return np.concatenate([parts[place] for place in _GATES[kind]]).T

    tensors = {"weight": ordered(weight), "recurrent_weight": ordered(recurrent)}
    first, second = map(ordered, np.split(biases, 2))
    if kind == "GRU":
        return tensors | {"bias": first, "recurrent_bias": second}
    return tensors | {"bias": first + second}


def _joined(d: DraftBuilder, parts: Sequence[Operand], axis: int) -> Operand:
    return parts[0] if len(parts) == 1 else d.add("Concat", *parts, axis=axis)
