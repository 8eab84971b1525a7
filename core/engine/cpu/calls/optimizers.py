"""Calls of the optimizer step's kernel."""

from gradloom.core.engine.cpu.calls.linker import HIGH_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.kernels import (
    optimizers,
)
from gradloom.core.engine.plan.instructions.optimizers import Update


@call_for.register
def _(instruction: Update, linker: Linker) -> KernelCall:
    weight, moments = instruction.weight, instruction.moments
    return KernelCall(
        Kernel(optimizers.update, (instruction.rule, len(moments), weight.dtype)),
        optimizers.UpdateArgs(
            linker.address(weight),
            linker.address(instruction.gradient),
            linker.address(instruction.coefficients),
            linker.faults,
            instruction.fault,
            *map(linker.address, moments),
        ),
        weight.size,
        weight.size * HIGH_COST,
    )
