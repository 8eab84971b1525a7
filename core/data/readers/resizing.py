"""Crops, pads or stretches one picture to a shape."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gradloom.core.document.images import ImageTransform

if TYPE_CHECKING:
    from PIL.Image import Image

Size = tuple[int, int]
"""Height and width."""

ON_ITS_SIDE = (5, 6, 7, 8)

_TURNS: dict[object, str] = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
# From three times the final size, Pillow's quicker resize in two steps looks the same.
_REDUCING_GAP = 3
# A sliver that covers the shape would otherwise be blown up to any length before its crop.
_MOST_RESIZED_PIXELS = 1 << 24


class JpegReduction(NamedTuple):
    """How a JPEG that was decoded at a fraction of its size relates to the whole."""

    full_size: Size
    box: tuple[float, float, float, float] | None
    """The part of the decoded pixels that the picture covers."""


def resize(
    image: "Image",
    shape: Size,
    transform: ImageTransform,
    orientation: object = None,
    draft: JpegReduction | None = None,
) -> "Image":
    """The image in `shape`, and upright by its EXIF orientation."""
    from PIL import Image

    method = Image.Resampling[transform.interpolation.upper()]
    size, box = draft or ((image.height, image.width), None)
    is_on_side = orientation in ON_ITS_SIDE
    height, width = transform.resized(size[::-1] if is_on_side else size, shape)
    top, left = transform.offset(height, shape[0]), transform.offset(width, shape[1])
    right, bottom = left + shape[1], top + shape[0]
    if height * width > _MOST_RESIZED_PIXELS and min(top, left) >= 0 and top + left > 0:
        image = _upright(image, orientation)
        across = np.array([left, right]) / width * image.width
        down = np.array([top, bottom]) / height * image.height
        return image.resize(shape[::-1], method, (across[0], down[0], across[1], down[1]))
    if transform.is_exact:
        image = _upright(image, orientation).resize((width, height), method)
    else:  # turned once it is small
        stored = (height, width) if is_on_side else (width, height)
        image = _upright(image.resize(stored, method, box, _REDUCING_GAP), orientation)
    # Pillow's crop is black beyond the edges.
    return image if (height, width) == shape else image.crop((left, top, right, bottom))


def _upright(image: "Image", orientation: object) -> "Image":
    from PIL import Image

    turn = _TURNS.get(orientation)
    return image if turn is None else image.transpose(Image.Transpose[turn])


def least_decoded_side(shape: Size, transform: ImageTransform) -> int:
    """How small a JPEG may be decoded, which is faster, without showing in the result."""
    return 2 * max(*shape, transform.short_side or 0)
