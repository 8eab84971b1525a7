"""Flips and shifts training images inside the step, so that they never leave the device."""

from gradloom.core.document.sources import Augmentation
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.program import Value

_FLIP, _ACROSS, _DOWN = range(3)


def augment(b: Builder, images: Value, augmentation: Augmentation, key: Value) -> Value:
    """Flip and shift images at random.

    `images` is (batch, ..., height, width). Equal uint64 keys make equal changes.
    """
    batch, *_, height, width = images.type.lengths
    planes = images.type.size // (batch * height * width)

    def draw(stream: int, choices: int) -> Value:
        """For each picture, a whole number from 0 to below `choices`."""
        bits = b.apply("scramble", b.apply("scramble", key, stream), b.iota(batch, "uint64"))
        return b.reshape(b.cast(b.apply("integer_remainder", bits, choices), "int64"), (batch, 1))

    def shifted(stream: int, length: int) -> Value:
        """For each picture and place along an axis, the place that its pixel comes from."""
        most = min(augmentation.shift, length - 1)
        places = b.iota(length) + (draw(stream, 2 * most + 1) - most)
        return b.apply("minimum", b.apply("maximum", places, 0), length - 1)

    rows, columns = shifted(_DOWN, height), shifted(_ACROSS, width)
    if augmentation.flip:
        columns = b.where(draw(_FLIP, 2) > 0, (width - 1) - columns, columns)
    plane_starts = b.reshape(b.iota(batch * planes) * (height * width), (batch, planes, 1, 1))
    row_starts = plane_starts + b.reshape(rows * width, (batch, 1, height, 1))
    sources = row_starts + b.reshape(columns, (batch, 1, 1, width))
    return b.reshape(b.gather(b.reshape(images, (images.type.size,)), sources), images.shape)
