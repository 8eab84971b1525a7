"""Reads a folder of images, with a subfolder for each class, or one image."""

import statistics
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.readers.arrays.columns import IMAGE, LABEL, chosen_kind, text_column
from gradloom.core.data.readers.arrays.reader import read_array_folder
from gradloom.core.data.readers.arrays.tables import rows_by_part
from gradloom.core.data.readers.images.folders import classes_and_splits, find_images, shown
from gradloom.core.data.readers.pixels import (
    Extent,
    check_shape,
    decode,
    is_clipped,
    require_image_room,
    shared_range,
    to_grey,
    upright_size,
    usual_range,
)
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.table import Column, Table
from gradloom.core.document.sources import PixelRange

_LONGEST_SIDE = 64
_SIZES_SAMPLED = 200
_THREADS = 4
_IMAGES_A_ROUND = 32
_BYTES_WORTH_A_THREAD = 20_000  # smaller files spend their time in Python, which threads slow
_MOST_SKIPPED_NOTES = 20


def read_images(request: ReadRequest) -> Table:
    """A Table of images and labels. A folder without images may hold IDX or npy files instead."""
    path, reading = request.path, request.reading
    if path.is_dir():
        root, places = path, find_images(path, request.notes)
    else:
        root, places = path.parent, [(path.name,)]
    if not places:
        if (table := read_array_folder(request)) is not None:
            return table
        raise DataError(
            "It holds no pictures. Choose a folder of PNG, JPEG, BMP, GIF, TIFF or WebP files, "
            "with a subfolder for each class, or choose a single data file."
        )
    with warnings.catch_warnings(action="ignore"):  # Pillow's, on odd metadata and large images
        stack = _Stack([root.joinpath(*place) for place in places], request)
    names, faults, kept = [shown(place) for place in places], stack.faults, stack.kept
    if not kept:
        cause = faults[0] if path != root else f"in {names[0]!r}, the first, {faults[0]}"
        raise DataError(f"No picture could be read: {cause}.")
    request.notes.extend(_skipped({names[row]: fault for row, fault in faults.items()}))
    request.notes.extend(_scale_notes(stack, names))
    classes, splits = classes_and_splits(places)
    kind = chosen_kind(IMAGE, request, "image", "array")
    columns = [Column(IMAGE, kind, stack.pixels, pixel_range=stack.pixel_range)]
    if any(classes) and request.wants(LABEL):
        columns.append(text_column(LABEL, np.array(classes)[kept], request, is_label=True))
        if loose := [names[row] for row in kept if not classes[row]]:
            request.notes.append(f"Outside the class folders, so unlabelled: {listed(loose, 5)}.")
    return Table(
        columns,
        replace(reading, image_shape=stack.pixels.shape[1:]),
        request.notes,
        [names[row] for row in kept],
        rows_by_part([splits[row] for row in kept], [1] * len(kept)),
        suggested_target=LABEL if len(columns) > 1 else None,
    )


class _Stack:
    """A folder's images in one array. Deep ones are measured first, to share one scale."""

    def __init__(self, paths: Sequence[Path], request: ReadRequest) -> None:
        self._paths, self._is_shape_chosen = paths, request.reading.image_shape is not None
        shape = request.reading.image_shape or (1, *_typical_size(paths))
        check_shape(shape)
        require_image_room(len(paths), shape)
        self.pixels: Array = np.empty((len(paths), *shape), np.uint8)
        self.faults: dict[int, str] = {}
        """By place, why each image that is left out cannot be read."""
        self.extents: dict[int, Extent] = {}
        self._read(dict.fromkeys(range(len(paths))), "Reading pictures")
        extents = list(self.extents.values())
        self.pixel_range = shared_range(extents, request.pixel_scale)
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
        decoded = _decoded(paths, list(ranges.values()), height, width)
        for done, (place, found) in enumerate(zip(ranges, decoded, strict=True), 1):
            report(done)
            if isinstance(found, str):
                self.faults[place] = found
            elif isinstance(found, Extent):
                self.extents[place] = found
            elif len(found) <= self.pixels.shape[1]:
                self.pixels[place] = found
            elif self._is_shape_chosen:
                self.pixels[place] = to_grey(found)
            else:  # the first in colour
                require_image_room(len(self._paths), (3, height, width))
                self.pixels = self.pixels.repeat(3, axis=1)
                self.pixels[place] = found


def _scale_notes(stack: _Stack, names: Sequence[str]) -> list[str]:
    """Notes that name the deep images that lose much on the scale that they share."""
    clipped, flat = [], []
    for place, (black, white) in stack.ranges.items():
        extent = stack.extents[place]
        if is_clipped(extent, (black, white)):
            clipped.append(place)
        elif 0 < extent.high - extent.low < (white - black) / 255:
            flat.append(place)
    return [
        "Pictures are read with {:g} as black and {:g} as white, ".format(*stack.ranges[places[0]])
        + f"which {loss} {listed([names[place] for place in places], 5)}."
        for places, loss in ((clipped, "clips"), (flat, "leaves one shade in"))
        if places
    ]


def _typical_size(paths: Sequence[Path]) -> tuple[int, int]:
    """The median size, scaled down if it is large. A size that most share is the median."""
    sizes = []
    report = reporter("Measuring pictures", _SIZES_SAMPLED)
    for place in np.random.default_rng(0).permutation(len(paths)):
        with suppress(Exception):  # decoding meets the same fault, and names it
            sizes.append(upright_size(paths[place]))
        report(len(sizes))
        if len(sizes) == _SIZES_SAMPLED:
            break
    if not sizes:
        return 1, 1
    longer = min(statistics.median_high(map(max, sizes)), _LONGEST_SIDE)
    aspect = statistics.median_high(height / width for height, width in sizes)
    shorter = max(round(longer * min(aspect, 1 / aspect)), 1)
    return (longer, shorter) if aspect > 1 else (shorter, longer)


def _decoded(
    paths: Sequence[Path], ranges: Sequence[PixelRange | None], height: int, width: int
) -> Iterator[Array | Extent | str]:
    """Decodes images in rounds, so that little work is under way when the caller gives up."""
    attempt = partial(_pixels_or_fault, height=height, width=width)
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(paths), _IMAGES_A_ROUND):
            part = slice(start, start + _IMAGES_A_ROUND)
            apply = pool.map if _is_large(paths[start]) else map
            yield from apply(attempt, paths[part], ranges[part])


def _is_large(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_size >= _BYTES_WORTH_A_THREAD
    return False


def _pixels_or_fault(
    path: Path, pixel_range: PixelRange | None, height: int, width: int
) -> Array | Extent | str:
    try:
        return decode(path, height, width, pixel_range)
    except DataError as error:
        return str(error)
    except MemoryError:
        return "it is too large for the free memory"
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        if isinstance(error, OSError) and error.strerror:
            return f"it cannot be opened ({error.strerror})"
        return "it is damaged or cut short"


def _skipped(faults: Mapping[str, str]) -> list[str]:
    notes = [f"The picture {name!r} was skipped: {fault}." for name, fault in faults.items()]
    if others := list(faults)[_MOST_SKIPPED_NOTES:]:
        notes[_MOST_SKIPPED_NOTES:] = [f"Also skipped: {listed(others, 100)}."]
    return notes
