"""Cases for loops."""

from collections.abc import Iterator, Sequence

from gradloom.core.engine.verification.comparison import (
    CaseBuilder,
    VerificationCase,
)
from gradloom.core.ir.primitives.loop import build_loop
from gradloom.core.ir.program import Value


def _loops(b: CaseBuilder) -> list[Value]:
    """A fixed loop over rows inside one whose condition decides, and the gradients of both."""
    width = b.sized(2, 301)
    rows, gain = b.random([b.sized(2, 9), width], "float32"), b.random([width], "float32", -1, 1)

    def inner(_: Value, state: Sequence[Value], row: Sequence[Value]) -> list[Value]:
        return [b.apply("tanh", state[0] * gain + row[0])]

    def outer(_: Value, state: Sequence[Value], __: Sequence[Value]) -> Sequence[Value]:
        return build_loop(b, inner, carried=state, scanned=[rows], length=rows.shape[0]).carried

    start = [b.random([width], "float32")]
    loop = build_loop(b, outer, carried=start, length=5, condition=lambda index, _: index < 3)
    return b.with_gradients(*loop.carried, loop.iterations)


def _endless_loop(b: CaseBuilder) -> list[Value]:
    start = [b.random([2], "float32")]
    loop = build_loop(
        b, lambda _, x, __: [-x[0]], carried=start, length=3, condition=lambda index, _: index >= 0
    )
    return list(loop.carried)


def cases() -> Iterator[VerificationCase]:
    yield VerificationCase("loops", _loops, repeats=2)
    yield VerificationCase("endless loop", _endless_loop)
