"""Decodes and resizes images, and scales deep ones (floats, or over 8 bits a value) to bytes."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradloom.core.base.array_cache import can_keep, is_on_disk, mapped_rows
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.readers.archives import MediaFile
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.request import PixelScale
from gradloom.core.data.readers.resizing import (
    ON_ITS_SIDE,
    JpegReduction,
    least_decoded_side,
    resize,
)
from gradloom.core.document.images import OPEN, ImageShape, ImageTransform
from gradloom.core.document.sources import PixelRange

_WHITE_OF_16_BITS = 2**16 - 1
_SENSOR_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, _WHITE_OF_16_BITS)
_LEAST_SHARE_OF_RANGE = 0.25
# Filters overshoot a little, which must not darken the whole image.
_OVERSHOOT = 1.5


class Extent(NamedTuple):
    """A deep image's lowest and highest finite values, and their dtype."""

    low: float
    high: float
    dtype: np.dtype[np.generic]

    @classmethod
    def of(cls, values: Array) -> "Extent":
        finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        return cls(float(low), float(high), values.dtype)


def shared_range(extents: Collection[Extent], scale: PixelScale) -> PixelRange | None:
    """The black and white for all of a folder's deep images.

    None leaves each format its usual ones.
    """
    if not extents or scale == "usual":
        return None
    if scale != "fitted":
        return scale
    low, high = min(e.low for e in extents), max(e.high for e in extents)
    floats = [e.high for e in extents if e.dtype.kind == "f"]
    are_shares_beside_counts = floats and max(floats) <= _OVERSHOOT < high
    if low == high or are_shares_beside_counts:
        return None
    white = next((white for white in _SENSOR_WHITES if high <= white), None)
    if white is not None and low >= 0 and high - low >= _LEAST_SHARE_OF_RANGE * white:
        return 0.0, float(white)
    return (0.0 if 0 <= 2 * low <= high else low), high


def usual_range(dtype: np.dtype[np.generic], extents: Collection[Extent]) -> PixelRange:
    """The black and white that are usual for a dtype.

    Floats and 32-bit integers have no agreed white, so they take the first usual one to fit.
    """
    if dtype == np.uint16:
        return 0, _WHITE_OF_16_BITS
    alike = [extent for extent in extents if extent.dtype == dtype]
    low, high = min(e.low for e in alike), max(e.high for e in alike)
    whites = (1, 255, _WHITE_OF_16_BITS)[dtype.kind != "f" :]
    white = next((white for white in whites if high <= _OVERSHOOT * white), high)
    return (0 if low > -white / 2 else low), white


def is_clipped(extent: Extent, pixel_range: PixelRange) -> bool:
    """Whether much of its range is beyond black or white."""
    black, white = pixel_range
    margin = (white - black) / 10
    return extent.low < black - margin or extent.high > white + margin


def to_bytes(values: Array, pixel_range: PixelRange) -> Array:
    black, white = pixel_range
    shares = np.nan_to_num((values.astype(np.float64) - black) / (white - black))
    return np.asarray(np.rint(np.clip(shares, 0, 1) * 255), np.uint8)


if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

_MOST_PIXELS = 100_000_000
# Pillow knows more, but some of them start other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_ORIENTATION_TAG = 0x0112
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_GREY_TOLERANCE = 2  # lossy formats tint a grey image a little


def check_shape(shape: ImageShape) -> None:
    channels, height, width = shape
    if channels not in (1, 3) or min(height, width) < 1 or height * width > _MOST_PIXELS:
        raise DataError(
            f"Pictures cannot be brought to {channels}×{height}×{width}. Choose 1 or 3 channels, "
            f"and a height and width that make from 1 to {_MOST_PIXELS:,} pixels."
        )


def upright_size(path: MediaFile) -> tuple[int, int]:
    """The height and width as a viewer shows them."""
    with _opened(path) as image:
        # Pillow turns a TIFF by itself.
        is_turned = image.format != "TIFF" and _orientation(image) in ON_ITS_SIDE
        return image.size if is_turned else (image.height, image.width)


def decode(
    path: MediaFile,
    shape: tuple[int, int],
    transform: ImageTransform,
    pixel_range: PixelRange | None,
) -> Array | Extent:
    """An image as uint8 (channels, height, width), with one channel if it is grey.

    Without a range, a deep image gives its extent instead, from which to choose one.
    """
    from PIL import Image

    with _opened(path) as stored:
        full, box = (stored.height, stored.width), None
        side = least_decoded_side(shape, transform)
        if not transform.is_exact and (draft := stored.draft(None, (side, side))):
            # A draft's last pixels may be partial. Saved models were stretched with them.
            box = None if transform.fit == "stretch" else draft[1]
        if (values := _deep_values(stored, path)) is None:
            stored.load()
            image = _opaque(stored)
        elif pixel_range is None:
            return Extent.of(values)
        else:
            image = Image.fromarray(to_bytes(values, pixel_range))
        is_drafted = image.size[::-1] != full and stored.format != "TIFF"
        draft_of = JpegReduction(full, box) if is_drafted else None
        image = resize(image, shape, transform, _orientation(stored), draft_of)
    pixels: Array = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    return to_grey(pixels) if not transform.is_exact and _is_grey_in_colour(pixels) else pixels


