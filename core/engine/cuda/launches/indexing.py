"""Launches that follow indices or check values."""

from gradloom.core.engine.cuda.arguments import Launch, span
from gradloom.core.engine.cuda.launches.dispatch import checked_arguments, launch_for, launches_for
from gradloom.core.engine.plan.instructions.control import Assert
from gradloom.core.engine.plan.instructions.indexing import (
    RUN_CHUNK,
    PutRow,
    SortIndices,
    SumRuns,
    Take,
    TakeSum,
)
from gradloom.cuda_kernels import indexing, scatter
from gradloom.cuda_kernels.runtime import MAX_BLOCKS, THREADS, LaunchConfig, grid_for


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


@launches_for.register
def _(sort: SortIndices) -> list[Launch]:
    order, keys, indices, counts, spare = sort.views()
    config, launches = LaunchConfig(min(counts.shape[0], MAX_BLOCKS), THREADS), []
    shifts = range(0, sort.length.bit_length(), scatter.DIGIT_BITS)
    source, target = (spare, order) if len(shifts) % 2 else (order, spare)
    for shift in shifts:
        sort_pass = source, indices, sort.length, shift
        launches.append(Launch(scatter.count_digits, config, (counts, sort_pass)))
        launches.append(Launch(scatter.move_by_digit, config, (target, keys, counts, sort_pass)))
        source, target = target, source
    return launches


@launches_for.register
def _(instruction: SumRuns) -> list[Launch]:
    out, source, order, keys, chunk_sums = instruction.views()
    slices = span(source), source.strides[0], source.axes(1, -1).offsets()
    runs = chunk_sums, slices, order, keys, RUN_CHUNK
    arguments = out, *runs, instruction.length, int(instruction.is_compact)
    chunks = Launch(scatter.sum_chunks, grid_for(chunk_sums.size), runs)
    whole = Launch(scatter.sum_runs, grid_for(source.size), arguments)
    return [chunks, whole] if chunk_sums.size else [whole]


@launch_for.register
def _(instruction: Assert) -> Launch:
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(indexing.assert_none, grid_for(instruction.violations.size), arguments)
