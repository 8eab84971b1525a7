"""Nodes that rearrange or retype a tensor without arithmetic."""

from gradloom.core.ir.primitives.elementwise import Detach
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import (
    Dim,
    Shape,
    ShapeError,
    format_shape,
    normalize_axis,
    product,
    quotient,
)
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.settings import AxisNumbers, Dtype, Integer, Lengths


@node_type(
    "Reshape",
    Family.SHAPE,
    [
        Lengths(
            "shape",
            (-1,),
            "The new axis lengths. One may be -1, for whatever is left; a name stands for that "
            "axis of an Input.",
            minimum=-1,
        )
    ],
    aliases=["View", "Squeeze", "Unsqueeze"],
)
def reshape(b: NodeBuilder, x: Value, *, shape: Shape) -> Value:
    """Reads the same elements, in row-major order, as another shape."""
    if shape.count(-1) > 1:
        raise NodeError("has more than one -1 in its shape")
    shape = b.resolve(shape)
    if -1 not in shape:
        return b.reshape(x, shape)
    rest = quotient(x.shape, tuple(length for length in shape if length != -1))
    if rest is None:
        raise ShapeError(f"those elements do not fill the shape {format_shape(shape)}")
    return b.reshape(x, [rest if length == -1 else length for length in shape])


@node_type("Flatten", Family.SHAPE)
def flatten(b: NodeBuilder, x: Value) -> Value:
    """Keeps axis 0 and joins all the others into one."""
    if x.rank == 0:
        raise ShapeError("it needs at least one axis")
    return b.reshape(x, (x.shape[0], product(x.shape[1:])))


@node_type(
    "Transpose",
    Family.SHAPE,
    [
        AxisNumbers(
            "axes", None, "The old axes in their new order; none reverses them.", optional=True
        ),
    ],
    aliases=["Permute", "Swap axes"],
)
def transpose(b: NodeBuilder, x: Value, *, axes: tuple[int, ...] | None) -> Value:
    """Reorders the axes."""
    if axes is None:
        return b.transpose(x, reversed(range(x.rank)))
    return b.transpose(x, [normalize_axis(axis, x.rank) for axis in axes])


@node_type(
    "Concat",
    Family.SHAPE,
    [Integer("axis", 0, "The axis along which to join.")],
    aliases=["Concatenate", "Cat", "Join"],
)
def concat(b: NodeBuilder, first: Value, *more: Value, axis: int) -> Value:
    """Joins any number of tensors end to end."""
    return b.concat([first, *more], axis)


@node_type(
    "BroadcastInDim",
    Family.SHAPE,
    [
        Lengths("shape", (2, 2), "The result's shape. A name stands for that axis of an Input."),
        AxisNumbers("axes", (0,), "For each axis of x, the axis of the result that it becomes."),
    ],
    aliases=["Expand"],
)
def broadcast_in_dim(b: NodeBuilder, x: Value, *, shape: Shape, axes: tuple[int, ...]) -> Value:
    """Repeats a tensor to fill a larger shape."""
    places = [normalize_axis(axis, len(shape)) for axis in axes]
    if len(set(places)) != len(places) or len(places) != x.rank:
        raise ShapeError(f"the axes {axes} must give each of its {x.rank} axes a place of its own")
    spread: list[Dim] = [1] * len(shape)
    for place, length in zip(places, x.shape, strict=True):
        spread[place] = length
    ordered = b.transpose(x, sorted(range(x.rank), key=places.__getitem__))
    return b.broadcast(b.reshape(ordered, spread), b.resolve(shape))


@node_type(
    "Cast",
    Family.SHAPE,
    [Dtype("dtype", "float32", "The element type to convert to.")],
    aliases=["AsType", "Convert"],
)
def cast(b: NodeBuilder, x: Value, *, dtype: str) -> Value:
    """Converts to another element type. Integers drop the fraction and pass no gradient."""
    return b.cast(x, dtype)


@node_type("Detach", Family.SHAPE, aliases=["StopGradient"])
def detach(b: NodeBuilder, x: Value) -> Value:
    """Passes values forward but no gradient back."""
    return b.emit(Detach(), x)
