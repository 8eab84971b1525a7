"""Layers over sequences of (batch, time, features): attention and recurrence."""

import math
from collections.abc import Callable, Sequence

from gradloom.core.ir.primitives.loop import build_loop
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, can_match
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.settings import Flag, Integer
from gradloom.core.nodes.weights import INIT, TRAINABLE, Weights, fixed_length, require_layout

_RECURRENT = [Integer("units", 32, "The size of the state.", minimum=1), TRAINABLE, INIT]


def _features(x: Value) -> int:
    require_layout(x, "batch", "time", "features")
    return fixed_length(x.shape[2], "the last axis")


@node_type(
    "MultiHeadAttention",
    Family.LAYERS,
    [
        Integer("heads", 4, "The number of heads; it must divide the width.", minimum=1),
        Flag("causal", False, "Whether each step sees only itself and earlier ones."),
        TRAINABLE,
        INIT,
    ],
    aliases=["Attention", "MHA", "SelfAttention"],
)
def multi_head_attention(
    b: NodeBuilder,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    *,
    heads: int,
    causal: bool,
    trainable: bool,
    init: str,
) -> Value:
    """Lets each step of (batch, time, width) gather from others. With one input it attends to
    itself. weight holds the query, key and value projections side by side, and output_weight the
    last one."""
    key = key or query
    value = value or key
    width = _features(query)
    for other in (key, value):
        if _features(other) != width or not can_match(other.shape[0], query.shape[0]):
            raise ShapeError("all its inputs need the same batch size and width")
    if width % heads or width == 0:
        raise NodeError(f"has {heads} heads, which must divide its width of {width}")
    own = Weights(b, query, trainable, Initializer(init, width, width))
    weight, bias = own.weight(width, 3 * width), own.bias(3 * width)
    size = width // heads

    def by_head(x: Value, projection: Value, offset: Value) -> Value:
        projected = b.matmul(x, projection) + offset
        return b.move_axis(b.reshape(projected, (*x.shape[:2], heads, size)), 2, 1)

    queries, keys, values = map(by_head, (query, key, value), b.split(weight, 3), b.split(bias, 3))
    scores = b.matmul(queries * (1 / math.sqrt(size)), b.swap_last_axes(keys))
    if causal:
        asking = b.reshape(b.iota(query.shape[1]), (query.shape[1], 1))
        scores = b.where(b.iota(key.shape[1]) > asking, -math.inf, scores)
    gathered = b.move_axis(b.matmul(b.emit(Softmax(), scores), values), 1, 2)
    joined = b.reshape(gathered, query.shape)
    output = b.matmul(joined, own.weight(width, width, part="output_weight"))
    return output + own.bias(width, part="output_bias")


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
    features = _features(x)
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
