"""Instruction selection for pooling and convolutions. Images lie channels-last in memory.

A convolution and both its gradients are GEMMs by implicit im2col: the left operand is a view in
which the windows overlap, so nothing is unfolded.
"""

import math
from itertools import product
from typing import NamedTuple

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.pooling import PoolBackward, PoolForward
from gradloom.core.engine.plan.selection.depthwise import select_depthwise
from gradloom.core.engine.plan.selection.dispatch import select
from gradloom.core.engine.plan.selection.gemm import contract_into, contraction
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import (
    Convolution,
    ConvolutionWeightGradient,
    MaxPool,
    Pair,
    PoolGradient,
    SumPool,
    TransposedConvolution,
    Window,
)
from gradloom.core.ir.program import Op, Value

_CHANNELS_LAST = (0, 2, 3, 1)


def _pixels(e: Emitter, image: View) -> View:
    """N,C,H,W as a dense N,H,W,C."""
    return e.dense(image.transposed(_CHANNELS_LAST))


def _new_image(e: Emitter, shape: tuple[int, ...], dtype: str) -> View:
    """A dense N,H,W,C buffer for an image whose N,C,H,W shape is given."""
    return e.temporary([shape[axis] for axis in _CHANNELS_LAST], dtype)


@select.register
def _(primitive: SumPool, e: Emitter, op: Op, image: View) -> View:
    out = _new_image(e, op.result.type.lengths, image.dtype)
    e.emit(PoolForward(out, None, _pixels(e, image), primitive.window))
    return out.untransposed(_CHANNELS_LAST)


@select.register
def _(primitive: MaxPool, e: Emitter, op: Op, image: View) -> tuple[View, ...]:
    shape = op.result.type.lengths
    out, argmax = _new_image(e, shape, image.dtype), _new_image(e, shape, "int32")
    e.emit(PoolForward(out, argmax, _pixels(e, image), primitive.window))
    return out.untransposed(_CHANNELS_LAST), argmax.untransposed(_CHANNELS_LAST)


@select.register
def _(
    primitive: PoolGradient, e: Emitter, op: Op, pooled: View, argmax: View | None = None
) -> View:
    image = _new_image(e, op.result.type.lengths, pooled.dtype)
    taps = None if argmax is None else _pixels(e, argmax)
    e.emit(PoolBackward(image, _pixels(e, pooled), taps, primitive.window))
    return image.untransposed(_CHANNELS_LAST)


Margins = tuple[Pair, Pair]
"""Before and after, down and across."""


class _WindowAxis(NamedTuple):
    """How windows lie along one axis."""

    start: int
    positions: int
    stride: int
    taps: int
    dilation: int


class _Phase(NamedTuple):
    """One phase of a transposed convolution: every stride-th pixel, all meeting the same taps."""

    first_pixel: int
    last_tap: int
    tap_step: int
    windows: _WindowAxis
    """Over the features, which meet those taps from the last to the first."""


