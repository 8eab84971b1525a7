"""Launches that follow indices or check values."""

import math

from gradloom.core.engine.cuda.arguments import Launch, span
from gradloom.core.engine.cuda.launches.dispatch import checked_arguments, launch_for
from gradloom.core.engine.plan.instructions.control import Assert
from gradloom.core.engine.plan.instructions.indexing import (
    PutRow,
    SortIndices,
    SumRuns,
    Take,
    TakeSum,
)
from gradloom.cuda_kernels import (
    indexing,
)
from gradloom.cuda_kernels.runtime import THREADS, LaunchConfig, grid_for


@launch_for.register
def _(instruction: Take) -> Launch:
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(indexing.take, grid_for(instruction.out.size), arguments)


@launch_for.register
def _(instruction: TakeSum) -> Launch:
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(indexing.take_sum, grid_for(instruction.out.size), arguments)


@launch_for.register
def _(instruction: PutRow) -> Launch:
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(indexing.put_row, grid_for(instruction.source.size), arguments)


@launch_for.register
def _(instruction: SortIndices) -> Launch:
    passes = math.ceil(instruction.length.bit_length() / indexing.DIGIT_BITS)
    config = LaunchConfig(1, THREADS)
    return Launch(indexing.sort_indices, config, (*instruction.views(), instruction.length, passes))


@launch_for.register
def _(instruction: SumRuns) -> Launch:
    out, source, order, keys = instruction.views()
    slices = span(source), source.strides[0], source.axes(1, -1).offsets()
    arguments = out, slices, order, keys, instruction.length, int(instruction.is_compact)
    return Launch(indexing.sum_runs, grid_for(source.size), arguments)


@launch_for.register
def _(instruction: Assert) -> Launch:
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(indexing.assert_none, grid_for(instruction.violations.size), arguments)
