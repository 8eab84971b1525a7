"""The function with which each instruction registers its launch."""

from functools import singledispatch

from gradloom.core.engine.cuda.arguments import (
    Argument,
    FaultTable,
    Launch,
)
from gradloom.core.engine.plan.instructions.base import Instruction


def checked_arguments(instruction: Instruction, fault: int) -> tuple[Argument, ...]:
    """The arguments of a kernel that takes the instruction's views and may report a fault."""
    return (*instruction.views(), FaultTable(), fault)


@singledispatch
def launch_for(instruction: Instruction) -> Launch:
    raise NotImplementedError(f"{type(instruction).__name__} has no CUDA kernel.")


@singledispatch
def launches_for(instruction: Instruction) -> list[Launch]:
    """An instruction whose blocks must wait for each other registers its several launches here."""
    return [launch_for(instruction)]