def _is_grey_in_colour(pixels: Array) -> bool:
    # One row settles most photos.
    parts = pixels[:, pixels.shape[1] // 2], pixels
    return len(pixels) == 3 and all(np.ptp(p, axis=0).max() <= _GREY_TOLERANCE for p in parts)


def to_grey(pixels: Array) -> Array:
    """(..., 3, height, width) to (..., 1, height, width)."""
    return _like(pixels, np.einsum("c,...chw->...hw", _LUMA, pixels)[..., None, :, :])


def fitted(stack: Array, shape: ImageShape | None, transform: ImageTransform) -> Array:
    """A uint8 or float32 stack of (1, 3 or 4 channels, height, width), opaque and in `shape`."""
    if shape is not None:
        held = min(stack.shape[1], 3), *stack.shape[2:]
        channels, height, width = (b if a == OPEN else a for a, b in zip(shape, held, strict=True))
        shape = channels, height, width
    is_sized = shape is None or (shape == stack.shape[1:] and transform.short_side is None)
    # Without room for a copy, pictures that are read in place keep their layout.
    is_laid_out = stack.flags.c_contiguous or (is_on_disk(stack) and not can_keep(stack.nbytes))
    if is_sized and stack.shape[1] != 4 and is_laid_out:
        return stack
    if stack.shape[1] == 4:
        white = np.float32(1 if stack.dtype.kind == "f" and np.nanmax(stack) <= 1 else 255)
        opaque = mapped_rows(partial(_on_white, white), stack, "opaque")
        return fitted(opaque, shape, transform)
    if shape is None or is_sized:
        return mapped_rows(np.ascontiguousarray, stack, "row-major")
    check_shape(shape)
    exact = replace(transform, is_exact=True, mean=None, deviation=None)
    subject = f"Holding {len(stack):,} pictures of {shape[1]}×{shape[2]}"
    resized, report = partial(_resized, shape, exact), reporter("Resizing", len(stack))
    return mapped_rows(resized, stack, ("resized", shape, exact), subject, report)


def _on_white(white: np.float32, stack: Array) -> Array:
    return _like(stack, white + (stack[:, :3] - white) * (stack[:, 3:] / white))


def _resized(shape: ImageShape, transform: ImageTransform, stack: Array) -> Array:
    from PIL import Image

    result = np.empty((len(stack), *shape), stack.dtype)
    for row, pixels in enumerate(stack):
        result[row] = [
            resize(Image.fromarray(plane), shape[1:], transform)
            for plane in (to_grey(pixels) if len(pixels) > shape[0] else pixels)
        ]
    return result


def _like(original: Array, values: Array) -> Array:
    return (values if original.dtype.kind == "f" else np.rint(values)).astype(original.dtype)


@contextmanager
def _opened(path: MediaFile) -> Iterator["ImageFile"]:
    from PIL import Image, UnidentifiedImageError

    too_large = DataError(f"it has more than {_MOST_PIXELS:,} pixels")
    Image.init()
    # Given a path, Pillow maps the file into memory, which garbles a TIFF that is on its side.
    with path.open("rb") as stream:
        try:
            image = Image.open(stream, formats=[name for name in _FORMATS if name in Image.OPEN])
        except Image.DecompressionBombError:
            raise too_large from None
        except UnidentifiedImageError:
            raise DataError("it is damaged, or in a format that cannot be read") from None
        if image.width * image.height > _MOST_PIXELS:
            raise too_large
        yield image


def _orientation(image: "Image") -> object:
    try:
        return image.getexif().get(_ORIENTATION_TAG)
    except (SyntaxError, ValueError):  # damaged metadata leaves the pixels usable
        return None


def _opaque(image: "Image") -> "Image":
    """The image in mode L or RGB, with what is transparent laid on white."""
    from PIL import Image

    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _deep_values(image: "ImageFile", path: MediaFile) -> Array | None:
    """A deep image's uint16, int32 or float32 values, with any colours last.

    None for 8 bits. Call it before loading.
    """
    if image.mode == "F" or image.mode.startswith("I"):
        is_16_bit = image.mode.startswith("I;16") or (image.format, image.mode) == (
            "PPM",
            "I",
        )
        return np.asarray(image).astype(np.uint16) if is_16_bit else np.asarray(image)
    if image.mode != "RGB" or not image.tile or "RGB;16" not in str(image.tile[0].args):
        return None
    # Pillow keeps the high byte of a 16-bit colour. Told the other byte order, it keeps the low.
    with _opened(path) as again:
        again.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in again.tile]
        return np.asarray(np.asarray(image, np.uint16) << 8 | np.asarray(again))


def _other_byte_order(arguments: Any) -> Any:
    if isinstance(arguments, tuple):
        return (_other_byte_order(arguments[0]), *arguments[1:])
    is_big = arguments == "RGB;16B" or (arguments == "RGB;16N" and sys.byteorder == "big")
    return "RGB;16L" if is_big else "RGB;16B"
