"""Measures a folder's pictures, to choose a size for them and to tell what a crop loses."""

import statistics
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gradloom.core.data.readers.archives import MediaFile
from gradloom.core.data.readers.pixels import upright_size
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.resizing import Size
from gradloom.core.document.images import OPEN

_LONGEST_SIDE, _LONGEST_OPEN_SIDE = 64, 1024
_SIZES_SAMPLED = 200
# A square keeps more of an ordinary photo, even of one in 16:9.
_LEAST_SHARE_KEPT = 0.5
_SHARE_WORTH_A_NOTE = 0.05


def sampled_sizes(paths: Sequence[MediaFile]) -> list[Size]:
    """The heights and widths of a fixed sample, from the files' headers."""
    sizes = []
    report = reporter("Measuring pictures", _SIZES_SAMPLED)
    with warnings.catch_warnings(action="ignore"):
        for place in np.random.default_rng(0).permutation(len(paths)):
            with suppress(Exception):  # decoding meets the same fault, and names it
                sizes.append(upright_size(paths[place]))
            report(len(sizes))
            if len(sizes) == _SIZES_SAMPLED:
                break
    return sizes


def typical_size(sizes: Sequence[Size], longest: int = _LONGEST_SIDE) -> Size:
    """The median size, scaled down if it is large. A size that most share is the median."""
    if not sizes:
        return 1, 1
    longer = min(statistics.median_high(map(max, sizes)), longest)
    aspect = statistics.median_high(height / width for height, width in sizes)
    shorter = max(round(longer * min(aspect, 1 / aspect)), 1)
    return (longer, shorter) if aspect > 1 else (shorter, longer)


def own_size(sizes: Sequence[Size], height: int, width: int) -> Size:
    """The size with each side that is OPEN as the pictures have it, or in their proportions."""
    usual = typical_size(sizes, _LONGEST_OPEN_SIDE)
    if height == width == OPEN:
        return usual
    if height == OPEN:
        return max(round(width * usual[0] / usual[1]), 1), width
    return height, max(round(height * usual[1] / usual[0]), 1) if width == OPEN else width


def crop_notes(sizes: Sequence[Size], shape: Size) -> list[str]:
    """A note if a crop to the shape cuts away most of many pictures."""
    ratios = [height * shape[1] / (width * shape[0]) for height, width in sizes]
    cut = sum(min(ratio, 1 / ratio) < _LEAST_SHARE_KEPT for ratio in ratios)
    if not cut or cut < _SHARE_WORTH_A_NOTE * len(sizes):
        return []
    return [
        f"Cropping to {shape[0]}×{shape[1]} cuts away more than half of {cut / len(sizes):.0%} of "
        "the pictures. To keep them whole, set the fit to pad."
    ]
