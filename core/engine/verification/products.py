"""The cases that end in matrix products, convolutions among them."""

from functools import partial
from itertools import product

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.engine.verification.comparison import Case, CaseBuilder
from gradloom.core.ir.primitives.windows import Convolution, Window
from gradloom.core.ir.program import Value

# Each with its number of groups.
_WINDOWS = {
    "plain": (Window((3, 3), (1, 1), (1, 1)), 1),
    "grouped and dilated": (Window((3, 2), (2, 1), (1, 2), (1, 2)), 2),
    "with gaps": (Window((2, 1), (3, 2), (0, 0)), 1),
}


def batched(dtype: str, b: CaseBuilder) -> list[Value]:
    rows, depth, columns = b.sized(4, 131), b.sized(5, 277), b.sized(2, 67)
    left, right = b.random([2, rows, depth], dtype), b.random([depth, columns], dtype)
    transposed = b.swap_last_axes(b.random([2, columns, depth], dtype))
    return b.with_gradients(b.matmul(left, right), b.matmul(left, transposed))


def epilogues(dtype: str, b: CaseBuilder) -> list[Value]:
    """Each stage alone, and all of them together."""
    rows, depth, columns = b.sized(7, 131), b.sized(2, 37), b.sized(5, 67)
    bias, addend, gate = (b.random(s, dtype) for s in ([columns], *[[rows, columns]] * 2))
    sums = [
        b.matmul(b.random([rows, depth], dtype), b.random([depth, columns], dtype))
        for _ in range(5)
    ]
    return [
        sums[0] + bias,
        sums[1] + addend,
        b.apply("relu", sums[2]),
        b.apply("relu_gradient", sums[3], gate),
        b.apply("relu_gradient", b.apply("relu", sums[4] + bias + addend), gate),
    ]


def _orientations(b: CaseBuilder) -> list[Value]:
    def matrix(shape: list[int], dtype: str, is_transposed: bool) -> Value:
        if not is_transposed:
            return b.random(shape, dtype)
        return b.swap_last_axes(b.random([*shape[:-2], shape[-1], shape[-2]], dtype))

    rows, depth, columns = b.sized(3, 67), b.sized(9, 131), b.sized(2, 37)
    return [
        b.matmul(matrix([2, rows, depth], dtype, left), matrix([2, depth, columns], dtype, right))
        for dtype, left, right in product(FLOATS, (False, True), (False, True))
    ]


def _deep(b: CaseBuilder) -> list[Value]:
    """Sums in parts, of which the last is short in all but the first product."""
    depths = [2048, 2051, 4099, 9001, 17_001, 33_001, 70_001] if b.large else [2048, 2051]
    return [
        b.matmul(b.random([2, depth], "float32", 0), b.random([depth, 3], "float32", 0))
        for depth in depths
    ]


def _many_tiles(b: CaseBuilder) -> list[Value]:
    """Large ones take a GPU's narrow and square tiles."""
    left = b.random([b.sized(13, 17_001), b.sized(2, 19)], "float32")
    widths = 1, b.sized(3, 19), b.sized(9, 131)
    return [b.matmul(left, b.random([left.type.lengths[1], n], "float32")) for n in widths]


def _convolution(window: Window, groups: int, b: CaseBuilder) -> list[Value]:
    channels = b.sized(2, 6)
    image = b.random([b.sized(2, 9), channels, b.sized(4, 29), b.sized(3, 37)], "float32")
    weight = b.random([4, channels // groups, *window.kernel], "float32")
    convolved = b.emit(Convolution(window, groups), image, weight)
    return b.with_gradients(convolved + b.random([4, 1, 1], "float32"))


def _library_products(b: CaseBuilder) -> list[Value]:
    return [*_orientations(b), *epilogues("float32", b)]


# Two repeats, so that a GPU also captures and replays the calls.
LIBRARY_PRODUCTS = Case("products in every orientation", _library_products, repeats=2)

SINGLE_CASES = (
    Case("orientations", _orientations),
    Case("deep products", _deep),
    Case("many tiles", _many_tiles),
    *(Case(f"convolution {name}", partial(_convolution, *kind)) for name, kind in _WINDOWS.items()),
)
