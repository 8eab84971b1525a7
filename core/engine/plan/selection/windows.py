"""Instruction selection for convolutions.

Unless a depthwise or Winograd kernel takes them, a convolution and both its gradients are GEMMs by
implicit im2col: one operand is a view in which the windows overlap, so nothing is unfolded.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.selection import winograd
from gradloom.core.engine.plan.selection.depthwise import select_depthwise
from gradloom.core.engine.plan.selection.dispatch import select
from gradloom.core.engine.plan.selection.gemm import contract_into, contraction
from gradloom.core.engine.plan.selection.images import CHANNELS_LAST, new_image, padded, pixels_of
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import (
    Convolution,
    ConvolutionWeightGradient,
    TransposedConvolution,
    Window,
)
from gradloom.core.ir.program import Op


class _WindowAxis(NamedTuple):
    """How windows lie along one axis of an image, and the taps of the filters that they meet."""

    start: int
    """Negative in the padding."""
    positions: int
    stride: int
    taps: int
    dilation: int
    first_tap: int = 0
    tap_step: int = 1

    @property
    def end(self) -> int:
        return self.start + (self.positions - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def trimmed(self, length: int) -> "_WindowAxis":
        """Without the outer taps that meet only padding, as most do on a tiny image."""
        last_start = self.start + (self.positions - 1) * self.stride
        skipped = max(-(last_start // self.dilation), 0)
        taps = min(self.taps, -((self.start - length) // self.dilation)) - skipped
        if taps < 1 or taps == self.taps:
            return self
        first_tap = self.first_tap + skipped * self.tap_step
        start = self.start + skipped * self.dilation
        return self._replace(start=start, taps=taps, first_tap=first_tap)


_Windows = Sequence[_WindowAxis]
"""Down and across."""


@select.register
def _(primitive: Convolution, e: Emitter, op: Op, image: View, weight: View) -> View:
    shape, groups, window = op.result.type.lengths, primitive.groups, primitive.window
    if not image.size or not weight.size:
        return e.zeros(shape, image.dtype)
    if depthwise := select_depthwise(e, op, image, weight):
        return depthwise
    out = new_image(e, shape, image.dtype)
    if winograd.is_faster(e, window, groups, image, shape):
        winograd.convolve(e, out, image, weight.transposed((2, 3, 1, 0)), window.padding)
    else:
        windows = _windows(window, image, shape)
        (patches,) = _patches(e, image, [windows], groups)
        filters = _filters(e, weight, groups, (0, 3, 4, 2, 1))
        _multiply(e, _grouped(out, groups), patches, _taps(filters, windows))
    return out.untransposed(CHANNELS_LAST)


@select.register
def _(
    primitive: ConvolutionWeightGradient, e: Emitter, op: Op, image: View, features: View
) -> View:
    shape, groups, window = op.result.type.lengths, primitive.groups, primitive.window
    if not image.size or not features.size:
        return e.zeros(shape, image.dtype)
    if depthwise := select_depthwise(e, op, image, features):
        return depthwise
    if winograd.is_faster(e, window, groups, image, features.shape):
        return winograd.weight_gradient(e, image, features, window.padding).transposed((3, 2, 0, 1))
    windows = _windows(window, image, features.shape)
    (patches,) = _patches(e, image, [windows], groups)
    upstream = _grouped(pixels_of(e, features), groups)
    if primitive.is_transposed:  # each tap is a product of its own, with the image on the right
        shape_per_tap = *patches.shape[4:6], groups, upstream.shape[-1], *upstream.shape[1:4]
        left = upstream.transposed((0, 4, 1, 2, 3)).broadcast(shape_per_tap)
        right = patches.transposed((0, 4, 5, 1, 2, 3, 6))
        found = contraction(e, left.transposed((2, 0, 1, 3, 4, 5, 6)), right, 3, 1)
        order = 0, 3, 4, 1, 2
    else:
        left, right = _ungrouped(patches.transposed((0, 4, 5, 6, 1, 2, 3)), upstream)
        found = contraction(e, left, right, left.rank - 6, 3)
        found, order = e.reshape(found, (groups, *found.shape[-4:])), (0, 4, 3, 1, 2)
    if found.shape[1:3] != window.kernel:
        whole = e.copy_of(e.zeros((groups, *window.kernel, *found.shape[3:]), found.dtype))
        e.copy(_taps(whole, windows), found)
        found = whole
    return e.reshape(found.transposed(order), shape)


@select.register
def _(primitive: TransposedConvolution, e: Emitter, op: Op, features: View, weight: View) -> View:
    shape, groups, window = op.result.type.lengths, primitive.groups, primitive.window
    if not features.size or not weight.size or not math.prod(shape):
        return e.zeros(shape, features.dtype)
    if depthwise := select_depthwise(e, op, features, weight):
        return depthwise
    out = new_image(e, shape, features.dtype)
    if winograd.is_faster(e, window, groups, features, shape):
        flipped = weight.transposed((2, 3, 0, 1)).sliced(0, 2, 3, -1).sliced(1, 2, 3, -1)
        top, left = (2 - margin for margin in window.padding)
        winograd.convolve(e, out, features, flipped, (top, left))
    else:
        _spread(e, out, features, _filters(e, weight, groups, (0, 3, 4, 1, 2)), window)
    return out.untransposed(CHANNELS_LAST)


def _spread(e: Emitter, out: View, features: View, filters: View, window: Window) -> None:
    """A transposed convolution, as an ordinary one for each phase of its result."""
    down, across = (
        _phases(window, axis, out.shape[1 + axis], features.shape[2 + axis]) for axis in (0, 1)
    )
    groups, phases = filters.shape[0], list(product(down.values(), across.values()))
    parts = [
        _grouped(out, groups)
        .sliced(2, row, down[row].positions, window.stride[0])
        .sliced(3, column, across[column].positions, window.stride[1])
        for row, column in product(down, across)
    ]
    if sum(part.size for part in parts) < out.size:  # some pixels lie under no window
        e.copy(out, e.zeros(out.shape, out.dtype))
    operands = parts, _patches(e, features, phases, groups), [_taps(filters, p) for p in phases]
    stacks = [stack for views in operands if (stack := _stacked(views, len(across)))]
    # One GEMM for all of them can take an epilogue.
    for views in [stacks] if len(stacks) == len(operands) else zip(*operands, strict=True):
        _multiply(e, *views)


def _windows(window: Window, image: View, result: tuple[int, ...]) -> _Windows:
    starts = (-margin for margin in window.padding)
    axes = map(_WindowAxis, starts, result[2:], window.stride, window.kernel, window.dilation)
    return list(map(_WindowAxis.trimmed, axes, image.shape[2:]))


def _phases(window: Window, axis: int, length: int, features: int) -> dict[int, _WindowAxis]:
    """The windows over the features for each phase of a transposed convolution, by first pixel.

    A phase is every stride-th pixel. All of those meet the same taps, from the last to the first.
    """
    stride, dilation = window.stride[axis], window.dilation[axis]
    common, phases = math.gcd(stride, dilation), {}
    taps_by_remainder: dict[int, list[int]] = {}
    for tap in range(window.kernel[axis]):
        taps_by_remainder.setdefault(tap * dilation % stride, []).append(tap)
    for pixel in range(min(stride, length)):
        shifted = pixel + window.padding[axis]
        if taps := taps_by_remainder.get(shifted % stride):
            start = (shifted - taps[-1] * dilation) // stride
            positions = len(range(pixel, length, stride))
            phases[pixel] = _WindowAxis(
                start, positions, 1, len(taps), dilation // common, taps[-1], -stride // common
            ).trimmed(features)
    return phases


def _patches(e: Emitter, image: View, sets: Sequence[_Windows], groups: int) -> list[View]:
    """For each set of windows, a view of (groups, N, down, across, taps down, across, channels)."""
    if not sets:
        return []
    margins = tuple(
        (max(0, *(-a.start for a in axes)), max(length, *(a.end for a in axes)) - length)
        for axes, length in zip(zip(*sets, strict=True), image.shape[2:], strict=True)
    )
    pixels, ((top, _), (left, _)) = _grouped(padded(e, image, margins), groups), margins
    (_, batch, _, _, channels), (group, sample, row, column, channel) = pixels.shape, pixels.strides
    return [
        View(
            pixels.buffer,
            (groups, batch, y.positions, x.positions, y.taps, x.taps, channels),
            (
                group,
                sample,
                row * y.stride,
                column * x.stride,
                row * y.dilation,
                column * x.dilation,
                channel,
            ),
            pixels.offset + row * (top + y.start) + column * (left + x.start),
        )
        for y, x in sets
    ]


def _filters(e: Emitter, weight: View, groups: int, order: tuple[int, ...]) -> View:
    """The weight as (groups, taps down, across, depth, columns), one of the last two adjacent."""
    filters = e.reshape(weight, (groups, weight.shape[0] // groups, *weight.shape[1:]))
    filters = filters.transposed(order)
    is_usable = filters.strides[-1] == 1 or (filters.strides[-2] == 1 and not e.is_frozen(weight))
    return filters if is_usable else e.dense(filters)


def _taps(filters: View, windows: _Windows) -> View:
    for axis, along in enumerate(windows, 1):
        filters = filters.sliced(axis, along.first_tap, along.taps, along.tap_step)
    return filters


def _grouped(pixels: View, groups: int) -> View:
    """N,H,W,C as (groups, N, H, W, channels of the group)."""
    *shape, channels = pixels.shape
    strides = (channels // groups * pixels.strides[-1], *pixels.strides)
    return View(pixels.buffer, (groups, *shape, channels // groups), strides, pixels.offset)


def _ungrouped(*views: View) -> Sequence[View]:
    """Without their axis of groups if there is only one, so that the GEMM is a plain one."""
    if views[0].shape[0] > 1:
        return views
    return [View(view.buffer, view.shape[1:], view.strides[1:], view.offset) for view in views]


def _stacked(views: Sequence[View], across: int) -> View | None:
    """A row-major grid of views as one, with two more axes after the first, if they are even."""
    if len(views) < 2:
        return None
    first, down = views[0], len(views) // across
    steps = [views[n].offset - first.offset for n in (across % len(views), 1 % across)]
    for n, view in enumerate(views):
        offset = first.offset + n // across * steps[0] + n % across * steps[1]
        if (view.shape, view.offset) != (first.shape, offset) or offset < first.offset:
            return None
    shape = first.shape[0], down, across, *first.shape[1:]
    return View(first.buffer, shape, (first.strides[0], *steps, *first.strides[1:]), first.offset)


def _multiply(e: Emitter, out: View, patches: View, filters: View) -> None:
    out, patches, filters = _ungrouped(out, patches, filters)
    contract_into(e, out, patches, filters, out.rank - 4, 3)
