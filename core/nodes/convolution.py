"""Convolution layers. Images are (batch, channels, height, width)."""

import math
from dataclasses import dataclass
from typing import Any

from gradloom.core.base.dtypes import Array
from gradloom.core.ir.primitives.windows import (
    Convolution,
    Pair,
    TransposedConvolution,
    Window,
)
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import UNKNOWN_LENGTH, Dim, ShapeError
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.padding import Join
from gradloom.core.nodes.settings import Integer, Sizes
from gradloom.core.nodes.weights import BIAS, INIT, TRAINABLE, Weights, fixed_length, require_layout

Size = int | tuple[int, ...]

IMAGE = ("batch", "channels", "height", "width")
PADDING = Sizes("padding", 0, "The margin added on each side.", minimum=0)
_CONVOLUTION = [
    Integer("filters", 16, "The number of output channels.", minimum=1),
    Sizes("kernel", 3, "The size of the window."),
    Sizes("stride", 1, "How far the window moves each time."),
    PADDING,
    Sizes("dilation", 1, "The distance between the window's taps."),
    Integer("groups", 1, "Splits the channels into groups that do not mix.", minimum=1),
    BIAS,
    TRAINABLE,
    INIT,
]


def _pair(name: str, size: Size) -> Pair:
    if isinstance(size, int):
        return size, size
    if len(size) != 2:
        raise NodeError(f"has {len(size)} numbers for {name}; it takes one, or one for each axis")
    return size[0], size[1]


def window_of(**sizes: Size) -> Window:
    return Window(**{name: _pair(name, size) for name, size in sizes.items()})


@dataclass(frozen=True)
class _Filters:
    """The settings that all convolutions have."""

    filters: int
    kernel: Size
    stride: Size
    padding: Size
    dilation: Size
    groups: int
    bias: bool
    trainable: bool
    init: str

    def window(self) -> Window:
        return window_of(
            kernel=self.kernel, stride=self.stride, padding=self.padding, dilation=self.dilation
        )

    def weight(
        self, b: NodeBuilder, x: Value, wired: Value | None, *kernel: int
    ) -> tuple[Weights, Value]:
        """The maker of the layer's parameters, and its (filters, channels / groups, *kernel)."""
        channels, filters = fixed_length(x.shape[1], "the channel axis"), self.filters
        if channels % self.groups or filters % self.groups:
            raise NodeError(
                f"has {self.groups} groups, which must divide its {channels} channels and "
                f"{filters} filters"
            )
        seen, taps = channels // self.groups, math.prod(kernel)
        start = Initializer(self.init, seen * taps, filters // self.groups * taps)
        own = Weights(b, x, self.trainable, start, wired)
        # The engine's kernels take (*kernel, channels, filters), with filters across a vector.
        order = (*range(2, 2 + len(kernel)), 1, 0)
        return own, own.weight(filters, seen, *kernel, order=order)

    def with_bias(self, b: NodeBuilder, y: Value, own: Weights) -> Value:
        column = (self.filters, *[1] * (y.rank - 2))
        return y + b.reshape(own.bias(self.filters), column) if self.bias else y


@node_type(
    "Conv1D", Family.LAYERS, _CONVOLUTION, aliases=["Temporal convolution"], takes_weight=True
)
def conv_1d(b: NodeBuilder, x: Value, weight: Value | None = None, **settings: Any) -> Value:
    """Slides learned filters along a signal of (batch, channels, length)."""
    require_layout(x, "batch", "channels", "length")
    layer = _Filters(**settings)
    match layer.kernel, layer.stride, layer.padding, layer.dilation:
        case int(taps), int(step), int(margin), int(gap):
            window = Window((1, taps), (1, step), (0, margin), (1, gap))
        case _:
            raise NodeError("takes one number each for kernel, stride, padding and dilation")
    own, weight = layer.weight(b, x, weight, taps)
    if padding := b.paddings.of_sequence(x, axis=2):
        x = b.where(padding.kept_in(b, 3), x, 0)
    weight, image = (b.reshape(v, (*v.shape[:2], 1, v.shape[2])) for v in (weight, x))
    y = b.emit(Convolution(window, layer.groups), image, weight)
    y = layer.with_bias(b, b.drop_axes(y, [2]), own)
    # A step of the result is padding if the text alone would be too short to give it.
    first = (taps - 1) * gap - 2 * margin
    if padding and first < 0:
        padding = padding.edited(Join((-first,)))
    if padding and (first > 0 or step > 1):
        padding = padding.cut(max(first, 0), y.shape[2], step)
    return b.paddings.mark(y, padding)


@node_type(
    "Conv2D", Family.LAYERS, _CONVOLUTION, aliases=["Conv", "Convolution"], takes_weight=True
)
def conv_2d(b: NodeBuilder, x: Value, weight: Value | None = None, **settings: Any) -> Value:
    """Slides learned filters over an image of (batch, channels, height, width)."""
    require_layout(x, *IMAGE)
    layer = _Filters(**settings)
    window = layer.window()
    own, weight = layer.weight(b, x, weight, *window.kernel)
    return layer.with_bias(b, b.emit(Convolution(window, layer.groups), x, weight), own)


@node_type(
    "ConvTranspose2D",
    Family.LAYERS,
    [*_CONVOLUTION, Sizes("output_padding", 0, "Extra rows and columns at the end.", minimum=0)],
    aliases=["Deconvolution", "Upsample"],
    takes_weight=True,
)
def conv_transpose_2d(
    b: NodeBuilder, x: Value, weight: Value | None = None, *, output_padding: Size, **settings: Any
) -> Value:
    """The reverse of Conv2D: spreads each pixel over a window, so a stride enlarges the image."""
    require_layout(x, *IMAGE)
    layer = _Filters(**settings)
    window, groups = layer.window(), layer.groups
    own, weight = layer.weight(b, x, weight, *window.kernel)
    extra = _pair("output_padding", output_padding)
    size = [_enlarged(window, axis, x.shape[2 + axis], extra[axis]) for axis in range(2)]
    # The primitive takes the weight of the convolution that it reverses.
    filters, seen, *kernel = weight.type.lengths
    weight = b.move_axis(b.reshape(weight, (groups, filters // groups, seen, *kernel)), 2, 1)
    weight = b.reshape(weight, (groups * seen, filters // groups, *kernel))
    y = b.emit(
        TransposedConvolution(window, groups, (x.shape[0], filters, *size), extra), x, weight
    )
    return layer.with_bias(b, y, own)


def _enlarged(window: Window, axis: int, length: Dim, extra: int) -> Dim:
    if extra >= window.stride[axis]:
        raise NodeError("needs an output_padding below its stride")
    if not isinstance(length, int):
        return UNKNOWN_LENGTH
    size = (length - 1) * window.stride[axis] + window.span(axis) - 2 * window.padding[axis] + extra
    if size < 1 or length < 1:
        raise ShapeError(f"a padding of {window.padding[axis]} leaves nothing of the image")
    return size


def swap_channels(weight: Array, groups: int) -> Array:
    """A transposed convolution's weight in the other layout.

    Ours is (filters, inputs / groups, ...). ONNX and PyTorch have (inputs, filters / groups, ...).
    """
    grouped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    return grouped.reshape(-1, *grouped.shape[2:])
