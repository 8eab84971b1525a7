"""The programs that verify a back end. Their sizes are ragged, so that every edge is met."""

from collections.abc import Iterator

from gradloom.core.engine.verification.cases import (
    attention,
    convolution,
    depthwise,
    elementwise,
    gemm,
    indexing,
    layer_norm,
    loops,
    normalization,
    optimizers,
    pooling,
    recurrence,
    reductions,
    softmax,
)
from gradloom.core.engine.verification.comparison import VerificationCase

_FAMILIES = (
    elementwise,
    reductions,
    softmax,
    indexing,
    gemm,
    convolution,
    pooling,
    loops,
    optimizers,
    depthwise,
    layer_norm,
    normalization,
    attention,
    recurrence,
)


def all_cases() -> Iterator[VerificationCase]:
    for family in _FAMILIES:
        yield from family.cases()
