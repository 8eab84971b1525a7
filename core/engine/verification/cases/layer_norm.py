"""Cases for LayerNorm."""

from collections.abc import Iterator

from gradloom.core.engine.verification.comparison import VerificationCase


def cases() -> Iterator[VerificationCase]:
    yield from ()
