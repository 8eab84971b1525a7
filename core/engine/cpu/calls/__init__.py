"""Turns each planned instruction into a call of a CPU kernel, with its record of arguments."""

from gradloom.core.engine.cpu.calls import (  # noqa: F401 (they register)
    attention,
    depthwise,
    elementwise,
    gemm,
    indexing,
    layer_norm,
    normalization,
    optimizers,
    pooling,
    recurrence,
    reductions,
    softmax,
    winograd,
)
from gradloom.core.engine.cpu.calls.linker import HostMemory, KernelCall, Linker, call_for

__all__ = ["HostMemory", "KernelCall", "Linker", "call_for"]
