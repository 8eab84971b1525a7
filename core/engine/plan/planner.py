"""The planning passes in order: select instructions, hoist, fuse, check bounds, place buffers."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.limits import format_bytes
from gradloom.core.engine.plan.emitter import Emitter, Tuning
from gradloom.core.engine.plan.faults import FaultSite
from gradloom.core.engine.plan.fusion import fuse
from gradloom.core.engine.plan.hoisting import flattened, hoist, needed_for
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.memory import aligned, place_temporaries, view_uses
from gradloom.core.engine.plan.selection import select_all
from gradloom.core.engine.plan.views import Buffer, View
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Program, Value


@dataclass(frozen=True, eq=False)
class Plan:
    instructions: Sequence[Instruction]
    outputs: Mapping[Hashable, View]
    """Dense views that stay valid until the next run of any plan on the same engine."""
    output_dtypes: Mapping[Hashable, str]
    arena_size: int
    constants: Array
    """The bytes of every constant buffer."""
    fault_sites: Sequence[FaultSite]
    setup: "Setup | None" = None
    """It runs first, over the same constants, if its results are stale."""

    @cached_property
    def variables(self) -> frozenset[Variable]:
        """Those that a run touches."""
        uses = *view_uses(self.instructions), self.outputs.values()
        return _variables_of(view.buffer for views in uses for view in views)

    @cached_property
    def changed(self) -> frozenset[Variable]:
        """The variables that a run may write."""
        return _variables_of(v.buffer for i in flattened(self.instructions) for v in i.written())

    def largest_tensors(self) -> str:
        """A sentence that names the nodes with the largest temporaries and results."""
        sizes: dict[str, int] = {}
        for views in (*view_uses(self.instructions), self.outputs.values()):
            for view in views:
                if (origin := view.buffer.origin) is not None:
                    sizes[origin.name] = max(sizes.get(origin.name, 0), view.buffer.nbytes)
        names = nlargest(3, sizes, key=sizes.__getitem__)
        listed = ", ".join(f"'{name}' ({format_bytes(sizes[name])})" for name in names)
        return f"The largest tensors belong to {listed}." if names else ""


@dataclass(frozen=True, eq=False)
class Setup:
    """The work that depends on frozen variables and constants alone."""

    plan: Plan
    results: frozenset[Variable]

    @cached_property
    def sources(self) -> frozenset[Variable]:
        return self.plan.variables - self.results

    def parts_for(self, wanted: Collection[Variable], nbytes: int) -> Iterator[Plan]:
        """Plans that make these results, given the others, if they are run in turn in one arena.

        Each ends once it has read so many bytes of weights.
        """
        instructions = self.plan.instructions
        written = (view.buffer for instruction in instructions for view in instruction.written())
        buffers = [buffer for buffer in written if buffer.variable in wanted]
        part: list[Instruction] = []
        read = 0
        for instruction in needed_for(buffers, instructions):
            part.append(instruction)
            touched = (view.buffer for view in instruction.views())
            read += sum(buffer.nbytes for buffer in touched if buffer.variable in self.sources)
            if read >= nbytes:
                yield replace(self.plan, instructions=part)
                part, read = [], 0
        if part:
            yield replace(self.plan, instructions=part)


def plan_program(program: Program, tuning: Tuning | None = None) -> Plan:
    emitter = Emitter(tuning or Tuning(), program.frozen)
    views: dict[Value, View] = {}
    select_all(emitter, program.ops, views, program.outputs.values())
    outputs = {key: emitter.dense(views[value]) for key, value in program.outputs.items()}
    instructions, tuning = emitter.instructions, emitter.tuning
    moved: list[Instruction] = []
    results: list[Buffer] = []
    if program.frozen:
        moved, instructions, results = hoist(instructions, outputs.values(), program.frozen)
    kept = [View.dense(buffer, [buffer.size]) for buffer in results]
    first = _place(moved, kept, tuning, by_size=False)
    main = _place(instructions, outputs.values(), tuning, by_size=tuning.fuses)
    constants = _pack_constants(first.buffers | main.buffers)
    setup = None
    if results:
        plan = Plan(first.instructions, {}, {}, first.arena_size, constants, ())
        setup = Setup(plan, _variables_of(results))
    return Plan(
        main.instructions,
        outputs,
        {key: str(value.dtype) for key, value in program.outputs.items()},
        main.arena_size,
        constants,
        emitter.fault_sites,
        setup,
    )


class _Placed(NamedTuple):
    instructions: Sequence[Instruction]
    buffers: dict[Buffer, None]
    arena_size: int


def _place(
    instructions: Sequence[Instruction], kept: Collection[View], tuning: Tuning, by_size: bool
) -> _Placed:
    if tuning.fuses:
        instructions = fuse(instructions, kept, tuning)
    uses = view_uses(instructions)
    every_view = [view for used in (*uses, kept) for view in used]
    _check_bounds(every_view)
    arena_size = place_temporaries(
        [[view.buffer for view in used if view.buffer.is_temporary] for used in uses],
        [view.buffer for view in kept],
        by_size,
    )
    return _Placed(instructions, dict.fromkeys(view.buffer for view in every_view), arena_size)


def _variables_of(buffers: Iterable[Buffer]) -> frozenset[Variable]:
    return frozenset(buffer.variable for buffer in buffers if buffer.variable is not None)


def _check_bounds(views: Iterable[View]) -> None:
    """Kernels use raw addresses, so a planner bug must stop here rather than corrupt memory."""
    for view in views:
        low, high = view.bounds
        if (low < 0 or high >= view.buffer.size) and view.size:
            raise AssertionError(f"A planned view reaches outside its buffer: {view}")


def _pack_constants(buffers: Iterable[Buffer]) -> Array:
    packed = bytearray()
    for buffer in buffers:
        if buffer.constant is not None:
            buffer.start = len(packed)
            packed += buffer.constant.tobytes().ljust(aligned(buffer.nbytes), b"\0")
    return np.frombuffer(packed, np.uint8)
