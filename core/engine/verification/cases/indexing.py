"""Cases for gathers and scatters."""

from collections.abc import Iterator

from gradloom.core.engine.verification.comparison import (
    STORED,
    CaseBuilder,
    VerificationCase,
    for_dtypes,
)
from gradloom.core.ir.primitives.storage import AssignRow
from gradloom.core.ir.program import Value


def _indexing(dtype: str, b: CaseBuilder) -> list[Value]:
    length, width = b.sized(4, 211), b.sized(3, 307)
    source = b.random([2, length, width], dtype)
    picked = b.gather(source, b.random([b.sized(3, 401)], "int32", 0, length), axis=1)
    table = b.holding(b.draw([length, width], dtype))
    b.emit_all(AssignRow(table), b.constant(2, "int64"), b.random([width], dtype))
    return b.with_gradients(picked)


def _padded_text(b: CaseBuilder) -> list[Value]:
    """Runs of every length. When it is large, a GPU's blocks sort in several rounds and passes."""
    length, tokens = b.sized(5, 70_001), b.sized(135, 70_001)
    indices = b.draw([tokens], "float64", 0, 1) ** b.sized(40, 9) * length
    table = b.random([length, 2], "float32")
    return b.with_gradients(b.gather(table, b.constant(indices.astype("int64"), "int64")))


def _bad_index(b: CaseBuilder) -> list[Value]:
    return [b.gather(b.random([3, 2], "float32"), b.constant([0, 2**40, 1, 3], "int64"))]


def cases() -> Iterator[VerificationCase]:
    yield from for_dtypes("indexing", _indexing, STORED)
    yield VerificationCase("padded text", _padded_text)
    yield VerificationCase("bad index", _bad_index)
