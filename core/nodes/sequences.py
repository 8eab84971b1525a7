"""Recurrent layers over sequences of (batch, time, features)."""

from collections.abc import Callable, Sequence

from gradloom.core.ir.primitives.loop import build_loop
from gradloom.core.ir.program import Value
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.settings import Integer
from gradloom.core.nodes.weights import INIT, TRAINABLE, Weights, sequence_width

_RECURRENT = [Integer("units", 32, "The size of the state.", minimum=1), TRAINABLE, INIT]


def _recur(
    b: NodeBuilder,
    driven: Value,
    units: int,
    states: int,
    step: Callable[..., Sequence[Value]],
) -> Value:
    """Runs `step(driven[t], *state)` over time from zeros, and stacks the first state."""

    def body(_: Value, state: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
        following = step(rows[0], *state)
        return [*following, following[0]]

    time, batch, _ = driven.shape
    start = [b.full((batch, units), 0, driven.dtype) for _ in range(states)]
    loop = build_loop(b, body, carried=start, scanned=[driven], length=time)
    return b.move_axis(loop.stacked[0], 0, 1)


def _gates(
    b: NodeBuilder, x: Value, units: int, count: int, trainable: bool, init: str
) -> tuple[Weights, Value, Value]:
    """The weights, the input's part of every gate for all steps at once, and the state's weight."""
    features = sequence_width(x)
    own = Weights(b, x, trainable, Initializer(init, units, units))
    driven = b.matmul(b.move_axis(x, 1, 0), own.weight(features, count * units))
    driven += own.bias(count * units)
    return own, driven, own.weight(units, count * units, part="recurrent_weight")


@node_type("LSTM", Family.LAYERS, _RECURRENT, aliases=["RNN", "Recurrent"])
def lstm(b: NodeBuilder, x: Value, *, units: int, trainable: bool, init: str) -> Value:
    """Reads (batch, time, features) step by step with a gated memory, and returns every step's
    state. weight, recurrent_weight and bias hold the input, forget, cell and output gates."""
    _, driven, recurrent = _gates(b, x, units, 4, trainable, init)

    def step(now: Value, hidden: Value, cell: Value) -> list[Value]:
        admit, keep, candidate, emit = b.split(now + b.matmul(hidden, recurrent), 4)
        admit, keep, emit = (b.apply("sigmoid", gate) for gate in (admit, keep, emit))
        cell = keep * cell + admit * b.apply("tanh", candidate)
        return [emit * b.apply("tanh", cell), cell]

    return _recur(b, driven, units, 2, step)


@node_type("GRU", Family.LAYERS, _RECURRENT, aliases=["RNN", "Recurrent"])
def gru(b: NodeBuilder, x: Value, *, units: int, trainable: bool, init: str) -> Value:
    """A lighter LSTM. weight, recurrent_weight, bias and recurrent_bias hold the reset, update and
    new gates."""
    own, driven, recurrent = _gates(b, x, units, 3, trainable, init)
    recurrent_bias = own.bias(3 * units, part="recurrent_bias")

    def step(now: Value, hidden: Value) -> list[Value]:
        seen, recalled = b.split(now, 3), b.split(b.matmul(hidden, recurrent) + recurrent_bias, 3)
        reset, update = (b.apply("sigmoid", seen[gate] + recalled[gate]) for gate in range(2))
        candidate = b.apply("tanh", seen[2] + reset * recalled[2])
        return [candidate + update * (hidden - candidate)]

    return _recur(b, driven, units, 1, step)
