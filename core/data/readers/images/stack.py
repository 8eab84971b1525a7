"""Decodes picture files into one array of bytes, which the data cache keeps."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gradloom.core.base.array_cache import Entry, cached, new_array, release_pages
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.readers.images.sizes import sampled_sizes, typical_size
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
from gradloom.core.document.images import ImageShape, ImageTransform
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
    paths: Sequence[Path], shape: ImageShape | None, transform: ImageTransform, scale: PixelScale
) -> ImageStack:
    """Without a shape, the pictures' typical size is taken, in grey if they all are."""
    make = partial(_entry, paths, shape, transform, scale)
    entry = cached(_key(shape, transform, scale), make, paths)
    faults, pixel_range, *losses = entry.facts
    faults = dict(faults)
    clipped, flat = ({place: (black, white) for place, (black, white) in each} for each in losses)
    kept = [place for place in range(len(paths)) if place not in faults]
    pixel_range = pixel_range and tuple(pixel_range)
    return ImageStack(entry.arrays["pixels"], kept, faults, pixel_range, clipped, flat)


def _key(shape: tuple[int, ...] | None, transform: ImageTransform, scale: PixelScale) -> object:
    return "pictures", shape, replace(transform, mean=None, deviation=None), scale


def _entry(
    paths: Sequence[Path], shape: ImageShape | None, transform: ImageTransform, scale: PixelScale
) -> Entry:
    with warnings.catch_warnings(action="ignore"):  # Pillow's, on odd metadata and large images
        read = _Decoding(paths, shape, transform, scale)
    clipped, flat = {}, {}
    for place, (black, white) in read.ranges.items():
        extent = read.extents[place]
        if is_clipped(extent, (black, white)):
            clipped[place] = black, white
        elif 0 < extent.high - extent.low < (white - black) / 255:
            flat[place] = black, white
    facts = [*read.faults.items()], read.pixel_range, [*clipped.items()], [*flat.items()]
    # Training asks again, with the shape and the scale that were found.
    scales: list[PixelScale] = (
        [read.pixel_range or "usual"] if read.extents else ["usual", "fitted"]
    )
    keys = [_key(read.pixels.shape[1:], transform, found) for found in [scale, *scales]]
    return Entry({"pixels": read.pixels}, facts, keys)


class _Decoding:
    """A folder's images in one array. Deep ones are measured first, to share one scale."""

    def __init__(
        self,
        paths: Sequence[Path],
        shape: ImageShape | None,
        transform: ImageTransform,
        scale: PixelScale,
    ) -> None:
        self._paths, self._is_shape_chosen = paths, shape is not None
        self._transform = transform
        shape = shape or (1, *typical_size(sampled_sizes(paths)))
        check_shape(shape)
        self.pixels = _room(len(paths), shape)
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
        self.kept = [place for place in range(len(paths)) if place not in self.faults]
        for row, place in enumerate(self.kept if self.faults else ()):
            self.pixels[row] = self.pixels[place]
        self.pixels = self.pixels[: len(self.kept)]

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
                grey, self.pixels = self.pixels, _room(len(self._paths), (3, height, width))
                done_before = slice(None if self.extents else place)
                self.pixels[done_before] = grey[done_before]
                del grey
                self.pixels[place] = found


def _room(count: int, shape: ImageShape) -> Array:
    subject = f"Holding {count:,} pictures of {shape[1]}×{shape[2]}"
    return new_array((count, *shape), np.uint8, subject, lambda: "Choose a smaller picture size.")


def _decoded(
    paths: Sequence[Path],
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
            apply = pool.map if is_large or _is_large(paths[start]) else map
            yield from apply(attempt, paths[part], ranges[part])


def _is_large(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_size >= _BYTES_WORTH_A_THREAD
    return False


def _pixels_or_fault(
    path: Path, pixel_range: PixelRange | None, size: tuple[int, int], transform: ImageTransform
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
