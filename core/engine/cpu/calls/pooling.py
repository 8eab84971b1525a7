"""Calls of the pooling kernels."""

import math

from gradloom.core.engine.cpu.calls.linker import (
    CHEAP_COST,
    KernelCall,
    Linker,
    call_for,
)
from gradloom.core.engine.cpu.compiler import Kernel, KernelFactory
from gradloom.core.engine.cpu.kernels import (
    pooling,
)
from gradloom.core.engine.plan.instructions.pooling import PoolBackward, PoolForward


def _pool_call(linker: Linker, factory: KernelFactory, i: PoolForward | PoolBackward) -> KernelCall:
    image, pooled, window = i.image, i.pooled, i.window
    addresses = map(linker.address, (image, pooled, i.argmax))
    settings = (*window.kernel, *window.stride, *window.padding, *window.dilation)
    batch, lines = pooled.shape[:2]
    unit_lines = lines if isinstance(i, PoolBackward) and window.span(0) > window.stride[0] else 1
    return KernelCall(
        Kernel(factory, (image.dtype,)),
        pooling.PoolArgs._make(
            (*addresses, *image.shape[1:], *pooled.shape[1:3], *settings, unit_lines)
        ),
        batch * lines // unit_lines,
        pooled.size * math.prod(window.kernel) * CHEAP_COST,
    )


@call_for.register
def _(i: PoolForward, linker: Linker) -> KernelCall:
    return _pool_call(linker, pooling.sum_pool if i.argmax is None else pooling.max_pool, i)


@call_for.register
def _(i: PoolBackward, linker: Linker) -> KernelCall:
    factory = pooling.sum_pool_backward if i.argmax is None else pooling.max_pool_backward
    return _pool_call(linker, factory, i)
