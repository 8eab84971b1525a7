"""Cases for convolutions."""

from collections.abc import Iterator
from functools import partial

from gradloom.core.engine.verification.comparison import CaseBuilder, VerificationCase
from gradloom.core.ir.primitives.windows import Convolution, TransposedConvolution, Window
from gradloom.core.ir.program import Value

# Each with its number of groups.
_WINDOWS = {
    "plain": (Window((3, 3), (1, 1), (1, 1)), 1),
    "grouped and dilated": (Window((3, 2), (2, 1), (1, 2), (1, 2)), 2),
    "with gaps": (Window((2, 1), (3, 2), (0, 0)), 1),
}


def _convolution(window: Window, groups: int, b: CaseBuilder) -> list[Value]:
    channels = b.sized(2, 6)
    image = b.random([b.sized(2, 9), channels, b.sized(4, 29), b.sized(3, 37)], "float32")
    weight = b.random([4, channels // groups, *window.kernel], "float32")
    convolved = b.emit(Convolution(window, groups), image, weight)
    return b.with_gradients(convolved + b.random([4, 1, 1], "float32"))


def _wide(b: CaseBuilder) -> list[Value]:
    """When it is large, the CPU takes Winograd's method. When small, most taps miss the image."""
    channels = b.sized(2, 40)
    image = b.random([b.sized(2, 3), channels, b.sized(1, 15), b.sized(1, 18)], "float32")
    weight = b.random([channels, channels, 3, 3], "float32")
    return b.with_gradients(b.emit(Convolution(*_WINDOWS["plain"]), image, weight))


def _deep(b: CaseBuilder) -> list[Value]:
    """When it is large, a GPU splits its depth."""
    image = b.random([2, b.sized(4, 116), b.sized(2, 7), b.sized(2, 6)], "float32")
    weight = b.random([b.sized(4, 12), image.type.lengths[1], 3, 3], "float32")
    return [b.apply("relu", b.emit(Convolution(*_WINDOWS["plain"]), image, weight))]


def _enlarging(b: CaseBuilder) -> list[Value]:
    batch, side, channels = b.sized(1, 5), b.sized(2, 19), b.sized(2, 21)
    features = b.random([batch, channels, side, side], "float32")
    window, shape = Window((2, 2), (2, 2), (0, 0)), (batch, 3, 2 * side, 2 * side)
    weight = b.random([channels, 3, 2, 2], "float32")
    enlarged = b.emit(TransposedConvolution(window, 1, shape), features, weight)
    return b.with_gradients(enlarged + b.random([3, 1, 1], "float32"))


def cases() -> Iterator[VerificationCase]:
    for name, (window, groups) in _WINDOWS.items():
        yield VerificationCase(f"convolution {name}", partial(_convolution, window, groups))
    yield VerificationCase("convolution that enlarges", _enlarging)
    yield VerificationCase("convolution of many channels", _wide)
    yield VerificationCase("convolution of great depth", _deep)
