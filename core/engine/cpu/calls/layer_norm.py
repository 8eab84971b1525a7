"""Calls of the LayerNorm kernels."""

from gradloom.core.engine.cpu.calls.linker import CHEAP_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.kernels import layer_norm
from gradloom.core.engine.plan.instructions.layer_norm import LayerNormGradientRows, LayerNormRows

_ROW_COST = 20


@call_for.register
def _(i: LayerNormRows, linker: Linker) -> KernelCall:
    rows, width = i.x.shape
    arguments = layer_norm.LayerNormArgs._make((*map(linker.address, i.views()), width))
    cost = rows * (_ROW_COST + 2 * width * CHEAP_COST)
    return KernelCall(Kernel(layer_norm.layer_norm), arguments, rows, cost)


@call_for.register
def _(i: LayerNormGradientRows, linker: Linker) -> KernelCall:
    (rows, width), splits = i.x.shape, i.sums.shape[0]
    addresses = map(linker.address, i.views())
    arguments = layer_norm.LayerNormGradientArgs._make((*addresses, width, rows, splits))
    cost = rows * (_ROW_COST + 3 * width * CHEAP_COST)
    return KernelCall(Kernel(layer_norm.layer_norm_gradient), arguments, splits, cost)
