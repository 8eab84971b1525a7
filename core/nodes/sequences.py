"""Recurrent layers over sequences of (batch, time, features)."""

from collections.abc import Callable, Sequence

from gradloom.core.ir.primitives.recurrence import GATE_COUNTS, Gru, Lstm, Recurrence, scan_cell
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, can_match, common_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, Result, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.settings import Choice, Flag, Integer
from gradloom.core.nodes.weights import INIT, TRAINABLE, Weights, sequence_width

_RECURRENT = [Integer("units", 32, "The size of the state.", minimum=1), TRAINABLE, INIT]


def _weights(
    b: NodeBuilder, layer: Recurrence | None, x: Value, units: int, trainable: bool, init: str
) -> list[Value]:
    """The weights of a gated layer, or of one without gates."""
    features, width = sequence_width(x), (GATE_COUNTS[layer.cell] if layer else 1) * units
    own = Weights(b, x, trainable, Initializer(init, units, units))
    weights = [own.weight(features, width), own.bias(width)]
    weights.append(own.weight(units, width, part="recurrent_weight"))
    if isinstance(layer, Gru):
        weights.append(own.bias(width, part="recurrent_bias"))
    return weights


def _start(b: NodeBuilder, x: Value, units: int, state: Value | None) -> Value:
    batch = x.shape[0]
    if state is None:
        return b.full((batch, units), 0, x.dtype)
    common_dtype(x.type, state.type)
    rows = state.shape[0] if state.rank == 2 else 1
    is_wide = state.rank in (1, 2) and can_match(state.shape[-1], units)
    if not is_wide or not (rows == 1 or can_match(rows, batch)):
        raise ShapeError(f"a start state must have the shape ({batch}, {units}) or ({units},)")
    return b.broadcast(state, (batch, units))


def _scan(
    b: NodeBuilder,
    step: Callable[..., list[Value]],
    x: Value,
    weights: Sequence[Value],
    start: Sequence[Value],
) -> tuple[Value, Sequence[Value]]:
    """The layer as a loop. Padded steps repeat the state, so the last step has the text's last."""
    padding = b.paddings.of_sequence(x)
    is_kept = padding.kept_in(b, 3) if padding else None
    steps, last = scan_cell(b, step, [x, *weights], start, is_kept)
    return b.paddings.mark(steps, padding), last


@node_type(
    "LSTM",
    Family.LAYERS,
    [
        *_RECURRENT,
        Flag("gives_cell", False, "Whether to give a tuple: the steps, and the last cell state."),
    ],
    aliases=["RNN", "Recurrent"],
)
def lstm(
    b: NodeBuilder,
    x: Value,
    hidden: Value | None = None,
    cell: Value | None = None,
    *,
    units: int,
    trainable: bool,
    init: str,
    gives_cell: bool,
) -> Result:
    """Reads (batch, time, features) step by step with a gated memory, and returns every step's
    state. It starts from zeros, or from a hidden and a cell state of (batch, units). weight,
    recurrent_weight and bias hold the input, forget, cell and output gates."""
    layer = Lstm()
    weights = _weights(b, layer, x, units, trainable, init)
    if hidden is None and not gives_cell and not b.paddings.of_sequence(x):
        return b.composite(layer, x, *weights)[0]
    start = [_start(b, x, units, state) for state in (hidden, cell)]
    steps, (_, last_cell) = _scan(b, layer.step, x, weights, start)
    return (steps, last_cell) if gives_cell else steps


@node_type("GRU", Family.LAYERS, _RECURRENT, aliases=["RNN", "Recurrent"])
def gru(
    b: NodeBuilder, x: Value, hidden: Value | None = None, *, units: int, trainable: bool, init: str
) -> Value:
    """A lighter LSTM, whose one state is the hidden one. weight, recurrent_weight, bias and
    recurrent_bias hold the reset, update and new gates."""
    layer = Gru()
    weights = _weights(b, layer, x, units, trainable, init)
    if hidden is None and not b.paddings.of_sequence(x):
        return b.composite(layer, x, *weights)[0]
    return _scan(b, layer.step, x, weights, [_start(b, x, units, hidden)])[0]


@node_type(
    "RNN",
    Family.LAYERS,
    [
        *_RECURRENT,
        Choice("activation", "tanh", "The function of each step.", options=("tanh", "relu")),
    ],
    aliases=["Recurrent", "SimpleRNN", "Elman"],
)
def rnn(
    b: NodeBuilder,
    x: Value,
    hidden: Value | None = None,
    *,
    units: int,
    trainable: bool,
    init: str,
    activation: str,
) -> Value:
    """The plainest recurrent layer. Each step's state is the activation of x @ weight + bias + the
    state before @ recurrent_weight. It soon forgets, so prefer a GRU for long sequences."""

    def step(_: object, driven: Value, recalled: Value, __: Sequence[Value]) -> list[Value]:
        return [b.apply(activation, driven + recalled)]

    weights = _weights(b, None, x, units, trainable, init)
    return _scan(b, step, x, weights, [_start(b, x, units, hidden)])[0]
