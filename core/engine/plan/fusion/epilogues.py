"""Moves elementwise steps into the product before them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.elementwise import Map
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.views import Buffer, View

_EPILOGUE_STAGES = ("bias", "addend", "relu", "gate")
"""The members of a Gemm that finish its sums, in the order in which they apply."""


def fuse_epilogues(
    instructions: Sequence[Instruction], references: Mapping[Buffer, int]
) -> list[Instruction]:
    """Moves a Map into the epilogue of a GEMM that only it reads, to be applied in registers."""
    kept: list[Instruction] = []
    written_at: dict[Buffer, int] = {}
    start = 0  # nothing moves across a loop
    for instruction in instructions:
        if isinstance(instruction, Repeat):
            start = len(kept)
        elif isinstance(instruction, Map) and instruction.out.dtype in FLOATS:
            places = [written_at.get(operand.buffer, -1) for operand in instruction.operands]
            # Whatever else it reads must be ready before the GEMM runs.
            place, operand = max(places), places.index(max(places))
            is_only_reader = references[instruction.operands[operand].buffer] == 2
            made = kept[place] if place >= start and is_only_reader else None
            if isinstance(made, Gemm) and (merged := _with_epilogue(made, instruction, operand)):
                kept[place], written_at[instruction.out.buffer] = merged, place
                continue
        written_at.update((view.buffer, len(kept)) for view in instruction.written())
        kept.append(instruction)
    return kept


def _with_epilogue(gemm: Gemm, step: Map, operand: int) -> Gemm | None:
    out, read = gemm.out, step.operands[operand]
    if not read.is_whole or out.size != read.size or out.shape[0] > 1:
        return None
    other = step.operands[-1] if operand == 0 else step.operands[0]
    laid_like_out = View(other.buffer, out.shape, out.strides, other.offset)
    value: View | bool
    if step.formula == "relu":
        stage, value = "relu", True
    elif step.formula == "relu_gradient" and operand == 0 and other.is_dense:
        stage, value = "gate", laid_like_out
    elif step.formula == "add" and other.is_dense:
        stage, value = "addend", laid_like_out
    elif step.formula == "add" and (other.strides, other.shape[-1]) == ((0, 1), out.shape[-1]):
        stage, value = "bias", View(other.buffer, out.shape[-1:], (1,), other.offset)
    else:
        return None
    if any(getattr(gemm, later) for later in _EPILOGUE_STAGES[_EPILOGUE_STAGES.index(stage) :]):
        return None
    return replace(gemm, out=replace(out, buffer=step.out.buffer), **{stage: value})  # type: ignore[arg-type]
