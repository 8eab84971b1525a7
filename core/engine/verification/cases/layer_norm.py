"""Cases for LayerNorm."""

from collections.abc import Iterator

from gradloom.core.engine.verification.comparison import CaseBuilder, VerificationCase
from gradloom.core.ir.primitives.layer_norm import LayerNorm
from gradloom.core.ir.program import Value


def _layer_norm(b: CaseBuilder) -> list[Value]:
    rows, width = b.sized(3, 203), b.sized(5, 75)
    x = b.random([rows, width], "float32", 999, 1001)
    weight, bias = (b.random([width], "float32") for _ in range(2))
    return b.with_gradients(b.composite(LayerNorm(1e-5), x, weight, bias)[0])


def cases() -> Iterator[VerificationCase]:
    yield VerificationCase("layer norm", _layer_norm)
