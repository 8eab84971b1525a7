"""Nodes that pick the largest or smallest elements, in order."""

import math
from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import FLOATS, NUMBERS
from gradloom.core.ir.primitives.elementwise import Detach
from gradloom.core.ir.primitives.loop import build_loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, normalize_axis, product, require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.settings import Flag, Integer

_RANKING = [
    Integer("k", 1, "How many to keep; none keeps all, which sorts.", optional=True, minimum=0),
    Integer("axis", -1, "The axis to search along."),
    Flag("largest", True, "Whether to keep the largest. Off keeps the smallest."),
]


def _ranked(b: NodeBuilder, x: Value, k: int | None, largest: bool) -> Value:
    """The positions along the last axis, by k rounds of a selection sort."""
    require_dtype(x.dtype, NUMBERS)
    length, last = x.shape[-1], x.rank - 1
    if k is not None and isinstance(length, int) and k > length:
        raise ShapeError(f"an axis of length {length} has no {k} elements to keep")
    count = length if k is None else k
    if count == 0:
        return b.full((*x.shape[:-1], 0), 0, "int64")
    keys = b.emit(Detach(), x)
    if x.dtype is None or x.dtype in FLOATS:
        keys = b.where(b.apply("equal", keys, keys), keys, math.inf)
        worst = -math.inf if largest else math.inf
    else:
        worst = int(np.iinfo(x.dtype).min if largest else np.iinfo(x.dtype).max)
    positions = b.iota(length)

    def pick(_: Value, state: Sequence[Value], __: Sequence[Value]) -> list[Value]:
        (is_taken,) = state
        rest = b.where(is_taken, worst, keys)
        best = b.emit(Extreme("maximum" if largest else "minimum", (last,)), rest)
        # A taken element ties with one that is itself the worst, and must not win again.
        wins = b.where(is_taken, 0, b.cast(b.apply("equal", rest, best), "int32"))
        first = b.emit(ArgExtreme("max", last), wins)
        return [b.apply("bitwise_or", is_taken, b.apply("equal", positions, first)), first]

    loop = build_loop(b, pick, carried=[b.full(x.shape, 0, "bool")], length=count)
    return b.move_axis(b.drop_axes(loop.stacked[0], [last + 1]), 0, -1)


@node_type("TopK", Family.REDUCTIONS, _RANKING, aliases=["Sort", "Largest"])
def top_k(b: NodeBuilder, x: Value, *, k: int | None, axis: int, largest: bool) -> Value:
    """The k largest elements along an axis, the largest first. NaN counts as infinity."""
    axis = normalize_axis(axis, x.rank)
    x = b.move_axis(x, axis, -1)
    rows = b.reshape(b.iota(product(x.shape[:-1])), (*x.shape[:-1], 1))
    offsets = rows * b.length(x.shape[-1], "int64") + _ranked(b, x, k, largest)
    return b.move_axis(b.gather(b.reshape(x, [product(x.shape)]), offsets), -1, axis)


@node_type("ArgTopK", Family.REDUCTIONS, _RANKING, aliases=["ArgSort", "Rank"])
def arg_top_k(b: NodeBuilder, x: Value, *, k: int | None, axis: int, largest: bool) -> Value:
    """The positions of what TopK keeps, as int64. Of equal elements, the earlier comes first. It
    passes no gradient."""
    return b.move_axis(_ranked(b, b.move_axis(x, axis, -1), k, largest), -1, axis)
