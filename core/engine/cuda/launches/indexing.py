"""Launches that follow indices or check values."""

from gradloom.core.engine.cuda.arguments import (
    Launch,
)
from gradloom.core.engine.cuda.launches.dispatch import checked_arguments, launch_for
from gradloom.core.engine.plan.instructions.control import Assert
from gradloom.core.engine.plan.instructions.indexing import AddAt, PutRow, Take
from gradloom.cuda_kernels import (
    indexing,
)
from gradloom.cuda_kernels.runtime import grid_for


@launch_for.register
def _(instruction: Take) -> Launch:
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(indexing.take, grid_for(instruction.out.size), arguments)


@launch_for.register
def _(instruction: PutRow) -> Launch:
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(indexing.put_row, grid_for(instruction.source.size), arguments)


@launch_for.register
def _(instruction: AddAt) -> Launch:
    outer, length, width = instruction.out.shape
    lanes = indexing.add_at_lanes(outer, length, width)
    return Launch(indexing.add_at, grid_for(outer * lanes * width), (*instruction.views(), lanes))


@launch_for.register
def _(instruction: Assert) -> Launch:
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(indexing.assert_none, grid_for(instruction.violations.size), arguments)
