"""Draws spectrograms side by side in a terminal."""

from collections.abc import Sequence

import numpy as np
from rich.cells import set_cell_size

from gradloom.app.cli.output import plain, results
from gradloom.core.base.dtypes import Array
from gradloom.core.data.readers.usual_names import natural_key

_SHADES, _ASCII_SHADES = " ░▒▓█", " .:*#"
_MOST_SHOWN, _WIDTH, _HEIGHT = 4, 18, 8


def print_spectrograms(samples: Sequence[tuple[Array, str]]) -> None:
    """A few of the (3, height, width) pictures, with different captions where there are any."""
    by_caption = {caption: picture for picture, caption in samples}
    captions = sorted(by_caption, key=natural_key)
    shown = captions[:: max(len(captions) // _MOST_SHOWN, 1)][:_MOST_SHOWN]
    shades = _SHADES if results.encoding.startswith("utf") else _ASCII_SHADES
    panels = [
        [*_drawn(by_caption[caption], shades), set_cell_size(plain(caption).plain, _WIDTH)]
        for caption in shown
    ]
    results.print(plain("\nSpectrograms, with time to the right and pitch upwards:"))
    for parts in zip(*panels, strict=True):
        results.print(plain("  ".join(parts).rstrip()))


def _drawn(picture: Array, shades: str) -> list[str]:
    brightness = picture.mean(axis=0)
    for axis, length in enumerate((_HEIGHT, _WIDTH)):
        pieces = np.array_split(brightness, length, axis)
        brightness = np.stack([piece.mean(axis) for piece in pieces], axis)
    shares = (brightness - brightness.min()) / (np.ptp(brightness) or 1)
    levels = np.rint(shares * (len(shades) - 1)).astype(int)
    return ["".join(shades[level] for level in row) for row in levels]
