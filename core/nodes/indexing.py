"""Nodes that pick, replace or add elements by position."""

from functools import reduce
from operator import add

from gradloom.core.base.dtypes import INTEGERS
from gradloom.core.ir.primitives.indexing import SetRow
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import (
    UNKNOWN_LENGTH,
    Dim,
    ShapeError,
    format_shape,
    normalize_axis,
    product,
    require_dtype,
    shapes_match,
    total_length,
)
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.settings import Choice, Dtype, Integer, Margins, Number


@node_type(
    "Slice", Family.SHAPE, [Integer("index", 0, "The position; -1 is the last.")], aliases=["Index"]
)
def slice_(b: NodeBuilder, x: Value, *, index: int) -> Value:
    """x[index]: one entry of axis 0, which is dropped."""
    length = x.shape[normalize_axis(0, x.rank)]
    if isinstance(length, int):
        if not -length <= index < length:
            raise ShapeError(f"the index {index} is outside an axis of length {length}")
        index %= length
    return b.drop_axes(b.narrow(x, 0, index, 1), [0])


@node_type(
    "SliceRange",
    Family.SHAPE,
    [
        Integer("axis", 0, "The axis to slice."),
        Integer("start", None, "The first position; negative counts from the end.", optional=True),
        Integer("stop", None, "The position to stop before; none runs to the end.", optional=True),
        Integer("step", 1, "The distance between positions; negative runs backwards."),
    ],
    aliases=["Narrow", "Crop", "Split"],
)
def slice_range(
    b: NodeBuilder, x: Value, *, axis: int, start: int | None, stop: int | None, step: int
) -> Value:
    """A range of one axis, as Python's start:stop:step."""
    if step == 0:
        raise NodeError("has step = 0, which goes nowhere")
    length = x.shape[normalize_axis(axis, x.rank)]
    if isinstance(length, int):
        picked = range(length)[start:stop:step]
        first, step = picked.start if picked else 0, step if len(picked) > 1 else 1
        return b.narrow(x, axis, first, len(picked), step)
    near_end = 0 if step > 0 else -1
    first = near_end if start is None else start
    is_whole = first == near_end and stop is None and abs(step) == 1
    return b.narrow(x, axis, first, length if is_whole else UNKNOWN_LENGTH, step)


@node_type("Set", Family.SHAPE, aliases=["Scatter"])
def set_(b: NodeBuilder, x: Value, updates: Value, index: Value) -> Value:
    """A copy of x with x[index] replaced. The index holds one position for each leading axis,
    counted from 0."""
    require_dtype(index.dtype, INTEGERS, "the index")
    count = product(index.shape)
    if index.rank > 1 or not isinstance(count, int) or count > x.rank:
        raise ShapeError(f"the index must be a list of at most {x.rank} positions")
    positions = b.reshape(index, [count])
    offsets = [b.constant(0, "int64")]
    for axis in range(count):
        position = b.reshape(b.narrow(positions, 0, axis, 1), ())
        stride = b.length(product(x.shape[axis + 1 : count]), "int64")
        # Looking the position up, rather than using it, checks it against its own axis.
        offsets.append(b.gather(b.iota(x.shape[axis]), position) * stride)
    rows = b.reshape(x, (product(x.shape[:count]), *x.shape[count:]))
    return b.reshape(b.emit(SetRow(), rows, updates, reduce(add, offsets)), x.shape)


@node_type(
    "Gather",
    Family.SHAPE,
    [Integer("axis", 0, "The axis that the indices point into.")],
    aliases=["Take", "IndexSelect"],
)
def gather(b: NodeBuilder, x: Value, indices: Value, *, axis: int) -> Value:
    """The entries of one axis at the given positions, as NumPy's take; -1 is the last."""
    length = x.shape[normalize_axis(axis, x.rank)]
    return b.gather(x, _from_start(b, indices, length), axis)


def _from_start(b: NodeBuilder, indices: Value, length: Dim) -> Value:
    require_dtype(indices.dtype, INTEGERS, "the index")
    if indices.dtype not in ("int32", "int64"):
        return indices
    indices = b.cast(indices, "int64")
    from_start = indices + b.length(length, "int64")
    # One that is too far back stays as it is, so that the error shows what was given.
    wraps = b.apply("bitwise_and", indices < 0, from_start >= 0)
    return b.where(wraps, from_start, indices)


