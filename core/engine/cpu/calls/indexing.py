"""Calls of the kernels that follow indices or check values."""

from gradloom.core.engine.cpu.calls.linker import (
    CHEAP_COST,
    HIGH_COST,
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
from gradloom.core.engine.plan.instructions.indexing import AddAt, PutRow, Take


def _indexing_args(
    linker: Linker, instruction: Instruction, outer: int, length: int, fault: int = 0
) -> indexing.IndexingArgs:
    out, source, indices = instruction.views()
    return indexing.IndexingArgs(
        out=linker.address(out),
        source=linker.address(source),
        indices=linker.address(indices),
        outer=outer,
        index_count=indices.size,
        length=length,
        slice_bytes=out.shape[-1] * out.buffer.itemsize,
        faults=linker.faults,
        fault=fault,
    )


@call_for.register
def _(instruction: Take, linker: Linker) -> KernelCall:
    outer, length, _ = instruction.source.shape
    arguments = _indexing_args(linker, instruction, outer, length, instruction.fault)
    cost = instruction.out.size * HIGH_COST
    return KernelCall(Kernel(indexing.take), arguments, outer * arguments.index_count, cost)


@call_for.register
def _(instruction: AddAt, linker: Linker) -> KernelCall:
    outer, length, _ = instruction.out.shape
    return KernelCall(
        Kernel(indexing.add_at, (instruction.out.dtype,)),
        _indexing_args(linker, instruction, outer, length),
        outer,
        instruction.source.size * CHEAP_COST,
    )


@call_for.register
def _(instruction: PutRow, linker: Linker) -> KernelCall:
    arguments = _indexing_args(linker, instruction, 1, instruction.out.shape[0], instruction.fault)
    return KernelCall(Kernel(indexing.put_row), arguments)


@call_for.register
def _(instruction: Assert, linker: Linker) -> KernelCall:
    violations = instruction.violations
    arguments = indexing.AssertArgs(linker.address(violations), linker.faults, instruction.fault)
    return KernelCall(Kernel(indexing.assert_none), arguments, violations.size)
