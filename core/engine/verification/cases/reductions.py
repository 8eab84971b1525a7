"""Cases for sums and extremes."""

from collections.abc import Iterator

import numpy as np

from gradloom.core.engine.verification.comparison import (
    NUMBERS,
    CaseBuilder,
    VerificationCase,
    for_dtypes,
)
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Value


def _reductions(dtype: str, b: CaseBuilder) -> list[Value]:
    source = b.random([b.sized(2, 37), b.sized(5, 1009), 3], dtype, 0, 100)
    sums = [b.sum(source, axes) for axes in (None, [0], [1], [2], [0, 2])]
    extremes = [
        b.emit(Extreme("maximum", (1,)), source),
        b.emit(Extreme("minimum", (0, 2)), source),
    ]
    return [
        *sums,
        *extremes,
        b.emit(ArgExtreme("max", 1), source),
        b.emit(ArgExtreme("min", 2), source),
    ]


def _ties(b: CaseBuilder) -> list[Value]:
    """The first of equal extremes wins, and NaN beats every number."""
    rows = np.tile(b.draw([3, b.sized(5, 701)], "float32").round(), 2)
    rows[1, [2, 5]] = np.nan
    source = b.read(b.holding(rows))
    places = [b.emit(ArgExtreme(kind, 1), source) for kind in ("max", "min")]
    return [*places, b.emit(Extreme("maximum", (1,)), source), b.emit(Softmax(), source)]


def _long_sums(b: CaseBuilder) -> list[Value]:
    """Sums, of which large ones come in two stages."""
    source = b.random([b.sized(6, 1 << 15), 3], "float32", 0, 1)
    return [b.sum(source, None), b.sum(source, [0])]


def cases() -> Iterator[VerificationCase]:
    yield from for_dtypes("reductions", _reductions, NUMBERS)
    yield VerificationCase("ties", _ties)
    yield VerificationCase("long sums", _long_sums)
