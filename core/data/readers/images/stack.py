"""Decodes picture files into one array of bytes."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from gradloom.core.base.array_cache import Entry, cached, new_array, release_pages
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.readers.archives import MediaFile, Member, file_size
from gradloom.core.data.readers.images.sizes import own_size, sampled_sizes, typical_size
from gradloom.core.data.readers.pixels import (
    Extent,
    check_shape,
    decode,
    is_clipped,
    shared_range,
    to_grey,
    usual_range,
)
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.request import PixelScale
from gradloom.core.document.images import OPEN, ImageShape, ImageTransform
from gradloom.core.document.sources import PixelRange

_THREADS = 4
_IMAGES_A_ROUND = 32
_BYTES_WORTH_A_THREAD = 20_000  # smaller files spend their time in Python, which threads slow
_PIXELS_WORTH_A_THREAD = 128 * 128


@dataclass(frozen=True, eq=False)
class ImageStack:
    """The pictures that could be read. Each number is a place among the paths."""

    pixels: Array
    """uint8, (kept, channels, height, width)."""
    kept: Sequence[int]
    faults: Mapping[int, str]
    """Why each of the others cannot be read."""
    pixel_range: PixelRange | None
    clipped: Mapping[int, PixelRange]
    flat: Mapping[int, PixelRange]
    """The deep images that their black and white clip, and those that they leave one shade."""


def read_stack(
    paths: Sequence[MediaFile],
    shape: ImageShape | None,
    transform: ImageTransform,
    scale: PixelScale,
) -> ImageStack:
    """Without a shape, the pictures' typical size is taken, in grey if they all are."""
    resizing = replace(transform, mean=None, deviation=None)
    members = [path for path in paths if isinstance(path, Member)]

    def key(shape: tuple[int, ...] | None, scale: PixelScale) -> object:
        return "pictures", [member.name for member in members], shape, resizing, scale

    def make() -> Entry:
        with warnings.catch_warnings(action="ignore"):  # Pillow's, on odd metadata and large images
            read = _Decoding(paths, shape, resizing, scale)
        # Training spells out the shape and the scale that were worked out here.
        shapes, scales = {shape, read.pixels.shape[1:]}, {scale}
        scales |= {read.pixel_range or "usual"} if read.extents else {"fitted", "usual"}
        facts = list(read.faults.items()), read.pixel_range, *read.losses()
        others = [key(*pair) for pair in product(shapes, scales) if pair != (shape, scale)]
        return Entry({"pixels": read.pixels}, facts, others)

    files = [members[0].archive_path] if members else [p for p in paths if isinstance(p, Path)]
    entry = cached(key(shape, scale), make, files)
    faults, pixel_range, *losses = entry.facts
    faults = dict(faults)
    clipped, flat = ({place: (black, white) for place, black, white in loss} for loss in losses)
    kept = [place for place in range(len(paths)) if place not in faults]
    pixel_range = pixel_range and tuple(pixel_range)
    return ImageStack(entry.arrays["pixels"], kept, faults, pixel_range, clipped, flat)


class _Decoding:
    """A folder's images in one array. Deep ones are measured first, to share one scale."""

    def __init__(
        self,
        paths: Sequence[MediaFile],
        shape: ImageShape | None,
        transform: ImageTransform,
        scale: PixelScale,
    ) -> None:
        self._paths, self._is_shape_chosen = paths, bool(shape and shape[0] != OPEN)
        self._transform = transform
        shape = shape or (1, *typical_size(sampled_sizes(paths)))
        if OPEN in shape:
            shape = (max(shape[0], 1), *own_size(sampled_sizes(paths), *shape[1:]))
        check_shape(shape)
        self.pixels = self._room(shape)
        self.faults: dict[int, str] = {}
        """By place, why each image that is left out cannot be read."""
        self.extents: dict[int, Extent] = {}
        self._read(dict.fromkeys(range(len(paths))), "Reading pictures")
        extents = list(self.extents.values())
        self.pixel_range = shared_range(extents, scale)
        by_dtype = {
            dtype: self.pixel_range or usual_range(dtype, extents)
            for dtype in {extent.dtype for extent in extents}
        }
        self.ranges = {place: by_dtype[extent.dtype] for place, extent in self.extents.items()}
        if self.ranges:
            self._read(self.ranges, "Scaling pictures")
        kept = [place for place in range(len(paths)) if place not in self.faults]
        for row, place in enumerate(kept if self.faults else ()):
            self.pixels[row] = self.pixels[place]
        self.pixels = self.pixels[: len(kept)]

    def losses(self) -> tuple[list[tuple[int, float, float]], ...]:
        """The deep images that are clipped, and those left flat, with their black and white."""
        clipped, flat = [], []
        for place, (black, white) in self.ranges.items():
            extent = self.extents[place]
            if is_clipped(extent, (black, white)):
                clipped.append((place, black, white))
            elif 0 < extent.high - extent.low < (white - black) / 255:
                flat.append((place, black, white))
        return clipped, flat

    def _room(self, shape: ImageShape) -> Array:
        subject = f"Holding {len(self._paths):,} pictures of {shape[1]}×{shape[2]}"
        advice = "Choose a smaller picture size."
        return new_array((len(self._paths), *shape), np.uint8, subject, lambda: advice)

    def _read(self, ranges: Mapping[int, PixelRange | None], activity: str) -> None:
        report, (height, width) = reporter(activity, len(ranges)), self.pixels.shape[2:]
        paths = [self._paths[place] for place in ranges]
        decoded = _decoded(paths, list(ranges.values()), (height, width), self._transform)
        for done, (place, found) in enumerate(zip(ranges, decoded, strict=True), 1):
            report(done)
            if not done % _IMAGES_A_ROUND:
                release_pages(self.pixels)
            if isinstance(found, str):
                self.faults[place] = found
            elif isinstance(found, Extent):
                self.extents[place] = found
            elif len(found) <= self.pixels.shape[1]:
                self.pixels[place] = found
            elif self._is_shape_chosen:
                self.pixels[place] = to_grey(found)
            else:  # the first in colour
                grey, self.pixels = self.pixels, self._room((3, height, width))
                filled = len(grey) if self.extents and ranges[place] else place
                self.pixels[:filled] = grey[:filled]
                self.pixels[place] = found


def _decoded(
    paths: Sequence[MediaFile],
    ranges: Sequence[PixelRange | None],
    size: tuple[int, int],
    transform: ImageTransform,
) -> Iterator[Array | Extent | str]:
    """Decodes images in rounds, so that little work is under way when the caller gives up."""
    attempt = partial(_pixels_or_fault, size=size, transform=transform)
    is_large = size[0] * size[1] >= _PIXELS_WORTH_A_THREAD
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(paths), _IMAGES_A_ROUND):
            part = slice(start, start + _IMAGES_A_ROUND)
            is_slow = is_large or file_size(paths[start]) >= _BYTES_WORTH_A_THREAD
            apply = pool.map if is_slow else map
            yield from apply(attempt, paths[part], ranges[part])


def _pixels_or_fault(
    path: MediaFile,
    pixel_range: PixelRange | None,
    size: tuple[int, int],
    transform: ImageTransform,
) -> Array | Extent | str:
    try:
        return decode(path, size, transform, pixel_range)
    except DataError as error:
        return str(error)
    except MemoryError:
        return "it is too large for the free memory"
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        if isinstance(error, OSError) and error.strerror:
            return f"it cannot be opened ({error.strerror})"
        return "it is damaged or cut short"
