"""Calls of the kernels that follow indices or check values."""

import math

from gradloom.core.engine.cpu.calls.linker import (
    CHEAP_COST,
    KernelCall,
    Linker,
    call_for,
)
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.kernels import (
    indexing,
)
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Assert
from gradloom.core.engine.plan.instructions.indexing import (
    PutRow,
    SortIndices,
    SumRuns,
    Take,
    TakeSum,
)

_NANOSECONDS_PER_SLICE = 2


def _slices_cost(slices: int, elements: int) -> float:
    return slices * _NANOSECONDS_PER_SLICE + elements * CHEAP_COST


def _indexing_args(
    linker: Linker, instruction: Instruction, outer: int, length: int, fault: int = 0
) -> indexing.IndexingArgs:
    out, source, indices = instruction.views()
    return indexing.IndexingArgs(
        out=linker.address(out),
        source=linker.address(source),
        indices=linker.address(indices),
        outer=outer,
        index_count=indices.shape[-1],
        length=length,
        slice_bytes=out.shape[-1] * out.buffer.itemsize,
        faults=linker.faults,
        fault=fault,
    )


@call_for.register
def _(instruction: Take, linker: Linker) -> KernelCall:
    outer, length, _ = instruction.source.shape
    arguments = _indexing_args(linker, instruction, outer, length, instruction.fault)
    slices = outer * arguments.index_count
    cost = _slices_cost(slices, instruction.out.size)
    return KernelCall(Kernel(indexing.take), arguments, slices, cost)


@call_for.register
def _(instruction: TakeSum, linker: Linker) -> KernelCall:
    (bags, width), picks = instruction.out.shape, instruction.indices.size
    length, kernel = (
        instruction.source.shape[0],
        Kernel(indexing.take_sum, (instruction.out.dtype,)),
    )
    arguments = _indexing_args(linker, instruction, bags, length, instruction.fault)
    return KernelCall(kernel, arguments, bags, _slices_cost(picks, picks * width))


@call_for.register
def _(instruction: SortIndices, linker: Linker) -> KernelCall:
    length = instruction.length
    arguments = indexing.SortArgs(
        order=linker.address(instruction.order),
        keys=linker.address(instruction.keys),
        indices=linker.address(instruction.indices),
        index_count=instruction.indices.size,
        length=length,
        passes=math.ceil(length.bit_length() / indexing.DIGIT_BITS),
    )
    return KernelCall(Kernel(indexing.sort_indices), arguments)


@call_for.register
def _(instruction: SumRuns, linker: Linker) -> KernelCall:
    out, source, itemsize = instruction.out, instruction.source, instruction.out.buffer.itemsize
    arguments = indexing.SumRunsArgs(
        out=linker.address(out),
        out_pitch=out.strides[0] * itemsize,
        source=linker.address(source),
        source_pitch=source.strides[0] * itemsize,
        source_offsets=linker.offsets(source.axes(1, -1), itemsize),
        order=linker.address(instruction.order),
        keys=linker.address(instruction.keys),
        index_count=instruction.keys.size,
        length=instruction.length,
        width=out.shape[-1],
        is_compact=instruction.is_compact,
    )
    slices = out.shape[0] * instruction.keys.size
    kernel = Kernel(indexing.sum_runs, (out.dtype,))
    return KernelCall(kernel, arguments, slices, _slices_cost(slices, source.size))


@call_for.register
def _(instruction: PutRow, linker: Linker) -> KernelCall:
    arguments = _indexing_args(linker, instruction, 1, instruction.out.shape[0], instruction.fault)
    return KernelCall(Kernel(indexing.put_row), arguments)


@call_for.register
def _(instruction: Assert, linker: Linker) -> KernelCall:
    violations = instruction.violations
    arguments = indexing.AssertArgs(linker.address(violations), linker.faults, instruction.fault)
    return KernelCall(Kernel(indexing.assert_none), arguments, violations.size)
