"""The pictures that a model takes: as it states them, or else as its graph suggests."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis.index import ProgramIndex
from gradloom.core.analysis.samples import Samples
from gradloom.core.base.dtypes import INTEGERS, Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.encoders.standardizer import Standardizer
from gradloom.core.data.encoding import FEATURES, feed_encoders
from gradloom.core.document.images import STRETCH, ImageShape, ImageTransform
from gradloom.core.document.leaves import stored_value
from gradloom.core.document.model import Model
from gradloom.core.document.sources import ReadOptions
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.windows import Convolution
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder

_USUAL_SIDE = 224
_IMAGENET_CROP = 0.875
# A model that shrinks its input this much, or shifts it this far, takes pixels up to 255.
_BYTE_GAIN, _BYTE_OFFSET = 0.1, 10.0


class ImageInput(NamedTuple):
    """An Input that takes pictures."""

    node: NodeRecord
    shape: ImageShape
    """A side that the model leaves open has the usual length."""
    is_channels_last: bool
    is_open: bool

    @classmethod
    def of(cls, node: NodeRecord) -> "ImageInput | None":
        row = node.settings["shape"][1:]
        if len(row) != 3:
            return None
        is_last = row[0] not in (1, 3) and row[2] in (1, 3)
        channels, *sides = (row[2], *row[:2]) if is_last else row
        if isinstance(channels, int) and channels not in (1, 3):
            return None
        height, width = (side if isinstance(side, int) else _USUAL_SIDE for side in sides)
        shape = channels if isinstance(channels, int) else 3, height, width
        return cls(node, shape, is_last, not all(isinstance(side, int) for side in sides))


class ModelImages(NamedTuple):
    """How pictures are prepared for a model."""

    shape: ImageShape
    transform: ImageTransform
    guess: str = ""
    """If the model states no normalisation, the end of a sentence that starts with 'Pixels'."""
    is_open: bool = False
    """Whether the model leaves the size open."""

    @classmethod
    def of(cls, model: Model, entry: NodeRecord) -> "ModelImages | None":
        """None unless this Input takes pictures."""
        if (images := ImageInput.of(entry)) is None:
            return None
        for encoder in feed_encoders(model.preprocessing, FEATURES):
            if isinstance(encoder, Standardizer) and encoder.is_image:
                stated = encoder.pinned_options(ReadOptions())
                # The new head learns from these pixels, so phone photos may be decoded quickly.
                transform = replace(stated.image_transform or STRETCH, is_exact=False)
                return cls(stated.image_shape or images.shape, transform)
        return cls(images.shape, *assumed_transform(model, images), images.is_open)

    def reading(self, chosen: ReadOptions) -> ReadOptions:
        """The options with this size, crop and normalisation, where the user chose none."""
        transform, own = self.transform, chosen.image_transform
        if own is not None:
            transform = replace(transform, fit=own.fit)
            if own.mean is not None:
                transform = replace(transform, mean=own.mean, deviation=own.deviation)
        if chosen.image_shape and chosen.image_shape != self.shape:
            if chosen.image_shape[0] != self.shape[0]:
                kind = "grey" if self.shape[0] == 1 else "colour"
                raise DataError(f"The model takes {kind} pictures. Others are converted to that.")
            transform = replace(transform, short_side=None)
        shape = chosen.image_shape or self.shape
        return replace(chosen, image_shape=shape, image_transform=transform)

    def notes(self, used: ReadOptions) -> tuple[str, ...]:
        """A sentence on each guess that these options follow."""
        notes = []
        if self.guess and (used.image_transform or self.transform).mean == self.transform.mean:
            notes.append(f"The model does not state its normalisation. Pixels {self.guess}.")
        if self.is_open and used.image_shape == self.shape:
            _, height, width = self.shape
            notes.append(f"The model takes pictures of any size, and gets {height}×{width} pixels.")
        return tuple(notes)


def assumed_transform(model: Model, images: ImageInput) -> tuple[ImageTransform, str]:
    """The usual crop and scale for a model that states none, and what pixels then are, in words."""
    channels, height, width = images.shape

    def spanning(black: float, white: float, reason: str) -> tuple[ImageTransform, str]:
        deviation = 1 / (white - black)
        mean, deviations = (0 - black * deviation,) * channels, (deviation,) * channels
        transform = ImageTransform(mean=mean, deviation=deviations)
        return transform, f"run from {black:g} to {white:g}, {reason}"

    met = {figures.of: figures for figures in model.input_ranges.get(images.node.id, ())}
    if "minimum" in met and "maximum" in met and met["minimum"].low < met["maximum"].high:
        return spanning(met["minimum"].low, met["maximum"].high, "as in its training")
    if images.node.settings["dtype"] in INTEGERS:
        return spanning(0, 255, "since it takes whole numbers")
    gain, offset = _own_scaling(model, images)
    if abs(gain) < _BYTE_GAIN or abs(offset) > _BYTE_OFFSET:
        return spanning(0, 255, "since it scales them itself")
    if offset < -_BYTE_GAIN and gain > 1 + _BYTE_GAIN:
        return spanning(0, 1, "since it scales them itself")
    if channels == 1:
        return spanning(0, 1, "as is usual for grey pictures")
    if images.is_channels_last:
        return spanning(-1, 1, "as most Keras models take them")
    is_imagenet_sized = height == width >= _USUAL_SIDE
    short_side = round(height / _IMAGENET_CROP) if is_imagenet_sized else None
    transform = ImageTransform("crop", short_side, rounds_offset=True).with_pixels("imagenet")
    return transform, "get ImageNet's mean and deviation, as most PyTorch models take them"


def takes_bytes(model: Model, images: ImageInput) -> bool:
    """Whether a model that states nothing, and was not trained here, takes pixels up to 255."""
    if model.progress.step:
        return False
    transform = assumed_transform(model, images)[0]
    return transform.deviation is not None and transform.deviation[0] == 1 / 255


def _own_scaling(model: Model, images: ImageInput) -> tuple[float, float]:
    """The factor and the offset that the model applies to pixels before its first convolution."""
    channels, height, width = images.shape
    row = (height, width, channels) if images.is_channels_last else images.shape
    fed = TensorType((1, *row), images.node.settings["dtype"] or "float32")
    lowered = lower(model.graph, Feeder({images.node.id: fed}), training=False)
    index = ProgramIndex(lowered.builder.ops)
    first = next((op for op in index.ops if isinstance(op.primitive, Convolution)), None)
    leaves = {value: lowered.leaves[key] for key, value in lowered.leaf_values.items()}

    def level(shade: float) -> float | None:
        def read(value: Value) -> Array | None:
            if (leaf := leaves.get(value)) is not None and leaf.role == "input":
                return np.full(fed.lengths, shade, np.float32)
            return None if leaf is None else stored_value(model, leaf)

        found = None if first is None else Samples(index, read).of(first.operands[0])
        return None if found is None else float(np.median(found))

    black, white = level(0), level(1)
    return (1.0, 0.0) if black is None or white is None else (white - black, black)
