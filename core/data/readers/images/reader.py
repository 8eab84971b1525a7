"""Reads a folder of images, with a subfolder for each class, or one image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.readers.arrays.columns import IMAGE, LABEL, chosen_kind, text_column
from gradloom.core.data.readers.arrays.reader import read_array_folder
from gradloom.core.data.readers.arrays.tables import rows_by_part
from gradloom.core.data.readers.images.folders import classes_and_splits, find_images, shown
from gradloom.core.data.readers.images.sizes import crop_notes, sampled_sizes
from gradloom.core.data.readers.images.stack import ImageStack, read_stack
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.table import Column, Table
from gradloom.core.document.images import STRETCH, ImageTransform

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
    transform = reading.image_transform or (None if reading.image_shape else ImageTransform())
    paths = [root.joinpath(*place) for place in places]
    stack = read_stack(paths, reading.image_shape, transform or STRETCH, request.pixel_scale)
    names, faults, kept = [shown(place) for place in places], stack.faults, stack.kept
    if not kept:
        cause = faults[0] if path != root else f"in {names[0]!r}, the first, {faults[0]}"
        raise DataError(f"No picture could be read: {cause}.")
    request.notes.extend(_skipped({names[row]: fault for row, fault in faults.items()}))
    request.notes.extend(_scale_notes(stack, names))
    if transform and transform.fit == "crop" and request.only is None:
        request.notes.extend(crop_notes(sampled_sizes(paths), stack.pixels.shape[2:]))
    classes, splits = classes_and_splits(places)
    kind = chosen_kind(IMAGE, request, "image", "array")
    columns = [
        Column(IMAGE, kind, stack.pixels, pixel_range=stack.pixel_range, image_transform=transform)
    ]
    if any(classes) and request.wants(LABEL):
        columns.append(text_column(LABEL, np.array(classes)[kept], request, is_label=True))
        if loose := [names[row] for row in kept if not classes[row]]:
            request.notes.append(f"Outside the class folders, so unlabelled: {listed(loose, 5)}.")
    return Table(
        columns,
        replace(reading, image_shape=stack.pixels.shape[1:], image_transform=transform),
        request.notes,
        [names[row] for row in kept],
        rows_by_part([splits[row] for row in kept], [1] * len(kept)),
        suggested_target=LABEL if len(columns) > 1 else None,
    )


def _scale_notes(stack: ImageStack, names: Sequence[str]) -> list[str]:
    """Notes that name the deep images that lose much on the scale that they share."""
    return [
        "Pictures are read with {:g} as black and {:g} as white, ".format(*ranges[min(ranges)])
        + f"which {loss} {listed([names[place] for place in ranges], 5)}."
        for ranges, loss in ((stack.clipped, "clips"), (stack.flat, "leaves one shade in"))
        if ranges
    ]


def _skipped(faults: Mapping[str, str]) -> list[str]:
    notes = [f"The picture {name!r} was skipped: {fault}." for name, fault in faults.items()]
    if others := list(faults)[_MOST_SKIPPED_NOTES:]:
        notes[_MOST_SKIPPED_NOTES:] = [f"Also skipped: {listed(others, 100)}."]
    return notes
