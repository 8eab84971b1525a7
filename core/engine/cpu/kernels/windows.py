"""The kernel that slides a window over channels-last images. A unit is one image."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.helpers import helper
from gradloom.core.engine.cpu.kernels.common import element
from gradloom.core.engine.cpu.pointers import fields, pointer
from gradloom.core.engine.cpu.vectors import LANES, load, splat, store, where


class Sliding(NamedTuple):
    image: int
    pooled: int
    winners: int
    height: int
    width: int
    channels: int
    down: int
    across: int
    kernel_height: int
    kernel_width: int
    row_stride: int
    column_stride: int
    row_padding: int
    column_padding: int
    row_dilation: int
    column_dilation: int


@helper
def _inside(start: int, taps: int, dilation: int, length: int) -> tuple[int, int]:
    """The range of a window's taps that are not in the padding."""
    first = 0
    while start + first * dilation < 0:
        first += 1
    while start + (taps - 1) * dilation >= length:
        taps -= 1
    return first, taps


def sliding(dtype: str, is_pooling: bool, has_winners: bool) -> KernelBody:
    """Pooling takes each window's sum; or its maximum, and the first tap that holds it.

    Spreading adds each pooled value to all of its window, or to the winner.
    """
    item = element(dtype)
    size, initial = np.dtype(item).itemsize, item(-np.inf if has_winners else 0)

    def kernel(row: int, start: int, stop: int) -> None:
        s = fields(row, Sliding)
        zeros, pixel_bytes = splat(item(0)), size * s.channels
        line_bytes = s.width * pixel_bytes
        for sample in range(start, stop):
            image = s.image + sample * s.height * line_bytes
            if not is_pooling:
                for i in range(s.height * s.width * s.channels):
                    pointer(image, item)[i] = 0
            for y in range(s.down):
                top = y * s.row_stride - s.row_padding
                rows = _inside(top, s.kernel_height, s.row_dilation, s.height)
                for c in range(0, s.channels, LANES):
                    count = s.channels - c
                    place = (sample * s.down + y) * s.across * s.channels + c
                    for x in range(s.across):
                        left = x * s.column_stride - s.column_padding
                        columns = _inside(left, s.kernel_width, s.column_dilation, s.width)
                        corner = image + top * line_bytes + left * pixel_bytes + size * c
                        pooled = splat(initial)
                        winner = splat(np.int32(rows[0] * s.kernel_width + columns[0]))
                        if not is_pooling:
                            pooled = load(s.pooled + size * place, count, zeros)
                            if has_winners:
                                winner = load(s.winners + 4 * place, count, winner)
                        for i in range(rows[0], rows[1]):
                            line = corner + i * s.row_dilation * line_bytes
                            for j in range(columns[0], columns[1]):
                                pixel = line + j * s.column_dilation * pixel_bytes
                                value = load(pixel, count, zeros)
                                tap = splat(np.int32(i * s.kernel_width + j))
                                if is_pooling and has_winners:
                                    wins = (value > pooled) | (value != value)
                                    pooled = where(wins, value, pooled)
                                    winner = where(wins, tap, winner)
                                elif is_pooling:
                                    pooled = pooled + value
                                elif has_winners:
                                    store(pixel, count, value + where(winner == tap, pooled, zeros))
                                else:
                                    store(pixel, count, value + pooled)
                        if is_pooling:
                            store(s.pooled + size * place, count, pooled)
                            if has_winners:
                                store(s.winners + 4 * place, count, winner)
                        place += s.channels

    return kernel
