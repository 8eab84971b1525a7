"""Instruction selection: the instructions that compute each primitive."""

from gradloom.core.engine.plan.selection import (  # noqa: F401 (they register)
    attention,
    elementwise,
    gemm,
    indexing,
    layer_norm,
    loops,
    normalization,
    pooling,
    recurrence,
    reductions,
    softmax,
    storage,
    views,
    windows,
)
from gradloom.core.engine.plan.selection.dispatch import select_all

__all__ = ["select_all"]
