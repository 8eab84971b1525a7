"""Reads a folder of pictures, with a subfolder for each class, or one picture."""

import statistics
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gradloom.core.data.array_columns import IMAGE, LABEL, chosen_kind, text_column
from gradloom.core.data.array_tables import rows_by_part
from gradloom.core.data.arrays import read_array_folder
from gradloom.core.data.picture_folders import classes_and_splits, find_pictures, shown
from gradloom.core.data.pixels import (
    check_shape,
    decode,
    require_picture_room,
    to_grey,
    upright_size,
)
from gradloom.core.data.progress import reporter
from gradloom.core.data.request import ReadRequest
from gradloom.core.data.table import Column, Table
from gradloom.core.dtypes import Array
from gradloom.core.errors import DataError, listed
from gradloom.core.graph.sources import Reading

_LONGEST_SIDE = 64
_SIZES_SAMPLED = 200
_THREADS = 4
_PICTURES_A_ROUND = 32
_BYTES_WORTH_A_THREAD = 20_000  # smaller files spend their time in Python, which threads slow
_MOST_SKIPPED_NOTES = 20


def read_pictures(request: ReadRequest) -> Table:
    """A folder without pictures may hold IDX or npy files instead."""
    path, reading = request.path, request.reading
    if path.is_dir():
        root, places = path, find_pictures(path, request.notes)
    else:
        root, places = path.parent, [(path.name,)]
    if not places:
        if (table := read_array_folder(request)) is not None:
            return table
        raise DataError(
            "It holds no pictures. Choose a folder of PNG, JPEG, BMP, GIF, TIFF or WebP files, "
            "with a subfolder for each class, or choose a single data file."
        )
    with warnings.catch_warnings(action="ignore"):  # Pillow's, on odd metadata and large pictures
        stack, faults = _stack([root.joinpath(*place) for place in places], reading)
    names = [shown(place) for place in places]
    if not len(stack):
        cause = faults[0] if path != root else f"in {names[0]!r}, the first, {faults[0]}"
        raise DataError(f"No picture could be read: {cause}.")
    request.notes.extend(_skipped({names[row]: fault for row, fault in faults.items()}))
    classes, splits = classes_and_splits(places)
    kept = [row for row in range(len(places)) if row not in faults]
    columns = [Column(IMAGE, chosen_kind(IMAGE, request, "image", "array"), stack)]
    if any(classes) and request.wants(LABEL):
        columns.append(text_column(LABEL, np.array(classes)[kept], request, is_label=True))
        if loose := [names[row] for row in kept if not classes[row]]:
            request.notes.append(f"Outside the class folders, so unlabelled: {listed(loose, 5)}.")
    return Table(
        columns,
        replace(reading, image_shape=stack.shape[1:]),
        request.notes,
        [names[row] for row in kept],
        rows_by_part([splits[row] for row in kept], [1] * len(kept)),
        suggested_target=LABEL if len(columns) > 1 else None,
    )


def _stack(paths: Sequence[Path], reading: Reading) -> tuple[Array, dict[int, str]]:
    """The pictures that can be read, and by place why each other one cannot."""
    shape = reading.image_shape or (1, *_typical_size(paths))
    check_shape(shape)
    require_picture_room(len(paths), shape)
    stack, count = np.empty((len(paths), *shape), np.uint8), 0
    faults: dict[int, str] = {}
    report = reporter("Reading pictures", len(paths))
    for place, pixels in enumerate(_decoded(paths, *shape[1:])):
        report(place + 1)
        if isinstance(pixels, str):
            faults[place] = pixels
            continue
        if len(pixels) > stack.shape[1]:
            if reading.image_shape is None:  # the first in colour
                require_picture_room(len(paths), (3, *shape[1:]))
                stack = stack.repeat(3, axis=1)
            else:
                pixels = to_grey(pixels)
        stack[count] = pixels
        count += 1
    return stack[:count], faults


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


def _decoded(paths: Sequence[Path], height: int, width: int) -> Iterator[Array | str]:
    """In rounds, so that little work is under way when the caller gives up."""
    attempt = partial(_pixels_or_fault, height=height, width=width)
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(paths), _PICTURES_A_ROUND):
            batch = paths[start : start + _PICTURES_A_ROUND]
            yield from (pool.map if _is_large(batch[0]) else map)(attempt, batch)


def _is_large(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_size >= _BYTES_WORTH_A_THREAD
    return False


def _pixels_or_fault(path: Path, height: int, width: int) -> Array | str:
    try:
        return decode(path, height, width)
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
