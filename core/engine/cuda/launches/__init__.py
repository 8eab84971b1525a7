"""Turns planned instructions into kernel launches. This needs no GPU."""

from gradloom.core.engine.cuda.launches import (  # noqa: F401 (they register)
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
)
from gradloom.core.engine.cuda.launches.dispatch import launch_for, launches_for
from gradloom.core.engine.cuda.launches.optimizers import launch_for_updates

__all__ = ["launch_for", "launch_for_updates", "launches_for"]
