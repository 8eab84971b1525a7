"""Cases for depthwise convolutions."""

from collections.abc import Iterator
from functools import partial

from gradloom.core.engine.verification.comparison import CaseBuilder, VerificationCase
from gradloom.core.ir.primitives.windows import Convolution, Window
from gradloom.core.ir.program import Value

# Each with its filters for one channel.
_WINDOWS = {
    "plain": (Window((3, 3), (1, 1), (1, 1)), 1),
    "strided and dilated": (Window((3, 2), (2, 3), (1, 2), (1, 2)), 2),
}


def _depthwise(window: Window, multiplier: int, b: CaseBuilder) -> list[Value]:
    channels = b.sized(2, 21)
    image = b.random([b.sized(1, 5), channels, b.sized(3, 19), b.sized(3, 37)], "float32")
    weight = b.random([channels * multiplier, 1, *window.kernel], "float32")
    convolved = b.emit(Convolution(window, channels), image, weight)
    return b.with_gradients(convolved + b.random([channels * multiplier, 1, 1], "float32"))


def cases() -> Iterator[VerificationCase]:
    for name, (window, multiplier) in _WINDOWS.items():
        yield VerificationCase(f"depthwise {name}", partial(_depthwise, window, multiplier))
