"""Cases for LSTM and GRU layers."""

from collections.abc import Iterator
from functools import partial

from gradloom.core.engine.verification.comparison import CaseBuilder, VerificationCase
from gradloom.core.ir.primitives.recurrence import GATE_COUNTS, Gru, Lstm, Recurrence
from gradloom.core.ir.program import Value


def _layer(b: CaseBuilder, layer: Recurrence, units: int) -> Value:
    width, features, bound = GATE_COUNTS[layer.cell] * units, b.sized(2, 5), units**-0.5
    x = b.random([b.sized(2, 11), b.sized(2, 4), features], "float32")
    shapes = [[features, width], [width], [units, width]] + [[width]] * isinstance(layer, Gru)
    return b.composite(layer, x, *(b.random(s, "float32", -bound, bound) for s in shapes))[0]


def _training(layer: Recurrence, b: CaseBuilder) -> list[Value]:
    return b.with_gradients(_layer(b, layer, b.sized(2, 75)))


def _last_step_of_large_state(layer: Recurrence, b: CaseBuilder) -> list[Value]:
    hidden = _layer(b, layer, b.sized(1, 261))
    return b.with_gradients(b.narrow(hidden, 1, hidden.type.lengths[1] - 1, 1))


def _inference(layer: Recurrence, b: CaseBuilder) -> list[Value]:
    return [_layer(b, layer, b.sized(2, 75))]


def cases() -> Iterator[VerificationCase]:
    for layer in Lstm(), Gru():
        yield VerificationCase(layer.cell, partial(_training, layer))
        yield VerificationCase(f"{layer.cell} last step", partial(_last_step_of_large_state, layer))
        yield VerificationCase(f"{layer.cell} inference", partial(_inference, layer))