@node_type(
    "GatherND",
    Family.SHAPE,
    [Integer("batch_axes", 0, "How many first axes x and the indices have in common.", minimum=0)],
    aliases=["Advanced indexing"],
)
def gather_nd(b: NodeBuilder, x: Value, indices: Value, *, batch_axes: int) -> Value:
    """x[i, j, ...] for each list of positions (i, j, ...) along the indices' last axis. With batch
    axes, each row of the indices points into its own row of x."""
    shared, depth = x.shape[:batch_axes], indices.shape[-1] if indices.rank else 0
    if not isinstance(depth, int) or not 0 < depth <= x.rank - batch_axes:
        most = max(x.rank - batch_axes, 0)
        raise ShapeError(f"the indices' last axis must hold from 1 to {most} positions")
    if not shapes_match(shared, indices.shape[:-1][:batch_axes]):
        raise ShapeError(f"the indices must begin with the axes {format_shape(shared)} of x")
    spare = [1] * (indices.rank - 1 - batch_axes)
    offsets = b.reshape(b.iota(product(shared)), (*shared, *spare))
    for place, length in enumerate(x.shape[batch_axes : batch_axes + depth]):
        position = b.drop_axes(b.narrow(indices, -1, place, 1), [indices.rank - 1])
        # Looking the position up, rather than using it, checks it against its own axis.
        checked = b.gather(b.iota(length), _from_start(b, position, length))
        offsets = offsets * b.length(length, "int64") + checked
    indexed = batch_axes + depth
    return b.gather(b.reshape(x, (product(x.shape[:indexed]), *x.shape[indexed:])), offsets)


@node_type(
    "OneHot",
    Family.SHAPE,
    [
        Integer("classes", 10, "The length of the new last axis.", minimum=1),
        Dtype("dtype", "float32", "The element type of the result."),
    ],
)
def one_hot(b: NodeBuilder, indices: Value, *, classes: int, dtype: str) -> Value:
    """Turns each class number into a row of zeros with a 1 at that position."""
    positions = b.iota(classes)
    checked = b.reshape(b.gather(positions, indices), (*indices.shape, 1))
    return b.cast(b.apply("equal", checked, positions), dtype)


@node_type(
    "Pad",
    Family.SHAPE,
    [
        Margins("pads", ((1, 1),), "(before, after) for each axis; one pair serves every axis."),
        Choice(
            "mode",
            "constant",
            "What fills the margin: the value, the mirrored interior, the edge, or the far side.",
            options=("constant", "reflect", "edge", "wrap"),
        ),
        Number("value", 0.0, "The filling in constant mode.", may_be_nan=True),
    ],
)
def pad(
    b: NodeBuilder, x: Value, *, pads: tuple[tuple[int, int], ...], mode: str, value: float
) -> Value:
    """Adds margins around a tensor, as NumPy's pad."""
    if len(pads) not in (1, x.rank):
        raise ShapeError(f"it has {len(pads)} pairs of pads for {x.rank} axes")
    for axis, margins in enumerate(pads * x.rank if len(pads) == 1 else pads):
        if any(margins):
            x = _pad_axis(b, x, axis, margins, mode, value)
    return x


def _pad_axis(
    b: NodeBuilder, x: Value, axis: int, margins: tuple[int, int], mode: str, value: float
) -> Value:
    length = x.shape[axis]
    if mode == "constant":
        before, after = (
            b.full((*x.shape[:axis], margin, *x.shape[axis + 1 :]), value, x.dtype)
            for margin in margins
        )
        return b.concat([before, x, after], axis)
    if length == 0:
        raise ShapeError(f"an empty axis has nothing to pad with in {mode} mode")
    last = b.length(length, "int64") - 1
    wanted = b.iota(total_length([length, *margins])) - margins[0]
    if mode == "edge":
        return b.gather(x, b.apply("minimum", b.apply("maximum", wanted, 0), last), axis)
    period = last + 1 if mode == "wrap" else b.apply("maximum", 2 * last, 1)
    phase = b.apply(
        "integer_remainder", b.apply("integer_remainder", wanted, period) + period, period
    )
    return b.gather(x, b.where(phase > last, period - phase, phase), axis)
