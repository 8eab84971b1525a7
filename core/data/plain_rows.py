"""Reads a file for a model that has no preprocessing, such as one imported from ONNX."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gradloom.core.base.dtypes import INTEGERS, Array, convert
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.lazy_arrays import as_lazy, blocks_of, lazy_map
from gradloom.core.data.encoders.standardizer import BRIGHTEST, Standardizer
from gradloom.core.data.encoding import encode
from gradloom.core.data.model_images import ImageInput, takes_bytes
from gradloom.core.data.readers.arrays.columns import IMAGE
from gradloom.core.data.readers.arrays.files import load_npz
from gradloom.core.data.readers.files import format_of, holds_pictures, naming, read_table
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
    table = read_table(
        origin, replace(reading, image_shape=shape), only=only, pixel_scale="usual", is_table=True
    )
    if not table.row_names:
        return table
    if shape is None and table.listing:  # the model is for the table's numbers
        return read_table(origin, reading, {table.names[0]: "text"})
    pictures, *others = table.columns
    if pictures.clips:
        with naming(origin):
            raise DataError("It holds recordings, and the model was not trained on any.")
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
        if not columns:
            raise DataError(f"It has no column of numbers. {_what_it_takes([node])}".strip())
        fixed = [length for length in shape if isinstance(length, int)]
        if len(fixed) < len(shape) and len(columns) == 1 and columns[0].values.ndim > 1:
            shape = columns[0].values.shape[1:]
            shape = (*shape[1:], shape[0]) if are_last else shape
        elif len(shape) == 1 and not fixed:  # such as a row of tokens
            shape = (width,)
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


def arrays_by_name(nodes: Sequence[NodeRecord], origin: Readable) -> dict[int, Array] | None:
    """An npz file's arrays by the Inputs that they are named after. One Input can do without."""
    if len(nodes) == 1 and not takes_tokens(nodes[0]):
        return None  # as a table, its pictures are scaled and its splits joined
    with naming(origin):
        is_npz = isinstance(origin, Path) and format_of(origin) == "npz"
        arrays = load_npz(origin) if isinstance(origin, Path) and is_npz else {}
        names = [node.name for node in nodes]
        if not (lacking := [name for name in names if name not in arrays]):
            found = {node.id: arrays[node.name] for node in nodes}
            if any(array.dtype.kind not in "biuf" or not array.ndim for array in found.values()):
                raise DataError(f"{listed(names)} must hold numbers, with a row for each example.")
            if not all(map(len, found.values())):
                raise DataError("It has no rows.")
            return found
        if len(nodes) == 1:
            return None
        raise DataError(
            f"The model has {len(nodes)} Inputs, so it needs an npz file with an array named "
            f"after each. This lacks {listed(lacking)}. {_what_it_takes(nodes)}".strip()
        )


def takes_tokens(node: NodeRecord) -> bool:
    """Whether an Input takes a sequence of whole numbers, of any length."""
    shape = node.settings["shape"]
    return len(shape) == 2 and isinstance(shape[1], str) and node.settings["dtype"] in INTEGERS


def _what_it_takes(nodes: Sequence[NodeRecord]) -> str:
    hint = "A text model takes the numbers that its tokenizer gives, and not the text itself."
    return hint * any(map(takes_tokens, nodes))


def _encoder(column: Column) -> Standardizer:
    """It changes nothing, except that bytes of pictures take their scale, or else 0 to 1."""
    shape = column.values.shape[1:]
    if not column.is_image:
        return Standardizer(column.name, column.kind, (0,), (1,), shape)
    white = BRIGHTEST if column.values.dtype == np.uint8 else 1
    return Standardizer.stated(column.name, shape, column.image_transform or STRETCH, white)
