"""Cases for formulas, casts, copies and chains."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gradloom.core.base.dtypes import BYTES, DTYPES, HALVES
from gradloom.core.engine.verification.comparison import (
    FLOATS,
    STORED,
    CaseBuilder,
    VerificationCase,
    for_dtypes,
)
from gradloom.core.ir.primitives.activations import Clip, Gelu, Swish
from gradloom.core.ir.primitives.elementwise import FUNCTIONS, ElementwiseFunction
from gradloom.core.ir.program import Value

_RANGES = {
    **dict.fromkeys(
        ["binary_cross_entropy", "divide", "log", "log1p", "power", "sqrt"], (0.05, 0.95)
    ),
    **dict.fromkeys(["integer_divide", "integer_remainder"], (-9, -1)),
    **dict.fromkeys(["shift_left", "shift_right"], (-3, 70)),
    "scramble": (0, 1e19),
    "unit_interval": (0, 1e19),
}


def _function(function: ElementwiseFunction, dtype: str, b: CaseBuilder) -> list[Value]:
    rows, columns = b.sized(2, 301), b.sized(5, 1031)
    low, high = _RANGES.get(function.name, (-4, 4))
    shapes = [(rows, columns), (columns,), (rows, 1)][: len(function.partials)]
    dtypes = ["bool" if function.takes_condition else dtype, dtype, dtype]
    operands = [b.random(*kind, low, high) for kind in zip(shapes, dtypes, strict=False)]
    return b.with_gradients(b.apply(function.name, *operands))


def _bytes(b: CaseBuilder) -> list[Value]:
    """As a step takes streamed pictures."""
    pictures = b.random([9, 3, b.sized(2, 61), b.sized(5, 67)], BYTES, 0, 256)
    batch = b.cast(b.gather(pictures, b.random([b.sized(2, 12)], "int64", 0, 9)), "float32")
    return [b.cast(b.cast(batch, "float64") - b.random([3, 1, 1], "float64"), "float32")]


def _casts(dtype: str, b: CaseBuilder) -> list[Value]:
    source = b.random([b.sized(7, 70_001)], dtype, -100, 100)
    if dtype in FLOATS:
        edges = b.constant([0, 1e-7, -3e-5, 65519, 65520, -3e9, 1e30, np.inf, -np.inf], dtype)
        source = b.concat([source, edges], 0)
    return [b.cast(source, target) for target in DTYPES]


def _copies(dtype: str, b: CaseBuilder) -> list[Value]:
    source = b.random([b.sized(2, 67), 3, b.sized(2, 131)], dtype)
    joined = b.concat([source, b.narrow(source, 1, 2, 2, step=-2)], 1)
    return b.with_gradients(b.transpose(joined, [2, 0, 1]), b.broadcast(source, (2, *source.shape)))


def _chains(dtype: str, b: CaseBuilder) -> list[Value]:
    """Operands of every layout, values of several dtypes, and more than one result."""
    shape = [b.sized(2, 37), 3, b.sized(2, 1031)]
    x, gain = b.random(shape, dtype), b.random([3, 1], dtype)
    scaled = x * gain + b.transpose(b.random(shape[::-1], dtype), [2, 1, 0])
    kept = b.cast(b.cast(x < gain, "int32"), dtype)
    return b.with_gradients(scaled, b.apply("tanh", scaled) * kept * 0.5)


def _activations(b: CaseBuilder) -> list[Value]:
    x = b.random([b.sized(2, 301), b.sized(5, 1031)], "float32", -6, 6)
    return b.with_gradients(*(b.composite(a, x)[0] for a in (Clip(-1, 2.5), Gelu(), Swish())))


def _summing_chains(dtype: str, b: CaseBuilder) -> list[Value]:
    """Chains with sums over rows, over columns and over all, and with two sums at once."""
    rows, columns = b.sized(3, 1009), b.sized(25, 75)
    x, gain = b.random([rows, columns], dtype, 0, 1), b.random([columns], dtype, 0, 1)
    grown = b.apply("exp", x * gain)
    by_column = b.sum(grown, [0]), b.sum(grown * x, [0])
    return [*by_column, grown, b.sum(x * x, [1]), b.sum(b.apply("sqrt", x + gain))]


def _zero_divisor(b: CaseBuilder) -> list[Value]:
    lowest = b.constant(-(2**63), "int64")
    return [b.apply("integer_divide", lowest, b.constant([-1, 0, 2], "int64"))]


def cases() -> Iterator[VerificationCase]:
    for function in FUNCTIONS.values():
        for dtype in function.dtypes:
            if dtype not in HALVES:
                yield VerificationCase(
                    f"{function.name} {dtype}", partial(_function, function, dtype)
                )
    yield from for_dtypes("casts", _casts, STORED)
    yield VerificationCase("bytes", _bytes)
    yield from for_dtypes("copies", _copies, STORED)
    yield from for_dtypes("chains", _chains, FLOATS)
    yield from for_dtypes("summing chains", _summing_chains, FLOATS)
    yield VerificationCase("activations", _activations)
    yield VerificationCase("zero divisor", _zero_divisor)
