"""Says which nodes a planned instruction works for, and in which phase of the step."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gradloom.core.engine.plan.faults import FaultSite
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.depthwise import Depthwise
from gradloom.core.engine.plan.instructions.elementwise import Chain
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.instructions.normalization import Normalize
from gradloom.core.engine.plan.instructions.optimizers import Update
from gradloom.core.engine.plan.instructions.pooling import PoolBackward
from gradloom.core.engine.plan.instructions.winograd import WinogradConvolution
from gradloom.core.engine.plan.views import Buffer, View
from gradloom.core.graph.keys import Path
from gradloom.core.ir.primitives.storage import OptimizerStep
from gradloom.core.ir.program import Op, Origin, Program, Value

Phase = Literal["forward", "backward", "update"]

NO_NODE: Path = (-1,)
"""Stands for training's own work: choosing rows, logging the loss, clipping."""

# About how many of a product's multiply-adds take as long as one element of anything else.
_PRODUCT_SPEED = 16


@dataclass(frozen=True, slots=True)
class _PhasedOrigin(Origin):
    phase: Phase


def with_phases(program: Program, losses: Iterable[Value], gradients: Iterable[Value]) -> Program:
    """The same program, with origins that carry their phase through the planner."""
    backward = _ancestors(program.ops, gradients) - _ancestors(program.ops, losses)

    def phased(op: Op) -> Op:
        phase: Phase = "backward" if op in backward else "forward"
        if isinstance(op.primitive, OptimizerStep):
            phase = "update"
        path, name = (op.origin.path, op.origin.name) if op.origin else (NO_NODE, "the trainer")
        return replace(op, origin=_PhasedOrigin(path, name, phase))

    return replace(program, ops=[phased(op) for op in program.ops])


def shares(instruction: Instruction, sites: Sequence[FaultSite]) -> dict[tuple[Path, Phase], float]:
    """The shares of an instruction's time, by node and phase.

    They add up to 1. A fused instruction or a loop is divided by the work of its parts.
    """
    # What is inside a loop has no phase of its own: a backward loop runs the body forward too.
    loop = instruction.goes_on.buffer.origin if isinstance(instruction, Repeat) else None
    work: Counter[tuple[Path, Phase]] = Counter()
    for origin, amount in _work(instruction, sites):
        phased = origin if loop is None else loop
        phase = phased.phase if isinstance(phased, _PhasedOrigin) else "forward"
        work[path_of(origin or loop), phase] += max(amount, 1)
    total = work.total()
    return {owner: amount / total for owner, amount in work.items()}


def path_of(origin: Origin | None) -> Path:
    return NO_NODE if origin is None else origin.path


def _ancestors(ops: Sequence[Op], values: Iterable[Value]) -> set[Op]:
    needed, found = set(values), set()
    for op in reversed(ops):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
            found.add(op)
    return found


def _work(
    instruction: Instruction, sites: Sequence[FaultSite]
) -> Iterator[tuple[Origin | None, int]]:
    match instruction:
        case Repeat():
            for member in (*instruction.test, *instruction.body):
                for origin, amount in _work(member, sites):
                    yield origin, amount * (instruction.trips or 1)
        case Chain():
            for link in instruction.links:
                yield link.origin, instruction.outs[0].size * _PRODUCT_SPEED
        case Gemm(out=out):
            yield instruction.origin, out.size * instruction.split_depth
            yield out.buffer.origin, out.size  # the last node of its epilogue
        case Depthwise(out=out) | Normalize(out=out) | WinogradConvolution(out=out):
            yield instruction.origin, out.size * _PRODUCT_SPEED
            yield out.buffer.origin, out.size
        case PoolBackward(argmax=View(buffer=Buffer(origin=_PhasedOrigin() as pool))):
            # Its result may belong to an activation whose gradient was moved ahead of it.
            yield replace(pool, phase="backward"), instruction.image.size * _PRODUCT_SPEED
        case Update():
            yield sites[instruction.fault - 1].origin, instruction.weight.size * _PRODUCT_SPEED
        case _:
            # A variable has no origin, so storing into one counts for whoever made the value.
            views = instruction.views()
            origins = (view.buffer.origin for view in views if view.buffer.is_temporary)
            yield next(origins, None), max(view.size for view in views) * _PRODUCT_SPEED
