"""How picture files become a model's input: the resize, the crop and the normalisation."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from gradloom.core.base.errors import DataError

ImageShape = tuple[int, int, int]
"""Channels, height and width."""
Fit = Literal["crop", "pad", "stretch"]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]
Pixels = Literal["0..1", "-1..1", "0..255", "imagenet"]
"""The usual scales on which models take pixels."""

OPEN = -1
"""In a shape that is asked for, a length that is to stay as the pictures have it."""

_MEANS_AND_DEVIATIONS: dict[Pixels, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "0..1": ((0.0,), (1.0,)),
    "-1..1": ((0.5,), (0.5,)),
    "0..255": ((0.0,), (1 / 255,)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
_LONGEST_SIDE = 10_000


@dataclass(frozen=True)
class ImageTransform:
    """The steps that bring a picture to a model's shape. It can state a pretrained model's own."""

    fit: Fit = "crop"
    """For a picture of other proportions: keep its middle, add black bars, or distort it."""
    short_side: int | None = None
    """The length that the shorter side has before a crop. None just covers the shape."""
    interpolation: Interpolation = "bilinear"
    rounds_offset: bool = False
    """Whether a crop's offset is rounded to even, as in torchvision, instead of down."""
    is_exact: bool = False
    """Whether large pictures are resized from their full size, which is slower."""
    mean: tuple[float, ...] | None = None
    deviation: tuple[float, ...] | None = None
    """By channel, for pixels from 0 to 1. None takes both from the training pictures."""

    def __post_init__(self) -> None:
        if self.short_side is not None and not 1 <= self.short_side <= _LONGEST_SIDE:
            raise DataError(
                f"The short side must be from 1 to {_LONGEST_SIDE:,} pixels, not {self.short_side}."
            )
        if self.mean is None and self.deviation is None:
            return
        mean, deviation = self.mean or (), self.deviation or ()
        if len(mean) not in (1, 3) or len(deviation) != len(mean):
            raise DataError("Pictures need one or three means, and as many deviations.")
        if not all(map(math.isfinite, mean + deviation)) or min(deviation) <= 0:
            raise DataError("The pictures' means must be finite, and their deviations above 0.")

    @property
    def pixels(self) -> Pixels | None:
        """The usual scale that its mean and deviation make, if any."""
        figures = self.mean, self.deviation
        for name, (mean, deviation) in _MEANS_AND_DEVIATIONS.items():
            if figures in ((mean, deviation), (mean * 3, deviation * 3)):
                return name
        return None

    def with_pixels(self, pixels: Pixels | None) -> "ImageTransform":
        mean, deviation = (None, None) if pixels is None else _MEANS_AND_DEVIATIONS[pixels]
        return replace(self, mean=mean, deviation=deviation)

    def resized(self, size: tuple[int, int], shape: tuple[int, int]) -> tuple[int, int]:
        """The height and width that a picture of `size` has before it is cropped or padded."""
        if self.fit == "stretch":
            return shape
        height, width = size
        if self.fit == "crop" and self.short_side is not None:
            short = min(size)
            return self.short_side * height // short, self.short_side * width // short
        scale = (max if self.fit == "crop" else min)(shape[0] / height, shape[1] / width)
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def offset(self, length: int, kept: int) -> int:
        """Where the middle `kept` pixels of `length` begin. Below 0, that many are added."""
        if length < kept:
            return -((kept - length) // 2)
        return round((length - kept) / 2) if self.rounds_offset else (length - kept) // 2


STRETCH = ImageTransform("stretch")
"""What a shape alone means."""
