"""Moves elementwise steps into the product or convolution before them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.elementwise import Map
from gradloom.core.engine.plan.instructions.epilogue import Epilogue, WithEpilogue
from gradloom.core.engine.plan.views import Buffer, View

_FORMULAS = frozenset({"add", "relu", "clip", "relu_gradient"})


def fuse_epilogues(
    instructions: Sequence[Instruction], references: Mapping[Buffer, int]
) -> list[Instruction]:
    """Moves a Map into the epilogue of the instruction whose result only it reads."""
    kept: list[Instruction] = []
    written_at: dict[Buffer, int] = {}
    start = 0  # nothing moves across a loop
    for instruction in instructions:
        if isinstance(instruction, Repeat):
            start = len(kept)
        elif isinstance(instruction, Map) and instruction.formula in _FORMULAS:
            places = [written_at.get(operand.buffer, -1) for operand in instruction.operands]
            # Whatever else it reads must be ready before that instruction runs.
            place, operand = max(places), places.index(max(places))
            is_only_reader = references[instruction.operands[operand].buffer] == 2
            made = kept[place] if place >= start and is_only_reader else None
            if (
                isinstance(made, WithEpilogue)
                and places.count(place) == 1
                and (merged := _merged(made, instruction, operand))
            ):
                kept[place], written_at[instruction.out.buffer] = merged, place
                continue
        written_at.update((view.buffer, len(kept)) for view in instruction.written())
        kept.append(instruction)
    return kept


def _merged(made: WithEpilogue, step: Map, operand: int) -> WithEpilogue | None:
    out, read = made.out, step.operands[operand]
    if not (made.takes_epilogue and out.dtype in FLOATS and read.buffer is out.buffer):
        return None
    if not (read.is_whole and step.out.is_whole and out.size == read.size):
        return None
    stages = _stages_for(step, operand, made)
    if not stages or any(made.epilogue[Epilogue._fields.index(next(iter(stages))) :]):
        return None
    epilogue = made.epilogue._replace(**stages)
    return replace(made, out=replace(out, buffer=step.out.buffer), epilogue=epilogue)


def _stages_for(step: Map, operand: int, made: WithEpilogue) -> dict[str, Any]:
    """The stages that do what the step does to this operand, in their order; or none."""
    out, others = made.out, [view for n, view in enumerate(step.operands) if n != operand]
    if step.formula == "relu":
        return {"relu": True}
    if step.formula == "clip":
        if operand or any(view.buffer.size > 1 for view in others):
            return {}
        low, high = (View(view.buffer, (1,), (1,)) for view in others)
        return {"low": low, "high": high}
    (other,), columns = others, out.shape[-1]
    is_row = other.shape[-1] == columns and other.strides in ((1,), (0, 1))
    if step.formula == "add" and is_row and not made.epilogue.bias:
        return {"bias": View(other.buffer, (columns,), (1,), other.offset)}
    if not other.is_dense or (step.formula == "relu_gradient" and operand):
        return {}
    stage = "addend" if step.formula == "add" else "gate"
    return {stage: View(other.buffer, out.shape, out.strides, other.offset)}
