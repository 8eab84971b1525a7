"""Instruction selection for depthwise convolutions and their gradients.

A GEMM lays a group's filters across a vector, and so would use one lane. These kernels lay the
channels across it. Small groups, as with a channel multiplier, get a channel for each pair of a
filter and an input channel: operands are repeated to match, and results summed.
"""

import math
from functools import lru_cache

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.depthwise import (
    Depthwise,
    DepthwiseWeightGradient,
    TapSteps,
)
from gradloom.core.engine.plan.selection.splits import split_count, sum_of_splits
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import (
    Convolution,
    ConvolutionWeightGradient,
    TransposedConvolution,
    Window,
)
from gradloom.core.ir.program import Op

_CHANNELS_LAST, _TAPS_FIRST = (0, 2, 3, 1), (2, 3, 0, 1)
# With more pairs in a group, repeating the operands costs more than a GEMM's idle lanes.
_MAX_PAIRS = 4
_FILTER_AXIS, _INPUT_AXIS = 4, 5
"""Of (N, H, W, groups, filters of a group, input channels of a group)."""


def select_depthwise(e: Emitter, op: Op, first: View, second: View) -> View | None:
    """Emits a convolution or one of its gradients, unless its groups are large enough for GEMMs."""
    primitive, shape = op.primitive, op.result.type.lengths
    assert isinstance(primitive, Convolution | TransposedConvolution | ConvolutionWeightGradient)
    window, groups = primitive.window, primitive.groups
    filters, inputs = (shape if type(primitive) is ConvolutionWeightGradient else second.shape)[:2]
    pairs = groups, filters // groups, inputs
    if groups == 1 or pairs[1] * inputs > min(_MAX_PAIRS, groups) or first.dtype != "float32":
        return None
    if isinstance(primitive, ConvolutionWeightGradient):
        image = _repeated(e, first, pairs, _FILTER_AXIS)
        gradient = _weight_gradient(e, window, image, _repeated(e, second, pairs, _INPUT_AXIS))
        return e.dense(gradient, (*window.kernel, filters, inputs)).untransposed(_TAPS_FIRST)
    is_transposed = isinstance(primitive, TransposedConvolution)
    image = _repeated(e, first, pairs, _INPUT_AXIS if is_transposed else _FILTER_AXIS)
    weight = e.dense(second.transposed(_TAPS_FIRST), (*window.kernel, filters * inputs))
    out = e.temporary((shape[0], *shape[2:], filters * inputs), image.dtype)
    e.emit(Depthwise(out, image, weight, *_tables(e, window, image, out, is_transposed), e.origin))
    return _summed(e, out, pairs, _FILTER_AXIS if is_transposed else _INPUT_AXIS)


def _weight_gradient(e: Emitter, window: Window, image: View, features: View) -> View:
    splits = split_count(e, math.prod(features.shape[:2]), features.size)
    partial = e.temporary((splits, *window.kernel, image.shape[-1]), image.dtype)
    tables = _tables(e, window, image, features, is_transposed=False)
    e.emit(DepthwiseWeightGradient(partial, image, features, *tables))
    return sum_of_splits(e, partial)


def _repeated(e: Emitter, image: View, pairs: tuple[int, int, int], axis: int) -> View:
    """N,C,H,W as a dense N,H,W with a channel for each pair. Its own lack that axis of the pair."""
    pixels = image.transposed(_CHANNELS_LAST)
    wanted = (*pixels.shape[:3], *pairs)
    if wanted[axis] == 1:
        return e.dense(pixels)
    own = e.reshape(pixels, (*wanted[:axis], 1, *wanted[axis + 1 :]))
    return e.dense(own.broadcast(wanted), (*wanted[:3], math.prod(pairs)))


def _summed(e: Emitter, pixels: View, pairs: tuple[int, int, int], axis: int) -> View:
    """N,H,W with a channel for each pair as N,C,H,W, summed over one axis of the pairs."""
    terms = e.dense(pixels, (*pixels.shape[:3], *pairs))
    total = terms.sliced(axis, 0, 1)
    for index in range(1, terms.shape[axis]):
        total = e.map("add", [total, terms.sliced(axis, index, 1)], total.dtype)
    shape = (*pixels.shape[:3], math.prod(total.shape[3:]))
    return e.dense(total, shape).untransposed(_CHANNELS_LAST)


def _tables(
    e: Emitter, window: Window, image: View, out: View, is_transposed: bool
) -> tuple[View, View, tuple[TapSteps, TapSteps]]:
    taps_along = _transposed_taps if is_transposed else _taps
    (rows, down), (columns, across) = (
        taps_along(window, axis, image.shape[1 + axis], out.shape[1 + axis]) for axis in (0, 1)
    )
    return e.constant(rows, "int64"), e.constant(columns, "int64"), (down, across)


@lru_cache(256)
def _taps(window: Window, axis: int, length: int, positions: int) -> tuple[Array, TapSteps]:
    """Position p meets, with tap t, the pixel p * stride - padding + t * dilation."""
    stride, dilation = window.stride[axis], window.dilation[axis]
    start = np.arange(positions) * stride - window.padding[axis]
    first = np.maximum(-(start // dilation), 0)
    end = np.minimum((length - 1 - start) // dilation + 1, window.kernel[axis])
    table = _with_runs(start + first * dilation, first, end - first, 1)
    return table, TapSteps(1, dilation, 1, stride)


@lru_cache(256)
def _transposed_taps(
    window: Window, axis: int, length: int, positions: int
) -> tuple[Array, TapSteps]:
    """Position p meets, with tap t, the pixel (p + padding - t * dilation) / stride, if whole."""
    stride, dilation = window.stride[axis], window.dilation[axis]
    common = math.gcd(stride, dilation)
    tap_step, pixel_step = stride // common, dilation // common
    padded = np.arange(positions) + window.padding[axis]
    # The lowest tap that gives a whole pixel. So does every `tap_step`-th after it.
    tap = padded // common * pow(pixel_step, -1, tap_step) % tap_step
    pixel = (padded - tap * dilation) // stride
    skipped = np.maximum(-((length - 1 - pixel) // pixel_step), 0)
    last = np.minimum((window.kernel[axis] - 1 - tap) // tap_step, pixel // pixel_step)
    counts = np.where(padded % common, 0, last + 1 - skipped)
    table = _with_runs(pixel - skipped * pixel_step, tap + skipped * tap_step, counts, stride)
    return table, TapSteps(tap_step, -pixel_step, stride, 1)


def _with_runs(pixels: Array, firsts: Array, counts: Array, period: int) -> Array:
    """The table of Taps."""
    table = np.stack([pixels, firsts, counts, np.zeros_like(counts)], axis=1)
    table[counts <= 0] = 0
    for phase in range(min(period, len(table))):
        rows = table[phase::period]
        changes = (rows[1:, 1:3] != rows[:-1, 1:3]).any(axis=1)
        bounds = np.flatnonzero(np.concatenate([[True], changes, [True]]))
        rows[bounds[:-1], 3] = np.diff(bounds)
    return table
