"""Chooses, by shapes alone, the convolutions that Winograd's method speeds up, and emits them."""

import math

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.winograd import (
    FILTER_SIDE,
    PLANES,
    WinogradConvolution,
    WinogradWeightGradient,
    tile_count,
)
from gradloom.core.engine.plan.selection.images import pixels_of
from gradloom.core.engine.plan.selection.splits import sum_of_splits
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import Pair, Window

# The rule counts multiply-adds of vectors. It assumes these, so that every processor agrees.
_LANES, _ROW_MULTIPLE = 16, 4
_TILE_COST, _FILTER_COST = 500, 600
"""Of transforming one, for a vector of channels."""
_NARROW_COST = 1.5
"""A GEMM that is one vector wide takes so much longer."""
_MIN_GAIN, _MIN_COST = 1.15, 100_000
"""A smaller gain, or a smaller convolution, is not worth the compiling of more kernels."""
_MIN_SPLIT_TILES = 128
_BLOCK_SIZE = 64 * 64
"""About how many pairs of a channel and a filter the kernel works on at a time."""


def is_faster(
    e: Emitter, window: Window, groups: int, image: View, result: tuple[int, ...]
) -> bool:
    """Whether to use Winograd's method from this N,C,H,W image to a result of this shape."""
    is_plain = (window.stride, window.dilation, groups) == ((1, 1), (1, 1), 1)
    has_kernels = e.tuning.winograd and image.dtype == "float32"
    if not (has_kernels and is_plain and window.kernel == (FILTER_SIDE, FILTER_SIDE)):
        return False
    channels, (batch, filters, height, width) = image.shape[1], result
    channel_vectors, filter_vectors = (math.ceil(n / _LANES) for n in (channels, filters))
    tiles, pairs = tile_count(batch, height, width), channels * filter_vectors
    direct = batch * height * width * FILTER_SIDE**2 * pairs
    products = math.ceil(tiles / _ROW_MULTIPLE) * _ROW_MULTIPLE * PLANES * pairs
    transforms = _TILE_COST * tiles * (channel_vectors + filter_vectors) + _FILTER_COST * pairs
    slowness = _NARROW_COST if channel_vectors == filter_vectors == 1 else 1
    return direct * slowness > max(_MIN_GAIN * (products + transforms), _MIN_COST)


def convolve(e: Emitter, out: View, image: View, filters: View, padding: Pair) -> None:
    """From N,C,H,W into N,H,W,C, with filters of (3, 3, channels, filters)."""
    filters = filters if 1 in filters.strides[2:] else e.dense(filters)
    e.emit(WinogradConvolution(out, pixels_of(e, image), filters, padding, e.origin))


def weight_gradient(e: Emitter, image: View, upstream: View, padding: Pair) -> View:
    """The gradient of those filters, from two N,C,H,W images."""
    pixels, features = pixels_of(e, image), pixels_of(e, upstream)
    shape = FILTER_SIDE, FILTER_SIDE, pixels.shape[-1], features.shape[-1]
    tiles = tile_count(*features.shape[:3])
    # Small filters are one block, which only splits of the tiles can share among threads.
    blocks = math.ceil(shape[2] * shape[3] / _BLOCK_SIZE)
    most = min(e.tuning.max_splits // blocks, tiles // _MIN_SPLIT_TILES)
    splits = 1 << (max(most, 2 if blocks == 1 < tiles else 1).bit_length() - 1)
    partial = e.temporary((splits, *shape), pixels.dtype)
    e.emit(WinogradWeightGradient(partial, pixels, features, padding))
    return sum_of_splits(e, partial)
