"""Reads a file for a model that has no preprocessing, such as one imported from ONNX."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gradloom.core.base.dtypes import Array, convert
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.lazy_arrays import as_lazy, blocks_of, lazy_map
from gradloom.core.data.encoders.standardizer import BRIGHTEST, Standardizer
from gradloom.core.data.encoding import encode
from gradloom.core.data.model_images import ImageInput, takes_bytes
from gradloom.core.data.readers.arrays.columns import IMAGE
from gradloom.core.data.readers.files import holds_pictures, naming, read_table
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.table import Column, Table
from gradloom.core.document.images import OPEN, STRETCH, ImageShape
from gradloom.core.document.model import Model
from gradloom.core.document.sources import ReadOptions
from gradloom.core.graph.records import NodeRecord

# Colour models for pictures of this size were mostly trained on normalised ones.
_LEAST_PHOTO_SIDE = 96


def plain_table(
    model: Model, node: NodeRecord, origin: Readable, reading: ReadOptions, has_target: bool
) -> Table:
    """A file for an Input, with any pictures in its size, and with the scale of their pixels."""
    images = ImageInput.of(node)
    shape = _picture_shape(node, images, origin, reading.image_shape)
    only = [IMAGE] if not has_target and holds_pictures(origin) else None
    table = read_table(origin, replace(reading, image_shape=shape), only=only, pixel_scale="usual")
    if not table.row_names:
        return table
    if shape is None and table.listing:  # the model is for the table's numbers
        return read_table(origin, reading, {table.names[0]: "text"})
    pictures, *others = table.columns
    transform, notes = pictures.image_transform or STRETCH, list(table.notes)
    if images and transform.mean is None:
        if takes_bytes(model, images):
            transform = transform.with_pixels("0..255")
            notes.append("Pixels are given from 0 to 255, as the model scales them itself.")
        elif images.shape[0] == 3 and min(pictures.values.shape[2:]) >= _LEAST_PHOTO_SIDE:
            notes.append(
                "The model does not state its normalisation, so pixels are given from 0 to 1. Most "
                "PyTorch models need them as in ImageNet, and most Keras models from -1 to 1. "
                "To change that, set Pixels or --pixels."
            )
    pictures = replace(pictures, image_transform=transform)
    return replace(table, columns=[pictures, *others], notes=notes)


def _picture_shape(
    node: NodeRecord, images: ImageInput | None, origin: Readable, chosen: ImageShape | None
) -> ImageShape | None:
    """What the Input fixes. The user's choice fills in the rest, or else the pictures do."""
    row = node.settings["shape"][1:]
    if images is not None:
        lengths = (row[2], *row[:2]) if images.is_channels_last else row
        given = chosen or (OPEN, OPEN, OPEN)
        channels, height, width = (
            length if isinstance(length, int) else other
            for length, other in zip(lengths, given, strict=True)
        )
        return channels, height, width
    if chosen or not (holds_pictures(origin) and all(isinstance(n, int) for n in row)):
        return chosen
    if len(row) == 2:
        return 1, row[0], row[1]
    side = math.isqrt(math.prod(row))
    return (1, side, side) if row == (side * side,) else None


def plain_array(node: NodeRecord, table: Table, origin: Readable) -> tuple[Array, list[Column]]:
    """The Input's array, and the columns in it: the numbers in order, or the pictures."""
    shape, images = node.settings["shape"][1:], ImageInput.of(node)
    columns = [column for column in table.columns if column.values.ndim > 1] or [
        column for column in table.columns if column.is_number
    ]
    are_last = bool(images and images.is_channels_last) and [c.is_image for c in columns] == [True]
    with naming(origin):
        width = sum(column.values[0].size for column in columns)
        if not all(isinstance(length, int) for length in shape) and len(columns) == 1:
            shape = columns[0].values.shape[1:]
            shape = (*shape[1:], shape[0]) if are_last else shape
        if not all(isinstance(length, int) for length in shape) or width != math.prod(shape):
            raise DataError(
                f"It has {width:,} numbers a row, but Input '{node.name}' takes "
                f"{' × '.join(map(str, shape)) or 1}."
            )
        if gaps := [column.name for column in columns if column.is_missing.any()]:
            raise DataError(f"Values are missing in {listed(gaps)}, and the graph has no means.")
        for column in columns:  # encoding would clip what overflows
            if column.values.dtype == np.float64:
                for block in blocks_of(column.values):
                    convert(block, "float32", f"'{node.name}'")
        array = encode(list(map(_encoder, columns)), columns)
    if are_last:
        move = partial(np.moveaxis, source=1, destination=-1)
        array = lazy_map(move, array) if as_lazy(array) else move(array)
    return array.reshape(table.rows, *shape), columns


def _encoder(column: Column) -> Standardizer:
    """It changes nothing, except that bytes of pictures take their scale, or else 0 to 1."""
    shape = column.values.shape[1:]
    if not column.is_image:
        return Standardizer(column.name, column.kind, (0,), (1,), shape)
    white = BRIGHTEST if column.values.dtype == np.uint8 else 1
    return Standardizer.stated(column.name, shape, column.image_transform or STRETCH, white)
