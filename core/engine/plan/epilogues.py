"""Lets a product finish its results while they are still in registers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.engine.plan.instructions import Instruction, Map, MatrixProduct, Repeat
from gradloom.core.engine.plan.views import Buffer, View

_STAGES = ("bias", "addend", "rectifies", "gate")
"""The members of a MatrixProduct that finish its sums, in the order in which they apply."""


def absorb_epilogues(
    instructions: Sequence[Instruction], mentions: Mapping[Buffer, int]
) -> list[Instruction]:
    """Moves a Map into the product that only it reads. `mentions` counts each buffer's views."""
    kept: list[Instruction] = []
    written_at: dict[Buffer, int] = {}
    start = 0  # nothing moves across a loop
    for instruction in instructions:
        if isinstance(instruction, Repeat):
            start = len(kept)
        elif isinstance(instruction, Map) and instruction.out.dtype in FLOATS:
            places = [written_at.get(operand.buffer, -1) for operand in instruction.operands]
            # Whatever else it reads must be ready before the product runs.
            place, operand = max(places), places.index(max(places))
            is_only_reader = mentions[instruction.operands[operand].buffer] == 2
            made = kept[place] if place >= start and is_only_reader else None
            if isinstance(made, MatrixProduct) and (merged := _merged(made, instruction, operand)):
                kept[place], written_at[instruction.out.buffer] = merged, place
                continue
        written_at.update((view.buffer, len(kept)) for view in instruction.written())
        kept.append(instruction)
    return kept


def _merged(product: MatrixProduct, step: Map, operand: int) -> MatrixProduct | None:
    out, read = product.out, step.operands[operand]
    if not read.is_whole or out.size != read.size or out.shape[0] > 1:
        return None
    other = step.operands[-1] if operand == 0 else step.operands[0]
    laid_like_out = View(other.buffer, out.shape, out.strides, other.offset)
    value: View | bool
    if step.formula == "relu":
        stage, value = "rectifies", True
    elif step.formula == "relu_gradient" and operand == 0 and other.is_dense:
        stage, value = "gate", laid_like_out
    elif step.formula == "add" and other.is_dense:
        stage, value = "addend", laid_like_out
    elif step.formula == "add" and (other.strides, other.shape[-1]) == ((0, 1), out.shape[-1]):
        stage, value = "bias", View(other.buffer, out.shape[-1:], (1,), other.offset)
    else:
        return None
    if any(getattr(product, later) for later in _STAGES[_STAGES.index(stage) :]):
        return None
    return replace(product, out=replace(out, buffer=step.out.buffer), **{stage: value})  # type: ignore[arg-type]
