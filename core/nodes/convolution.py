"""Convolution and pooling layers. Images are (batch, channels, height, width)."""

from dataclasses import replace

from gradloom.core.dtypes import FLOATS
from gradloom.core.ir.primitives.windows import (
    Convolution,
    MaxPool,
    Pair,
    SumPool,
    TransposedConvolution,
    Window,
)
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import UNKNOWN_LENGTH, Dim, ShapeError, require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.list_settings import Sizes
from gradloom.core.nodes.reductions import KEEPDIMS, max_
from gradloom.core.nodes.settings import Integer
from gradloom.core.nodes.weights import BIAS, INIT, TRAINABLE, Weights, fixed_length, require_layout

Size = int | tuple[int, ...]

_IMAGE = ("batch", "channels", "height", "width")
_PADDING = Sizes("padding", 0, "The margin added on each side.", minimum=0)
_CONVOLUTION = [
    Integer("filters", 16, "The number of output channels.", minimum=1),
    Sizes("kernel", 3, "The size of the window."),
    Sizes("stride", 1, "How far the window moves each time."),
    _PADDING,
    Sizes("dilation", 1, "The distance between the window's taps."),
    Integer("groups", 1, "Splits the channels into groups that do not mix.", minimum=1),
    BIAS,
    TRAINABLE,
    INIT,
]
_POOLING = [
    Sizes("kernel", 2, "The size of the window."),
    Sizes("stride", None, "How far the window moves; none is its own size.", optional=True),
    # No weights grow with a pool's window, so only this keeps the work in step with the image.
    replace(_PADDING, maximum=1024),
]


def _pair(name: str, size: Size) -> Pair:
    if isinstance(size, int):
        return size, size
    if len(size) != 2:
        raise NodeError(f"has {len(size)} numbers for {name}; it takes one, or one for each axis")
    return size[0], size[1]


def _window(**sizes: Size) -> Window:
    return Window(**{name: _pair(name, size) for name, size in sizes.items()})


