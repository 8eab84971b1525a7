"""How images lie in memory: channels-last, and with zeros around them where windows need those."""

from typing import TypeAlias

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import Pair

CHANNELS_LAST = (0, 2, 3, 1)

Margins: TypeAlias = tuple[Pair, ...]
"""Before and after, down and across."""

_FEW_CHANNELS = 8
"""Fewer than these, as a picture has, are left in their planes."""
_MAX_ZEROED_SIZE, _MAX_ZEROED_SIZE_ON_GPU = 1 << 16, 1 << 21
"""One instruction zeroes all of a smaller image sooner than several zero its margins."""
_MAX_KEPT_BYTES = 1 << 22
"""A larger copy is made again for the weight's gradient, rather than kept until then."""


def new_image(e: Emitter, shape: tuple[int, ...], dtype: str) -> View:
    """A dense N,H,W,C buffer for an image whose N,C,H,W shape is given."""
    return e.temporary([shape[axis] for axis in CHANNELS_LAST], dtype)


def dense_pixels(e: Emitter, image: View) -> View:
    """N,C,H,W as a dense N,H,W,C."""
    return e.dense(image.transposed(CHANNELS_LAST))


def pixels_of(e: Emitter, image: View) -> View:
    """N,C,H,W as N,H,W,C with adjacent channels. Its pixels may have gaps between them."""
    pixels = image.transposed(CHANNELS_LAST)
    if pixels.strides[-1] == 1 or pixels.shape[-1] == 1:
        return pixels
    return _copy_with(e, pixels, ((0, 0), (0, 0)), is_planar=False)


def padded(e: Emitter, image: View, margins: Margins) -> View:
    """N,C,H,W as N,H,W,C with zeros around it, in strides that suit a GEMM's left operand."""
    pixels = image.transposed(CHANNELS_LAST)
    is_planar = pixels.shape[-1] < _FEW_CHANNELS and pixels.strides[2] == 1
    if any(map(any, margins)):
        return _copy_with(e, pixels, margins, is_planar)
    return pixels if is_planar else pixels_of(e, image)


def _copy_with(e: Emitter, pixels: View, margins: Margins, is_planar: bool) -> View:
    key = pixels, margins, is_planar
    if key in e.reusable:
        return e.reusable[key]
    batch, *sides, channels = pixels.shape
    grown = [side + sum(margin) for side, margin in zip(sides, margins, strict=True)]
    if is_planar:
        copy = e.temporary((batch, channels, *grown), pixels.dtype).transposed(CHANNELS_LAST)
    else:
        copy = e.temporary((batch, *grown, channels), pixels.dtype)
    inner, borders = copy, list[View]()
    for axis, (side, (before, after)) in enumerate(zip(sides, margins, strict=True), 1):
        borders += inner.sliced(axis, 0, before), inner.sliced(axis, before + side, after)
        inner = inner.sliced(axis, before, side)
    most_zeroed = _MAX_ZEROED_SIZE_ON_GPU if e.tuning.many_threads else _MAX_ZEROED_SIZE
    if inner.size < copy.size <= most_zeroed:
        borders = [copy]
    for border in borders:
        if border.size:
            e.copy(border, e.zeros(border.shape, border.dtype))
    e.copy(inner, pixels)
    if copy.buffer.nbytes <= _MAX_KEPT_BYTES and pixels.buffer.is_temporary:  # variables change
        e.reusable[key] = copy
    return copy
