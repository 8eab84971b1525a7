"""Instructions that run an LSTM or a GRU through time. Sequences are (batch, time, width)."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.recurrence import Cell

UNIT_MULTIPLE = 16
"""A packed weight has room to pad its units to a multiple of this."""


@dataclass(frozen=True)
class PackRecurrent(Instruction):
    """Lays out a weight of (depth, gates, units) in the order that a back end's sweeps read it."""

    packed: View
    weight: View


@dataclass(frozen=True)
class ForwardSweep(Instruction):
    """Some steps of a cell, in order. Each goes on from the step before, and step 0 from zeros."""

    hidden: View
    memory: View
    """With room for one step only, if nothing else reads it."""
    gates: View | None
    """If they are kept, they overwrite `driven`."""
    driven: View
    packed: View
    recurrent_bias: View | None
    cell: Cell
    steps: range

    def written(self) -> Sequence[View]:
        return [view for view in (self.hidden, self.memory, self.gates) if view]


@dataclass(frozen=True)
class BackwardSweep(Instruction):
    """Some steps of a cell's gradient, from the last to the first."""

    driven_gradient: View
    recalled_gradient: View
    """For an LSTM, the same view."""
    carry: View
    """(batch, units): what reaches the step before, other than through the recurrent weight."""
    upstream: View
    """The hidden state's gradient in the last steps. Only its last axis must be adjacent."""
    hidden: View
    memory: View
    gates: View
    packed: View
    """The recurrent weight's transpose, as one gate."""
    cell: Cell
    steps: range

    def written(self) -> Sequence[View]:
        return self.driven_gradient, self.recalled_gradient, self.carry
