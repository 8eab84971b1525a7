"""Cases for pooling."""

from collections.abc import Iterator

from gradloom.core.engine.verification.comparison import (
    FLOATS,
    CaseBuilder,
    VerificationCase,
    for_dtypes,
)
from gradloom.core.ir.primitives.windows import MaxPool, SumPool, Window
from gradloom.core.ir.program import Value


def _pools(dtype: str, b: CaseBuilder) -> list[Value]:
    image = b.random([b.sized(1, 5), b.sized(2, 6), b.sized(4, 29), b.sized(3, 37)], dtype)
    overlapping = Window((3, 2), (2, 1), (1, 1))
    return b.with_gradients(*(b.emit(pool(overlapping), image) for pool in (MaxPool, SumPool)))


def cases() -> Iterator[VerificationCase]:
    yield from for_dtypes("pools", _pools, FLOATS)
