"""Changes training images at random inside the step, so that they never leave the device."""

import math

import numpy as np

from gradloom.core.document.sources import Augmentation, EncodedAugmentation
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.program import Value

_FLIP, _ACROSS, _DOWN, _ZOOM, _LEFT, _TOP, _ANGLE, _BRIGHTNESS, _CONTRAST, _SATURATION = range(10)
_LUMA = np.array([0.299, 0.587, 0.114]).reshape(3, 1, 1)


def augment(b: Builder, images: Value, augmentation: Augmentation, key: Value) -> Value:
    """`images` is (batch, ..., height, width). Equal uint64 keys make equal changes."""
    batch, *_, height, width = images.type.lengths
    draws = _Draws(b, key, batch)
    changed = b.reshape(
        images, (batch, images.type.size // (batch * height * width), height, width)
    )
    if augmentation.crop or augmentation.rotate:
        changed = _warped(b, b.cast(changed, "float32"), augmentation, draws)
    elif augmentation.flip or augmentation.shift:
        changed = _moved(b, changed, augmentation, draws)
    if augmentation.colour:
        changed = _recoloured(b, b.cast(changed, "float32"), augmentation, draws)
    return b.cast(b.reshape(changed, images.shape), images.type.dtype)


class _Draws:
    """One random number for each picture, as (batch, 1, 1, 1). Streams are independent."""

    def __init__(self, b: Builder, key: Value, batch: int) -> None:
        self._b, self._key, self._batch = b, key, batch

    def whole(self, stream: int, choices: int) -> Value:
        """From 0 to below `choices`."""
        b = self._b
        return b.cast(b.apply("integer_remainder", self._bits(stream), choices), "int64")

    def shift(self, stream: int, most: int) -> Value:
        return self.whole(stream, 2 * most + 1) - most

    def uniform(self, stream: int, low: float, high: float) -> Value:
        return low + (high - low) * self._b.apply("unit_interval", self._bits(stream))

    def _bits(self, stream: int) -> Value:
        b, batch = self._b, self._batch
        bits = b.apply("scramble", b.apply("scramble", self._key, stream), b.iota(batch, "uint64"))
        return b.reshape(bits, (batch, 1, 1, 1))


def _moved(b: Builder, images: Value, augmentation: Augmentation, draws: _Draws) -> Value:
    """Flipped, and shifted by whole pixels."""
    height, width = images.type.lengths[2:]
    down = draws.shift(_DOWN, min(augmentation.shift, height - 1))
    across = draws.shift(_ACROSS, min(augmentation.shift, width - 1))
    rows = _clamped(b, b.reshape(b.iota(height), (height, 1)) + down, height - 1)
    columns = _clamped(b, b.iota(width) + across, width - 1)
    if augmentation.flip:
        columns = b.where(draws.whole(_FLIP, 2) > 0, (width - 1) - columns, columns)
    return _pixels(b, images, rows * width + columns)


def _warped(b: Builder, images: Value, augmentation: Augmentation, draws: _Draws) -> Value:
    """Cropped, rotated, shifted and flipped by one bilinear sampling, which repeats the edges."""
    height, width = images.type.lengths[2:]
    down = b.reshape(b.iota(height, "float32"), (height, 1)) - (height - 1) / 2
    across = b.iota(width, "float32") - (width - 1) / 2
    if augmentation.flip:
        across = b.where(draws.whole(_FLIP, 2) > 0, -across, across)
    cut = draws.uniform(_ZOOM, 0, augmentation.crop)
    angle = math.radians(augmentation.rotate) * draws.uniform(_ANGLE, -1, 1)
    cos, sin = ((1 - cut) * b.apply(name, angle) for name in ("cos", "sin"))

    def neighbours(offset: Value, length: int, places: int, shifts: int) -> tuple[Value, ...]:
        """Along one axis: the pixel before each point, the one after, and the latter's weight."""
        shift = b.cast(draws.shift(shifts, min(augmentation.shift, length - 1)), "float32")
        middle = (length - 1) / 2 + cut * draws.uniform(places, -length / 2, length / 2) + shift
        point = _clamped(b, middle + offset, length - 1)
        before = b.cast(floor := b.apply("floor", point), "int64")
        return before, b.apply("minimum", before + 1, length - 1), point - floor

    top, bottom, lower = neighbours(sin * across + cos * down, height, _TOP, _DOWN)
    left, right, farther = neighbours(cos * across - sin * down, width, _LEFT, _ACROSS)

    def along(rows: Value) -> Value:
        first, second = (_pixels(b, images, rows * width + columns) for columns in (left, right))
        return first + farther * (second - first)

    upper = along(top)
    return upper + lower * (along(bottom) - upper)


def _recoloured(b: Builder, images: Value, augmentation: Augmentation, draws: _Draws) -> Value:
    """With other brightness, contrast and saturation, which act on pixels from 0 to 1."""
    if not isinstance(augmentation, EncodedAugmentation):
        augmentation = EncodedAugmentation(**vars(augmentation))
    zeros, ones = (np.reshape(x, (-1, 1, 1)) for x in (augmentation.black, augmentation.white))
    black, span = b.constant(zeros, "float32"), b.constant(ones - zeros, "float32")
    is_colour = images.type.lengths[1] == 3

    def grey(shares: Value) -> Value:
        return b.sum(shares * b.constant(_LUMA, "float32"), [1], True) if is_colour else shares

    def scaled(stream: int, shares: Value, neutral: Value | float) -> Value:
        factor = draws.uniform(stream, 1 - augmentation.colour, 1 + augmentation.colour)
        return _clamped(b, neutral + factor * (shares - neutral), 1)

    shares = scaled(_BRIGHTNESS, (images - black) / span, 0.0)
    shares = scaled(_CONTRAST, shares, b.mean(grey(shares), [1, 2, 3], keepdims=True))
    if is_colour:
        shares = scaled(_SATURATION, shares, grey(shares))
    return black + shares * span


def _pixels(b: Builder, images: Value, places: Value) -> Value:
    """For each picture, the pixels at these places of each of its planes."""
    batch, planes, height, width = images.type.lengths
    by_plane = b.reshape(b.move_axis(images, 1, 0), (planes, batch * height * width))
    starts = b.reshape(b.iota(batch) * (height * width), (batch, 1, 1, 1))
    sources = b.reshape(starts + places, (batch, height, width))
    return b.move_axis(b.gather(by_plane, sources, axis=1), 0, 1)


def _clamped(b: Builder, x: Value, most: int) -> Value:
    return b.apply("minimum", b.apply("maximum", x, 0), most)
