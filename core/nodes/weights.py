"""What the node types that own weights have in common."""

from dataclasses import dataclass

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.primitives.storage import AxisOrder
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import (
    Dim,
    ShapeError,
    TensorType,
    common_dtype,
    format_shape,
    require_dtype,
)
from gradloom.core.nodes.declaration import NodeBuilder
from gradloom.core.nodes.initializers import SCHEMES, Initializer
from gradloom.core.nodes.settings import Choice, Flag

TRAINABLE = Flag("trainable", True, "Whether training changes the weights. Off freezes them.")
INIT = Choice(
    "init",
    "default",
    "How the weights start. 'default' is PyTorch's, uniform within 1/sqrt(inputs); 'glorot' suits "
    "Tanh and Sigmoid, 'he' suits ReLU, and 'normal' has a standard deviation of 1.",
    options=SCHEMES,
)
BIAS = Flag("bias", True, "Whether a learned offset is added to each output.")


def fixed_length(length: Dim, role: str) -> int:
    """An input axis that sets the size of a weight."""
    if not isinstance(length, int):
        raise ShapeError(f"{role} sizes the weights, so it must be a number, not '{length}'")
    return length


def require_layout(x: Value, *axes: str) -> None:
    if x.rank != len(axes):
        raise ShapeError(f"it needs the {len(axes)} axes ({', '.join(axes)})")


def as_weight(wired: Value, needed: TensorType) -> Value:
    """A tensor that is wired in place of a layer's own weight, if it fits."""
    if wired.shape != needed.shape:
        is_swapped = (*wired.shape[1::-1], *wired.shape[2:]) == needed.shape
        cure = ", which this one has with its first two axes swapped. Switch WeightOf's transposed"
        raise ShapeError(
            f"its input and settings need a weight of shape {format_shape(needed.shape)}"
            + cure * is_swapped
        )
    common_dtype(wired.type, needed)
    return wired


@dataclass(frozen=True)
class Weights:
    """Makes a layer's parameters, in the dtype of its input."""

    b: NodeBuilder
    like: Value
    trainable: bool
    start: Initializer
    wired: Value | None = None
    """What takes the place of its own weight."""

    def __post_init__(self) -> None:
        require_dtype(self.like.dtype, FLOATS)

    def weight(self, *shape: int, part: str = "weight", order: AxisOrder = None) -> Value:
        if self.wired is not None:
            return as_weight(self.wired, TensorType(shape, self.like.dtype))
        return self._parameter(part, shape, self.start, order)

    def bias(self, *shape: int, part: str = "bias") -> Value:
        """A bias parameter. Only PyTorch's default scheme starts one at random."""
        start = self.start if self.start.scheme == "default" else Initializer("zeros")
        return self._parameter(part, shape, start)

    def _parameter(
        self, part: str, shape: tuple[int, ...], start: Initializer, order: AxisOrder = None
    ) -> Value:
        tensor = TensorType(shape, self.like.dtype)
        return self.b.parameter(part, tensor, start, self.trainable, order)


def sequence_width(x: Value) -> int:
    require_layout(x, "batch", "time", "features")
    return fixed_length(x.shape[2], "the last axis")
