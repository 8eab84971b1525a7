"""Reads picture files into a table."""

from collections.abc import Sequence
from dataclasses import replace

from gradloom.core.base.errors import listed
from gradloom.core.data.readers.archives import MediaFile
from gradloom.core.data.readers.arrays.columns import IMAGE, chosen_kind
from gradloom.core.data.readers.images.sizes import crop_notes, sampled_sizes
from gradloom.core.data.readers.images.stack import ImageStack, read_stack
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.skipping import note_skipped
from gradloom.core.data.table import Column, Table
from gradloom.core.document.images import OPEN, STRETCH, ImageTransform


def read_pictures(
    files: Sequence[MediaFile], names: Sequence[str], request: ReadRequest
) -> tuple[Table, Sequence[int]]:
    """A table of the pictures alone, and the places of those that could be read."""
    shape, transform = request.reading.image_shape, request.reading.image_transform
    transform = transform or (None if shape else ImageTransform())
    stack = read_stack(files, shape, transform or STRETCH, request.pixel_scale)
    note_skipped("picture", stack.faults, files, names, request)
    request.notes.extend(_scale_notes(stack, names))
    size = stack.pixels.shape[2:]
    if shape and OPEN in shape[1:]:
        if set(sampled_sizes(files)) != {size}:
            request.notes.append(f"Every picture is brought to {size[0]}×{size[1]} pixels.")
    elif transform and transform.fit == "crop" and request.only is None:
        request.notes.extend(crop_notes(sampled_sizes(files), size))
    name = request.name_for("image") or IMAGE
    kind = chosen_kind(name, request, "image", "array")
    column = Column(
        name, kind, stack.pixels, pixel_range=stack.pixel_range, image_transform=transform
    )
    shape = stack.pixels.shape[1:]
    reading = replace(request.reading, image_shape=shape, image_transform=transform)
    return Table([column], reading, request.notes, [names[row] for row in stack.kept]), stack.kept


def _scale_notes(stack: ImageStack, names: Sequence[str]) -> list[str]:
    """Notes that name the deep images that lose much on the scale that they share."""
    return [
        "Pictures are read with {:g} as black and {:g} as white, ".format(*ranges[min(ranges)])
        + f"which {loss} {listed([names[place] for place in ranges], 5)}."
        for ranges, loss in ((stack.clipped, "clips"), (stack.flat, "leaves one shade in"))
        if ranges
    ]
