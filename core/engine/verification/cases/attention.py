"""Cases for attention."""

from collections.abc import Iterator

from gradloom.core.engine.verification.comparison import CaseBuilder, VerificationCase
from gradloom.core.ir.primitives.attention import Attention
from gradloom.core.ir.program import Value


def _causal_self_attention(b: CaseBuilder) -> list[Value]:
    """Its heads are so few, and when large its keys so many, that the keys are split."""
    projected = b.random([1, b.sized(6, 261), b.sized(3, 6), b.sized(2, 21)], "float32")
    return b.with_gradients(b.composite(Attention(causal=True), b.move_axis(projected, 2, 1))[0])


def _cross_attention(b: CaseBuilder) -> list[Value]:
    batch, size = b.sized(1, 2), b.sized(5, 70)
    lengths = b.sized(2, 37), b.sized(5, 75), b.sized(5, 75)
    operands = [b.random([batch, 1, length, size], "float32") for length in lengths]
    return b.with_gradients(b.composite(Attention(causal=False), *operands)[0])


def _small_heads(b: CaseBuilder) -> list[Value]:
    """A GPU has kernels for three widths of head, of which these take the narrowest."""
    shape = [b.sized(1, 3), b.sized(1, 4), b.sized(3, 67), b.sized(2, 13)]
    operands = [b.random(shape, "float32") for _ in range(3)]
    return b.with_gradients(b.composite(Attention(causal=False), *operands)[0])


def cases() -> Iterator[VerificationCase]:
    yield VerificationCase("causal self-attention", _causal_self_attention)
    yield VerificationCase("cross-attention", _cross_attention)
    yield VerificationCase("attention with small heads", _small_heads)