@select.register
def _(primitive: Convolution, e: Emitter, op: Op, image: View, weight: View) -> View:
    shape, groups = op.result.type.lengths, primitive.groups
    if not image.size or not weight.size:
        return e.zeros(shape, image.dtype)
    if depthwise := select_depthwise(e, op, image, weight):
        return depthwise
    patches = _patches(e, op.operands[0], image, primitive.window, shape[2:], groups)
    filters = e.reshape(weight, (groups, shape[1] // groups, *weight.shape[1:]))
    out = _new_image(e, shape, image.dtype)
    contract_into(
        e, _grouped(out, groups), patches, e.dense(filters.transposed((0, 3, 4, 2, 1))), 1, 3
    )
    return out.untransposed(_CHANNELS_LAST)


@select.register
def _(
    primitive: ConvolutionWeightGradient, e: Emitter, op: Op, image: View, features: View
) -> View:
    shape, groups = op.result.type.lengths, primitive.groups
    if not image.size or not features.size:
        return e.zeros(shape, image.dtype)
    if depthwise := select_depthwise(e, op, image, features):
        return depthwise
    patches = _patches(e, op.operands[0], image, primitive.window, features.shape[2:], groups)
    upstream = _grouped(e.dense(features.transposed(_CHANNELS_LAST)), groups)
    weight = contraction(e, patches.transposed((0, 4, 5, 6, 1, 2, 3)), upstream, 1, 3)
    return e.reshape(weight.transposed((0, 4, 3, 1, 2)), shape)


@select.register
def _(primitive: TransposedConvolution, e: Emitter, op: Op, features: View, weight: View) -> View:
    shape, groups, window = op.result.type.lengths, primitive.groups, primitive.window
    if not features.size or not weight.size or not math.prod(shape):
        return e.zeros(shape, features.dtype)
    if depthwise := select_depthwise(e, op, features, weight):
        return depthwise
    phases = [_phases(window, axis, shape[2 + axis]) for axis in (0, 1)]
    out = _new_image(e, shape, features.dtype)
    if any(len(phases[axis]) < min(window.stride[axis], shape[2 + axis]) for axis in (0, 1)):
        e.copy(out, e.zeros(out.shape, out.dtype))  # some pixels lie under no window
    down, across = (_margins(phases[axis], features.shape[2 + axis]) for axis in (0, 1))
    pixels = _padded(e, op.operands[0], features, (down, across))
    filters = e.reshape(weight, (groups, weight.shape[0] // groups, *weight.shape[1:]))
    for pair in product(*phases):
        part, taps = out, filters.transposed((0, 3, 4, 1, 2))
        for axis, phase in enumerate(pair):
            part = part.sliced(
                1 + axis, phase.first_pixel, phase.windows.positions, window.stride[axis]
            )
            taps = taps.sliced(1 + axis, phase.last_tap, phase.windows.taps, -phase.tap_step)
        window_axes = [
            phase.windows._replace(start=phase.windows.start + before)
            for phase, (before, _) in zip(pair, (down, across), strict=True)
        ]
        patches = _im2col(_grouped(pixels, groups), *window_axes)
        contract_into(e, _grouped(part, groups), patches, e.dense(taps), 1, 3)
    return out.untransposed(_CHANNELS_LAST)


def _phases(window: Window, axis: int, length: int) -> list[_Phase]:
    stride, dilation = window.stride[axis], window.dilation[axis]
    common, phases = math.gcd(stride, dilation), []
    taps_by_remainder: dict[int, list[int]] = {}
    for tap in range(window.kernel[axis]):
        taps_by_remainder.setdefault(tap * dilation % stride, []).append(tap)
    for pixel in range(min(stride, length)):
        padded = pixel + window.padding[axis]
        if taps := taps_by_remainder.get(padded % stride):
            start = (padded - taps[-1] * dilation) // stride
            positions = len(range(pixel, length, stride))
            windows = _WindowAxis(start, positions, 1, len(taps), dilation // common)
            phases.append(_Phase(pixel, taps[-1], stride // common, windows))
    return phases


def _margins(phases: list[_Phase], length: int) -> Pair:
    window_axes = [phase.windows for phase in phases]
    ends = (s.start + s.positions + (s.taps - 1) * s.dilation for s in window_axes)
    return max([0, *(-windows.start for windows in window_axes)]), max([length, *ends]) - length


def _patches(
    e: Emitter, value: Value, image: View, window: Window, positions: tuple[int, ...], groups: int
) -> View:
    down, across = window.padding
    pixels = _padded(e, value, image, ((down, down), (across, across)))
    axes = zip(positions, window.stride, window.kernel, window.dilation, strict=True)
    return _im2col(_grouped(pixels, groups), *(_WindowAxis(0, *axis) for axis in axes))


def _padded(e: Emitter, value: Value, image: View, margins: Margins) -> View:
    """N,H,W,C with zeros around it. The forward pass's copy also serves the weight's gradient."""
    pixels = image.transposed(_CHANNELS_LAST)
    if (value, margins) in e.reusable:
        return e.reusable[value, margins]
    if not any(map(any, margins)):
        padded = e.dense(pixels)
    else:
        batch, *sides, channels = pixels.shape
        grown = [side + sum(margin) for side, margin in zip(sides, margins, strict=True)]
        padded = inner = e.temporary((batch, *grown, channels), image.dtype)
        e.copy(padded, e.zeros(padded.shape, padded.dtype))
        for axis, (before, _) in enumerate(margins):
            inner = inner.sliced(1 + axis, before, sides[axis])
        e.copy(inner, pixels)
    e.reusable[value, margins] = padded
    return padded


def _grouped(pixels: View, groups: int) -> View:
    """N,H,W,C as (groups, N, H, W, channels of the group)."""
    *shape, channels = pixels.shape
    strides = (channels // groups, *pixels.strides[:3], 1)
    return View(pixels.buffer, (groups, *shape, channels // groups), strides, pixels.offset)


def _im2col(grouped: View, down: _WindowAxis, across: _WindowAxis) -> View:
    """A view of (groups, N, positions down, across, taps down, across, channels of the group)."""
    groups, batch, _, _, channels = grouped.shape
    group, image, row, column, _ = grouped.strides
    steps = row * down.stride, column * across.stride, row * down.dilation, column * across.dilation
    return View(
        grouped.buffer,
        (groups, batch, down.positions, across.positions, down.taps, across.taps, channels),
        (group, image, *steps, 1),
        grouped.offset + row * down.start + column * across.start,
    )
