"""Nodes that sum up axes: in one number each, or in running totals."""

import math
from collections.abc import Sequence
from typing import Literal

from gradloom.core.base.dtypes import FLOATS, NUMBERS
from gradloom.core.ir.builder import reduced_axes
from gradloom.core.ir.primitives.loop import build_loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import normalize_axis, require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.padding import kept_by_all, masked_mean
from gradloom.core.nodes.settings import AxisNumbers, Flag, Integer

AxisList = tuple[int, ...] | None

KEEPDIMS = Flag("keepdims", False, "Whether the reduced axes stay, with length 1.")
_OVER_AXES = [
    AxisNumbers("axes", None, "The axes to reduce; none means all.", optional=True),
    KEEPDIMS,
]
_ALONG_AXIS = [Integer("axis", -1, "The axis to search along."), KEEPDIMS]


@node_type("Sum", Family.REDUCTIONS, _OVER_AXES, aliases=["Total", "ReduceSum"])
def sum_(b: NodeBuilder, x: Value, *, axes: AxisList, keepdims: bool) -> Value:
    """Adds up the elements. Padded steps are left out."""
    if paddings := b.paddings.along(x, reduced_axes(axes, x.rank)):
        x = b.where(kept_by_all(b, paddings, x.rank), x, 0)
    return b.sum(x, axes, keepdims)


@node_type("Mean", Family.REDUCTIONS, _OVER_AXES, aliases=["Average", "ReduceMean"])
def mean(b: NodeBuilder, x: Value, *, axes: AxisList, keepdims: bool) -> Value:
    """The average of the elements. Padded steps are left out."""
    reduced = reduced_axes(axes, x.rank)
    if paddings := b.paddings.along(x, reduced):
        return masked_mean(b, x, paddings, reduced, keepdims)
    return b.mean(x, axes, keepdims)


@node_type(
    "CumSum",
    Family.REDUCTIONS,
    [
        Integer("axis", -1, "The axis to add along."),
        Flag("exclusive", False, "Whether each total leaves its own element out."),
    ],
    aliases=["Cumulative sum", "Running total", "Prefix sum"],
)
def cumulative_sum(b: NodeBuilder, x: Value, *, axis: int, exclusive: bool) -> Value:
    """The running total along an axis: each element plus all before it."""
    require_dtype(x.dtype, NUMBERS)
    axis = normalize_axis(axis, x.rank)
    length = x.shape[axis]
    if isinstance(length, str):  # for the analysis, which cannot count the doublings below

        def accumulate(_: Value, before: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
            total = before[0] + rows[0]
            return [total, before[0] if exclusive else total]

        entries = b.move_axis(x, axis, 0)
        zeros = b.full(entries.shape[1:], 0, x.dtype)
        loop = build_loop(b, accumulate, carried=[zeros], scanned=[entries], length=length)
        return b.move_axis(loop.stacked[0], 0, axis)

    def shifted(x: Value, places: int) -> Value:
        zeros = b.full((*x.shape[:axis], places, *x.shape[axis + 1 :]), 0, x.dtype)
        return b.concat([zeros, b.narrow(x, axis, 0, length - places)], axis)

    x = shifted(x, 1) if exclusive and length else x
    for power in range(max(length - 1, 0).bit_length()):  # Hillis and Steele's scan
        x += shifted(x, 2**power)
    return x


def _extreme(
    b: NodeBuilder, kind: Literal["maximum", "minimum"], x: Value, axes: AxisList, keepdims: bool
) -> Value:
    reduced = reduced_axes(axes, x.rank)
    if x.dtype in FLOATS and (paddings := b.paddings.along(x, reduced)):
        is_kept = kept_by_all(b, paddings, x.rank)
        hidden = b.where(is_kept, x, -math.inf if kind == "maximum" else math.inf)
        has_steps = b.sum(b.cast(is_kept, "int32"), reduced, keepdims=True) > 0
        result = b.where(has_steps, b.emit(Extreme(kind, reduced), hidden), 0)
    else:
        result = b.emit(Extreme(kind, reduced), x)
    return result if keepdims else b.drop_axes(result, reduced)


@node_type("Max", Family.REDUCTIONS, _OVER_AXES)
def max_(b: NodeBuilder, x: Value, *, axes: AxisList, keepdims: bool) -> Value:
    """The largest element. Ties share the gradient, and padded steps are left out."""
    return _extreme(b, "maximum", x, axes, keepdims)


@node_type("Min", Family.REDUCTIONS, _OVER_AXES)
def min_(b: NodeBuilder, x: Value, *, axes: AxisList, keepdims: bool) -> Value:
    """The smallest element. Ties share the gradient, and padded steps are left out."""
    return _extreme(b, "minimum", x, axes, keepdims)


def _position(
    b: NodeBuilder, kind: Literal["max", "min"], x: Value, axis: int, keepdims: bool
) -> Value:
    axis = normalize_axis(axis, x.rank)
    result = b.emit(ArgExtreme(kind, axis), x)
    return result if keepdims else b.drop_axes(result, [axis])


@node_type("ArgMax", Family.REDUCTIONS, _ALONG_AXIS)
def arg_max(b: NodeBuilder, x: Value, *, axis: int, keepdims: bool) -> Value:
    """The first position of the largest element, as int64. It passes no gradient."""
    return _position(b, "max", x, axis, keepdims)


@node_type("ArgMin", Family.REDUCTIONS, _ALONG_AXIS)
def arg_min(b: NodeBuilder, x: Value, *, axis: int, keepdims: bool) -> Value:
    """The first position of the smallest element, as int64. It passes no gradient."""
    return _position(b, "min", x, axis, keepdims)
