"""Calls of the optimizer step's kernels."""

import math
from collections.abc import Sequence

from gradloom.core.engine.cpu.calls.linker import HIGH_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel, KernelFactory
from gradloom.core.engine.cpu.kernels import optimizers
from gradloom.core.engine.plan.instructions.optimizers import Update, UpdateRows


@call_for.register
def _(update: Update, linker: Linker) -> KernelCall:
    return call_for([update], linker)


@call_for.register(list)
def _(updates: Sequence[Update], linker: Linker) -> KernelCall:
    """One call for a list from `group_updates`."""
    tensors = linker.records(*(_tensors(update, linker) for update in updates))
    return KernelCall(
        _kernel(optimizers.update, updates[0]),
        optimizers.UpdateArgs(tensors, len(updates), linker.faults),
        optimizers.SHARES,
        sum(update.weight.size for update in updates) * HIGH_COST,
    )


@call_for.register
def _(update: UpdateRows, linker: Linker) -> KernelCall:
    (rows, width), keys = update.weight.shape, update.keys
    tensors = linker.records(_tensors(update, linker))
    return KernelCall(
        _kernel(optimizers.update_rows, update),
        optimizers.UpdateRowsArgs(tensors, width, linker.address(keys), keys.size, linker.faults),
        math.ceil(rows / optimizers.UNIT_ROWS),
        update.weight.size * HIGH_COST,
    )


def _kernel(factory: KernelFactory, update: Update) -> Kernel:
    return Kernel(factory, (update.rule, len(update.moments), update.weight.dtype))


def _tensors(update: Update, linker: Linker) -> optimizers.Tensors:
    views = update.weight, update.gradient, update.coefficients, *update.moments
    return optimizers.Tensors(update.weight.size, update.fault, *map(linker.address, views))
