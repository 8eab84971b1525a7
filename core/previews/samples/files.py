"""Samples as a file: an array, a grid of pictures or a table.

An array or a picture is marked, so that only new samples may replace it unasked.
"""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import require_memory
from gradloom.core.formats.spreadsheet import csv_bytes
from gradloom.core.ir.types import format_shape
from gradloom.core.previews.samples.forms import as_columns, as_numbers, as_pictures, grid_shape
from gradloom.core.training.sampling.sampler import Samples

_KEY, _MARK = "Title", "Gradloom samples"
_MARKED_BYTES = 256
_LEAST_SIDE, _GAP, _GAP_GREY = 48, 2, 128
_MOST_PIXELS = 1 << 26
"""Pillow takes a picture much larger than this for a decompression bomb."""
_PLOT_SIDE, _PLOT_MARGIN, _DOT = 640, 24, 2
_BYTES_A_CELL = 128


def samples_file(samples: Samples, suffix: str) -> bytes:
    stream = io.BytesIO()
    if suffix == ".csv":
        require_memory(_BYTES_A_CELL * samples.values.size, "Writing the samples as a table")
        return csv_bytes(as_columns(samples))
    if suffix == ".npy":
        np.save(stream, as_numbers(samples))
        stream.write(_MARK.encode())  # readers stop where the header says that the array ends
    else:
        notes = PngInfo()
        notes.add_text(_KEY, _MARK)
        _picture(samples).save(stream, "PNG", pnginfo=notes)
    return stream.getvalue()


def samples_objection(path: Path, new: bytes | None = None) -> str | None:
    """Why this file must not be replaced, unless it holds earlier samples, or just these."""
    with path.open("rb") as stream:
        start = stream.read(_MARKED_BYTES)
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - len(_MARK), 0))
        is_marked = start.startswith(b"\x93NUMPY") and stream.read() == _MARK.encode()
    if is_marked or f"tEXt{_KEY}\0{_MARK}".encode() in start:
        return None
    is_same = new is not None and len(new) == size and path.read_bytes() == new
    return None if is_same else "It may hold something other than samples."


def _picture(samples: Samples) -> Image.Image:
    if (pictures := as_pictures(samples)) is not None:
        return _grid(pictures)
    rows = as_numbers(samples)
    if rows[0].size == 2:
        return _scatter(rows.reshape(-1, 2))
    raise DataError(
        f"A sample has the shape {format_shape(rows.shape[1:])}, which is neither a picture nor a "
        "point in a plane. Save the samples as .csv or .npy."
    )


def _grid(pictures: Array) -> Image.Image:
    """Small pictures are enlarged by a whole factor, so that their pixels stay sharp."""
    count, channels, height, width = pictures.shape
    (down, across), zoom = grid_shape(count), max(_LEAST_SIDE // max(height, width), 1)
    tall, wide = zoom * height + _GAP, zoom * width + _GAP
    if down * tall * across * wide > _MOST_PIXELS:
        raise DataError(
            f"{count:,} samples are too many for one picture, which holds about "
            f"{_MOST_PIXELS // (tall * wide) * 99 // 100:,}. Draw fewer, or save them as .npy."
        )
    sheet = np.full((down * tall + _GAP, across * wide + _GAP, channels), _GAP_GREY, np.uint8)
    for number, picture in enumerate(pictures.transpose(0, 2, 3, 1)):
        top, left = number // across * tall + _GAP, number % across * wide + _GAP
        enlarged = picture.repeat(zoom, 0).repeat(zoom, 1)
        sheet[top : top + zoom * height, left : left + zoom * width] = enlarged
    return Image.fromarray(sheet[..., 0] if channels == 1 else sheet)


def _scatter(points: Array) -> Image.Image:
    low, high = points.min(0).astype(float), points.max(0).astype(float)
    inner, outer = _PLOT_SIDE - 2 * _PLOT_MARGIN, _PLOT_SIDE - _PLOT_MARGIN
    places = np.rint(inner * (points - low) / np.where(high > low, high - low, 1))
    image = Image.new("RGB", (_PLOT_SIDE, _PLOT_SIDE), "white")
    pen = ImageDraw.Draw(image)
    for right, up in np.unique(places, axis=0).tolist():
        x, y = _PLOT_MARGIN + right, outer - up
        pen.ellipse((x - _DOT, y - _DOT, x + _DOT, y + _DOT), "#2f6fd0")
    spans = [f"from {a:.4g} to {b:.4g}" for a, b in zip(low, high, strict=True)]
    pen.text((_PLOT_MARGIN, outer + 8), f"Across {spans[0]}, up {spans[1]}", "black")
    return image
