"""Recurrent layers over sequences of (batch, time, features)."""

from gradloom.core.ir.primitives.recurrence import GATE_COUNTS, Gru, Lstm, Recurrence
from gradloom.core.ir.program import Value
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.settings import Integer
from gradloom.core.nodes.weights import INIT, TRAINABLE, Weights, sequence_width

_RECURRENT = [Integer("units", 32, "The size of the state.", minimum=1), TRAINABLE, INIT]


def _recur(
    b: NodeBuilder, layer: Recurrence, x: Value, units: int, trainable: bool, init: str
) -> Value:
    features, width = sequence_width(x), GATE_COUNTS[layer.cell] * units
    own = Weights(b, x, trainable, Initializer(init, units, units))
    weights = [own.weight(features, width), own.bias(width)]
    weights.append(own.weight(units, width, part="recurrent_weight"))
    if isinstance(layer, Gru):
        weights.append(own.bias(width, part="recurrent_bias"))
    return b.composite(layer, x, *weights)[0]


@node_type("LSTM", Family.LAYERS, _RECURRENT, aliases=["RNN", "Recurrent"])
def lstm(b: NodeBuilder, x: Value, *, units: int, trainable: bool, init: str) -> Value:
    """Reads (batch, time, features) step by step with a gated memory, and returns every step's
    state. weight, recurrent_weight and bias hold the input, forget, cell and output gates."""
    return _recur(b, Lstm(), x, units, trainable, init)


@node_type("GRU", Family.LAYERS, _RECURRENT, aliases=["RNN", "Recurrent"])
def gru(b: NodeBuilder, x: Value, *, units: int, trainable: bool, init: str) -> Value:
    """A lighter LSTM. weight, recurrent_weight, bias and recurrent_bias hold the reset, update and
    new gates."""
    return _recur(b, Gru(), x, units, trainable, init)
