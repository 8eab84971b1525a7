"""What the parts of a run roughly cost on a CPU, by which its checks are spaced.

They follow from shapes and are never measured, so that what rests on them repeats exactly.
"""

from collections.abc import Iterable
from typing import NamedTuple

from gradloom.core.engine.devices import work_in
from gradloom.core.engine.plan import Plan
from gradloom.core.ir.program import Program
from gradloom.core.ir.types import TensorType, tensor_bytes

_INSTRUCTION_SECONDS, _PRODUCT_SECONDS = 5e-7, 1.5e-11
_PASS_SECONDS, _FRESH_COPY_SECONDS = 1e-10, 1e-9
"""For a byte: of a pass over it, and of a copy into memory that has not been touched yet."""
_ARENA_PASSES = 4
_PROBE_PLANNING_SECONDS = 2.5e-4
"""For each instruction of the plain step."""
_FORWARD_SHARE, _PROBE_SHARE = 1 / 3, 0.08
"""Of a step."""


class Costs(NamedTuple):
    """In seconds."""

    step: float
    row: float
    """Evaluating one row."""
    checkpoint: float
    """Copying the weights and moments within the engine."""
    snapshot: float
    """Copying them out of it."""
    probes: float
    """What measuring adds to a step."""
    probe_planning: float

    def with_work(self, work: int, batch_size: int) -> "Costs":
        """The costs if each row first takes a forward pass of so much `work_in`."""
        row = work * _PRODUCT_SECONDS * _FORWARD_SHARE
        return self._replace(step=self.step + row * batch_size, row=self.row + row)


def estimate_costs(
    program: Program,
    plan: Plan,
    batch_size: int,
    weights: Iterable[TensorType],
    moment_count: int,
) -> Costs:
    weight_bytes = sum(map(tensor_bytes, weights))
    state_bytes, instructions = weight_bytes * (1 + moment_count), len(plan.instructions)
    passes = (
        instructions * _INSTRUCTION_SECONDS
        + work_in(program) * _PRODUCT_SECONDS
        + plan.arena_size * _ARENA_PASSES * _PASS_SECONDS
    )
    return Costs(
        step=passes + state_bytes * _PASS_SECONDS,
        row=passes * _FORWARD_SHARE / batch_size,
        checkpoint=2 * state_bytes * _PASS_SECONDS,
        snapshot=state_bytes * _FRESH_COPY_SECONDS,
        probes=passes * _PROBE_SHARE + weight_bytes * _PASS_SECONDS,
        probe_planning=instructions * _PROBE_PLANNING_SECONDS,
    )