def _filter_weights(
    b: NodeBuilder, x: Value, filters: int, taps: int, groups: int, trainable: bool, init: str
) -> tuple[Weights, int]:
    """The layer's weights, and the number of channels that each filter sees."""
    channels = fixed_length(x.shape[1], "the channel axis")
    if channels % groups or filters % groups:
        raise NodeError(
            f"has {groups} groups, which must divide its {channels} channels and {filters} filters"
        )
    start = Initializer(init, channels // groups * taps, filters // groups * taps)
    return Weights(b, x, trainable, start), channels // groups


def _with_bias(b: NodeBuilder, y: Value, own: Weights, filters: int, bias: bool) -> Value:
    return y + b.reshape(own.bias(filters), (filters, *[1] * (y.rank - 2))) if bias else y


@node_type("Conv1D", Family.LAYERS, _CONVOLUTION, aliases=["Temporal convolution"])
def conv_1d(
    b: NodeBuilder,
    x: Value,
    *,
    filters: int,
    kernel: Size,
    stride: Size,
    padding: Size,
    dilation: Size,
    groups: int,
    bias: bool,
    trainable: bool,
    init: str,
) -> Value:
    """Slides learned filters along a signal of (batch, channels, length)."""
    require_layout(x, "batch", "channels", "length")
    match kernel, stride, padding, dilation:
        case int(taps), int(step), int(margin), int(gap):
            window = Window((1, taps), (1, step), (0, margin), (1, gap))
        case _:
            raise NodeError("takes one number each for kernel, stride, padding and dilation")
    own, seen = _filter_weights(b, x, filters, taps, groups, trainable, init)
    weight = b.reshape(own.weight(filters, seen, taps), (filters, seen, 1, taps))
    y = b.emit(Convolution(window, groups), b.reshape(x, (*x.shape[:2], 1, x.shape[2])), weight)
    return _with_bias(b, b.drop_axes(y, [2]), own, filters, bias)


@node_type("Conv2D", Family.LAYERS, _CONVOLUTION, aliases=["Conv", "Convolution"])
def conv_2d(
    b: NodeBuilder,
    x: Value,
    *,
    filters: int,
    kernel: Size,
    stride: Size,
    padding: Size,
    dilation: Size,
    groups: int,
    bias: bool,
    trainable: bool,
    init: str,
) -> Value:
    """Slides learned filters over an image of (batch, channels, height, width)."""
    require_layout(x, *_IMAGE)
    window = _window(kernel=kernel, stride=stride, padding=padding, dilation=dilation)
    height, width = window.kernel
    own, seen = _filter_weights(b, x, filters, height * width, groups, trainable, init)
    y = b.emit(Convolution(window, groups), x, own.weight(filters, seen, height, width))
    return _with_bias(b, y, own, filters, bias)


@node_type(
    "ConvTranspose2D",
    Family.LAYERS,
    [*_CONVOLUTION, Sizes("output_padding", 0, "Extra rows and columns at the end.", minimum=0)],
    aliases=["Deconvolution", "Upsample"],
)
def conv_transpose_2d(
    b: NodeBuilder,
    x: Value,
    *,
    filters: int,
    kernel: Size,
    stride: Size,
    padding: Size,
    dilation: Size,
    groups: int,
    bias: bool,
    trainable: bool,
    init: str,
    output_padding: Size,
) -> Value:
    """The reverse of Conv2D: spreads each pixel over a window, so a stride enlarges the image."""
    require_layout(x, *_IMAGE)
    window = _window(kernel=kernel, stride=stride, padding=padding, dilation=dilation)
    height, width = window.kernel
    own, seen = _filter_weights(b, x, filters, height * width, groups, trainable, init)
    extra = _pair("output_padding", output_padding)
    size = [_enlarged(window, axis, x.shape[2 + axis], extra[axis]) for axis in range(2)]
    # The primitive takes the weight of the convolution that it reverses.
    grouped = (groups, filters // groups, seen, height, width)
    weight = b.move_axis(b.reshape(own.weight(filters, seen, height, width), grouped), 2, 1)
    weight = b.reshape(weight, (groups * seen, filters // groups, height, width))
    y = b.emit(TransposedConvolution(window, groups, (x.shape[0], filters, *size)), x, weight)
    return _with_bias(b, y, own, filters, bias)


def _enlarged(window: Window, axis: int, length: Dim, extra: int) -> Dim:
    if extra >= window.stride[axis]:
        raise NodeError("needs an output_padding below its stride")
    if not isinstance(length, int):
        return UNKNOWN_LENGTH
    size = (length - 1) * window.stride[axis] + window.span(axis) - 2 * window.padding[axis] + extra
    if size < 1 or length < 1:
        raise ShapeError(f"a padding of {window.padding[axis]} leaves nothing of the image")
    return size


def _pooling_window(x: Value, kernel: Size, stride: Size | None, padding: Size) -> Window:
    require_layout(x, *_IMAGE)
    window = _window(kernel=kernel, stride=kernel if stride is None else stride, padding=padding)
    if any(2 * margin > taps for margin, taps in zip(window.padding, window.kernel, strict=True)):
        raise NodeError("has a padding of more than half its kernel")
    return window


@node_type("MaxPool2D", Family.LAYERS, _POOLING, aliases=["Pool", "MaxPooling"])
def max_pool_2d(
    b: NodeBuilder, x: Value, *, kernel: Size, stride: Size | None, padding: Size
) -> Value:
    """Shrinks an image by keeping the largest value in each window."""
    return b.emit(MaxPool(_pooling_window(x, kernel, stride, padding)), x)


@node_type("AvgPool2D", Family.LAYERS, _POOLING, aliases=["AveragePooling"])
def avg_pool_2d(
    b: NodeBuilder, x: Value, *, kernel: Size, stride: Size | None, padding: Size
) -> Value:
    """Shrinks an image by averaging each window. Padding counts as zeros."""
    window = _pooling_window(x, kernel, stride, padding)
    return b.emit(SumPool(window), x) / (window.kernel[0] * window.kernel[1])


def _spatial_axes(x: Value) -> tuple[int, ...]:
    if x.rank < 3:
        raise ShapeError("it needs a batch axis, a channel axis and at least one more")
    require_dtype(x.dtype, FLOATS)
    return tuple(range(2, x.rank))


@node_type("GlobalAvgPool", Family.LAYERS, [KEEPDIMS], aliases=["GAP", "AdaptiveAvgPool"])
def global_avg_pool(b: NodeBuilder, x: Value, *, keepdims: bool) -> Value:
    """The average of each channel over the whole image, as (batch, channels)."""
    return b.mean(x, _spatial_axes(x), keepdims)


@node_type("GlobalMaxPool", Family.LAYERS, [KEEPDIMS])
def global_max_pool(b: NodeBuilder, x: Value, *, keepdims: bool) -> Value:
    """The largest value of each channel over the whole image, as (batch, channels)."""
    return max_(b, x, axes=_spatial_axes(x), keepdims=keepdims)
