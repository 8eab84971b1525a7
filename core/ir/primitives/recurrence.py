"""LSTM and GRU layers as composites, which keep their gates for the gradient."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from gradloom.core.ir.builder import Builder
from gradloom.core.ir.composite import Composite
from gradloom.core.ir.primitives.loop import build_loop
from gradloom.core.ir.primitives.views import Slice, SliceGradient
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import TensorType

Cell = Literal["lstm", "gru"]

GATE_COUNTS: dict[Cell, int] = {"lstm": 4, "gru": 3}


def scan_cell(
    b: Builder,
    step: Callable[[Builder, Value, Value, Sequence[Value]], list[Value]],
    operands: Sequence[Value],
    start: Sequence[Value],
    is_kept: Value | None = None,
) -> tuple[Value, Sequence[Value]]:
    """A Recurrence as a loop from any start: each step's hidden state, and the last whole state.

    Where `is_kept`, which is (batch, time, 1), is False, the state stays as it was.
    """
    x, weight, bias, recurrent, *recurrent_bias = operands

    def body(_: Value, state: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
        recalled = b.matmul(state[0], recurrent)
        if recurrent_bias:
            recalled += recurrent_bias[0]
        following = step(b, rows[0], recalled, state)
        if is_kept is not None:
            following = [b.where(rows[1], *pair) for pair in zip(following, state, strict=True)]
        return [*following, following[0]]

    driven = b.matmul(b.move_axis(x, 1, 0), weight) + bias
    scanned = [driven] if is_kept is None else [driven, b.move_axis(is_kept, 1, 0)]
    loop = build_loop(b, body, carried=start, scanned=scanned, length=driven.shape[0])
    return b.move_axis(loop.stacked[0], 0, 1), loop.carried


class Recurrence(Composite):
    """[x, weight, bias, recurrent_weight]: runs a cell over (batch, time, features) from zeros.

    A gate has two parts: one is driven by x, and one is recalled from the last hidden state. The
    results are each step's hidden state, its gates after their activations, and its memory, which
    is the one other thing that the cell's gradient needs.
    """

    cell: ClassVar[Cell]
    state_count: ClassVar[int]

    @abstractmethod
    def step(
        self, b: Builder, driven: Value, recalled: Value, state: Sequence[Value]
    ) -> list[Value]:
        """The next state, of which the hidden state comes first."""

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        x, units = operands[0], operands[3].shape[0]
        start = [b.full((x.shape[0], units), 0, x.dtype) for _ in range(self.state_count)]
        return [scan_cell(b, self.step, operands, start)[0]]

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        x, (units, width) = operands[0], operands[3].shape
        return tuple(TensorType((*x.shape[:2], last), x.dtype) for last in (units, width, units))

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        x, weight, _, recurrent, *_ = op.operands
        assert upstream[0] is not None
        last_steps = _without_leading_zeros(b, upstream[0])
        gradient = RecurrenceGradient(self.cell)
        of_driven, *of_weights = b.emit_all(gradient, last_steps, x, recurrent, *op.results)
        return [b.matmul(of_driven, b.swap_last_axes(weight)), *of_weights]


@dataclass(frozen=True)
class Lstm(Recurrence):
    """Its gates are input, forget, cell and output, and its memory is the cell state."""

    cell = "lstm"
    state_count = 2

    def step(
        self, b: Builder, driven: Value, recalled: Value, state: Sequence[Value]
    ) -> list[Value]:
        admit, keep, candidate, emit = b.split(driven + recalled, 4)
        admit, keep, emit = (b.apply("sigmoid", gate) for gate in (admit, keep, emit))
        cell = keep * state[1] + admit * b.apply("tanh", candidate)
        return [emit * b.apply("tanh", cell), cell]


@dataclass(frozen=True)
class Gru(Recurrence):
    """Its gates are reset, update and new, and its memory is the new gate's recalled part.

    It has a fifth operand, the recalled parts' bias.
    """

    cell = "gru"
    state_count = 1

    def step(
        self, b: Builder, driven: Value, recalled: Value, state: Sequence[Value]
    ) -> list[Value]:
        seen, known = b.split(driven, 3), b.split(recalled, 3)
        reset, update = (b.apply("sigmoid", seen[gate] + known[gate]) for gate in range(2))
        candidate = b.apply("tanh", seen[2] + reset * known[2])
        return [candidate + update * (state[0] - candidate)]


@dataclass(frozen=True)
class RecurrenceGradient(NonDifferentiable):
    """[upstream, x, recurrent_weight, hidden, gates, memory]: backpropagation through time.

    `upstream` may hold only the last steps, and is 0 before them. The results are the gradients of
    the gates' driven parts, and then of each weight and bias.
    """

    cell: Cell

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        _, x, recurrent, _, gates, _ = operands
        weight = TensorType((x.shape[-1], gates.shape[-1]), x.dtype)
        bias = TensorType(gates.shape[-1:], x.dtype)
        return (gates, weight, bias, recurrent, *[bias] * (self.cell == "gru"))


def _without_leading_zeros(b: Builder, upstream: Value) -> Value:
    """The gradient's last steps, if the model has read only those; or else all of it."""
    maker = next((op for op in reversed(b.ops) if upstream in op.results), None)
    match maker and maker.primitive:
        case SliceGradient(Slice(axis=1, start=start, length=int(length), step=1), shape):
            if maker and length and start + length == shape[1]:
                return maker.operands[0]
    return upstream
