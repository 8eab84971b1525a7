"""Cases for softmax and cross-entropy."""

from collections.abc import Iterator

from gradloom.core.engine.verification.comparison import (
    FLOATS,
    CaseBuilder,
    VerificationCase,
    for_dtypes,
)
from gradloom.core.ir.primitives.softmax import CrossEntropy, ScoredCrossEntropy, Softmax
from gradloom.core.ir.program import Value


def _softmaxes(dtype: str, b: CaseBuilder) -> list[Value]:
    rows, classes = b.sized(3, 1013), b.sized(5, 37)
    logits, labels = b.random([rows, classes], dtype, -9, 9), b.random([rows], "int64", 0, classes)
    losses = b.emit(CrossEntropy(), logits, labels)
    return b.with_gradients(b.emit(Softmax(), logits), b.emit(Softmax(log=True), logits), losses)


def _mean_loss_and_hits(b: CaseBuilder) -> list[Value]:
    rows, classes = b.sized(3, 211), b.sized(3, 70)
    logits = b.apply("maximum", b.random([rows, classes], "float32", -9, 1), 0.9)  # makes ties
    labels = b.random([rows], "int64", 0, 3)
    losses, _, hits = b.composite(ScoredCrossEntropy(), logits, labels)
    return [*b.with_gradients(b.mean(losses)), hits]


def _bad_label(b: CaseBuilder) -> list[Value]:
    return [b.emit(CrossEntropy(), b.random([3, 2], "float32"), b.constant([0, -7, 1], "int64"))]


def cases() -> Iterator[VerificationCase]:
    yield from for_dtypes("softmax", _softmaxes, FLOATS)
    yield VerificationCase("mean loss and hits", _mean_loss_and_hits)
    yield VerificationCase("bad label", _bad_label)
