"""Cases for matrix products."""

from collections.abc import Iterator
from itertools import product

from gradloom.core.engine.verification.comparison import (
    FLOATS,
    NUMBERS,
    CaseBuilder,
    VerificationCase,
    for_dtypes,
)
from gradloom.core.ir.primitives.activations import Clip
from gradloom.core.ir.primitives.windows import Convolution, Window
from gradloom.core.ir.program import Value


def _batched_gemms(dtype: str, b: CaseBuilder) -> list[Value]:
    rows, depth, columns = b.sized(4, 131), b.sized(5, 277), b.sized(2, 67)
    left, right = b.random([2, rows, depth], dtype), b.random([depth, columns], dtype)
    transposed = b.swap_last_axes(b.random([2, columns, depth], dtype))
    return b.with_gradients(b.matmul(left, right), b.matmul(left, transposed))


def _epilogues(dtype: str, b: CaseBuilder) -> list[Value]:
    """A GEMM with each stage of the epilogue alone, and all of them together."""
    rows, depth, columns = b.sized(7, 131), b.sized(2, 37), b.sized(5, 67)
    bias, addend, gate = (b.random(s, dtype) for s in ([columns], *[[rows, columns]] * 2))
    sums = [
        b.matmul(b.random([rows, depth], dtype), b.random([depth, columns], dtype))
        for _ in range(6)
    ]
    return [
        sums[0] + bias,
        sums[1] + addend,
        b.apply("relu", sums[2]),
        b.apply("relu_gradient", sums[3], gate),
        b.apply("relu_gradient", b.apply("relu", sums[4] + bias + addend), gate),
        *([b.composite(Clip(-0.5, 1), sums[5] + bias)[0]] if dtype == "float32" else []),
    ]


def _orientations(b: CaseBuilder) -> list[Value]:
    """No 16-bit floats: they are compared exactly, and another order of sums can flip a bit."""
    rows, depth, columns = b.sized(3, 67), b.sized(9, 131), b.sized(2, 37)
    return [
        b.matmul(
            _matrix(b, [2, rows, depth], dtype, left), _matrix(b, [2, depth, columns], dtype, right)
        )
        for dtype, left, right in product(FLOATS, (False, True), (False, True))
    ]


def _split_k(b: CaseBuilder) -> list[Value]:
    """Deep GEMMs, whose last split is short in all but the first product."""
    depths = [2048, 2051, 4099, 9001, 17_001, 33_001, 70_001] if b.large else [2048, 2051]
    return [
        b.matmul(b.random([rows, depth], "float32", 0), b.random([depth, 3], "float32", 0))
        for depth, rows in product(depths, (2, 5) if b.large else (1,))
    ]


def _matrix(b: CaseBuilder, shape: list[int], dtype: str, is_transposed: bool) -> Value:
    if not is_transposed:
        return b.random(shape, dtype)
    return b.swap_last_axes(b.random([*shape[:-2], shape[-1], shape[-2]], dtype))


def _many_tiles(b: CaseBuilder) -> list[Value]:
    """Large, these take each of a GPU's tiles, from operands with and without aligned vectors."""
    shapes = [(17_000, 12), (1012, 500), (2020, 1012)] if b.large else [(12, 4)]
    results = []
    for (rows, columns), less, turned in product(shapes, (0, 1), (False, True)):
        depth = b.sized(12, 20) - less
        left = _matrix(b, [rows - less, depth], "float32", turned)
        right = _matrix(b, [depth, columns - less], "float32", turned)
        results.append(b.matmul(left, right) + b.random([columns - less], "float32"))
    return results


def _thin(dtype: str, b: CaseBuilder) -> list[Value]:
    """Products with too few rows or columns for a tile, with the larger operand lying each way."""
    few, depth, many = b.sized(1, 2), b.sized(17, 277), b.sized(2, 131)
    return [
        b.matmul(_matrix(b, [2, m, depth], dtype, turned), _matrix(b, [2, depth, n], dtype, turned))
        + b.random([n], dtype)
        for (m, n), turned in product([(few, many), (many, few)], (False, True))
    ]


def _windows(b: CaseBuilder) -> list[Value]:
    """Batched GEMMs whose rows and depth have no one stride: a convolution in groups."""
    image = b.random([b.sized(1, 3), 4, b.sized(3, 13), b.sized(3, 11)], "float32")
    convolution = Convolution(Window((2, 2), (1, 1), (0, 0)), 2)
    return b.with_gradients(b.emit(convolution, image, b.random([4, 2, 2, 2], "float32")))


def _cublas_trial(b: CaseBuilder) -> list[Value]:
    return [*_orientations(b), *_epilogues("float32", b)]


# Two repeats, so that a GPU also captures and replays the calls.
CUBLAS_TRIAL = VerificationCase("products in every orientation", _cublas_trial, repeats=2)


def cases() -> Iterator[VerificationCase]:
    yield from for_dtypes("products", _batched_gemms, NUMBERS)
    yield from for_dtypes("epilogues", _epilogues, FLOATS)
    yield from for_dtypes("thin products", _thin, NUMBERS)
    yield VerificationCase("orientations", _orientations)
    yield VerificationCase("deep products", _split_k)
    yield VerificationCase("many tiles", _many_tiles)
    yield VerificationCase("products of windows", _windows)
