"""Calls of the reduction kernels."""

import math

from gradloom.core.engine.cpu.calls.linker import KernelCall, Linker, call_for, formula_cost
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.kernels import reductions
from gradloom.core.engine.plan.instructions.elementwise import Chain
from gradloom.core.engine.plan.instructions.reductions import ArgReduce, Reduce


@call_for.register
def _(instruction: Reduce, linker: Linker) -> KernelCall:
    if instruction.is_float_sum:
        return call_for(Chain.of(instruction), linker)
    out, source = instruction.out, instruction.source
    outer, length, inner = source.shape
    finds_position = isinstance(instruction, ArgReduce)
    factory = reductions.arg_reduce if finds_position else reductions.reduce
    return KernelCall(
        Kernel(factory, (instruction.formula, source.dtype)),
        reductions.ReduceArgs(linker.address(out), linker.address(source), length, inner),
        outer if finds_position else outer * math.ceil(inner / reductions.COLUMNS),
        source.size * formula_cost(instruction.formula),
    )
