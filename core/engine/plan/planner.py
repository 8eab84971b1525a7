"""Runs the planning passes in order: select instructions, fuse, check bounds, place buffers."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.limits import format_bytes
from gradloom.core.engine.plan.emitter import Emitter, Tuning
from gradloom.core.engine.plan.faults import FaultSite
from gradloom.core.engine.plan.fusion import fuse
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.memory import aligned, place_temporaries, view_uses
from gradloom.core.engine.plan.selection import select_all
from gradloom.core.engine.plan.views import Buffer, View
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


def plan_program(program: Program, tuning: Tuning | None = None) -> Plan:
    emitter = Emitter(tuning or Tuning())
    views: dict[Value, View] = {}
    select_all(emitter, program.ops, views, program.outputs.values())
    outputs = {key: emitter.dense(views[value]) for key, value in program.outputs.items()}
    instructions = emitter.instructions
    if emitter.tuning.fuses:
        instructions = fuse(instructions, outputs.values())
    uses = view_uses(instructions)
    every_view = [view for used in (*uses, outputs.values()) for view in used]
    _check_bounds(every_view)
    arena_size = place_temporaries(
        [[view.buffer for view in used if view.buffer.is_temporary] for used in uses],
        [view.buffer for view in outputs.values()],
        by_size=emitter.tuning.fuses,
    )
    constants = _pack_constants(dict.fromkeys(view.buffer for view in every_view))
    dtypes = {key: str(value.dtype) for key, value in program.outputs.items()}
    return Plan(instructions, outputs, dtypes, arena_size, constants, emitter.fault_sites)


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
