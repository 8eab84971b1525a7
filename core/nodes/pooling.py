"""Pooling layers. Images are (batch, channels, height, width)."""

from dataclasses import replace

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.primitives.windows import MaxPool, SumPool, Window
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, require_dtype
from gradloom.core.nodes.convolution import IMAGE, PADDING, Size, window_of
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.reductions import KEEPDIMS, max_, mean
from gradloom.core.nodes.settings import Sizes
from gradloom.core.nodes.weights import require_layout

_POOLING = [
    Sizes("kernel", 2, "The size of the window."),
    Sizes("stride", None, "How far the window moves; none is its own size.", optional=True),
    # No weights grow with a pool's window, so only this keeps the work in step with the image.
    replace(PADDING, maximum=1024),
]


def _pooling_window(x: Value, kernel: Size, stride: Size | None, padding: Size) -> Window:
    require_layout(x, *IMAGE)
    window = window_of(kernel=kernel, stride=kernel if stride is None else stride, padding=padding)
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
    return mean(b, x, axes=_spatial_axes(x), keepdims=keepdims)


@node_type("GlobalMaxPool", Family.LAYERS, [KEEPDIMS])
def global_max_pool(b: NodeBuilder, x: Value, *, keepdims: bool) -> Value:
    """The largest value of each channel over the whole image, as (batch, channels)."""
    return max_(b, x, axes=_spatial_axes(x), keepdims=keepdims)
