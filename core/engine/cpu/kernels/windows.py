"""Kernels that slide a window over channels-last images. A unit is one image."""

from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.helpers import helper
from gradloom.core.engine.cpu.kernels.common import element
from gradloom.core.engine.cpu.pointers import fields, pointer
from gradloom.core.engine.cpu.vectors import LANES, load, splat, store, where


class Sliding(NamedTuple):
    image: int
    windows: int
    """The pooled values."""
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
def _pixel(s: Sliding, sample: int, y: int, x: int, i: int, j: int) -> int:
    """Where tap (i, j) of the window at (y, x) lies in the images; -1 in the padding."""
    row = y * s.row_stride - s.row_padding + i * s.row_dilation
    column = x * s.column_stride - s.column_padding + j * s.column_dilation
    is_inside = (0 <= row < s.height) & (0 <= column < s.width)
    return ((sample * s.height + row) * s.width + column) * s.channels if is_inside else -1


@helper
def _clear(s: Sliding, image: Any, sample: int) -> None:
    size = s.height * s.width * s.channels
    for i in range(sample * size, (sample + 1) * size):
        image[i] = 0


def pool(dtype: str, takes_maxima: int) -> KernelBody:
    """Each window's sum; or its maximum, and the first tap that holds it."""
    item = element(dtype)
    size, origin = np.dtype(item).itemsize, item(-np.inf if takes_maxima else 0)

    def kernel(row: int, start: int, stop: int) -> None:
        s = fields(row, Sliding)
        nobody = splat(np.int32(-1))
        for line in range(start * s.down, stop * s.down):
            sample, y = line // s.down, line % s.down
            for c in range(0, s.channels, LANES):
                for x in range(s.across):
                    pooled, winner = splat(origin), nobody
                    for i in range(s.kernel_height):
                        for j in range(s.kernel_width):
                            pixel = _pixel(s, sample, y, x, i, j)
                            if pixel < 0:
                                continue
                            value = load(
                                s.image + size * (pixel + c), s.channels - c, splat(origin)
                            )
                            if takes_maxima:
                                wins = (winner == nobody) | (value > pooled) | (value != value)
                                pooled = where(wins, value, pooled)
                                winner = where(
                                    wins, splat(np.int32(i * s.kernel_width + j)), winner
                                )
                            else:
                                pooled = pooled + value
                    place = (line * s.across + x) * s.channels + c
                    store(s.windows + size * place, s.channels - c, pooled)
                    if takes_maxima:
                        store(s.winners + 4 * place, s.channels - c, winner)

    return kernel


def unpool(dtype: str, has_winners: int) -> KernelBody:
    """Adds each pooled value to its window's winner, or to all of the window."""
    item = element(dtype)
    size = np.dtype(item).itemsize

    def kernel(row: int, start: int, stop: int) -> None:
        s = fields(row, Sliding)
        zeros = splat(item(0))
        for line in range(start * s.down, stop * s.down):
            sample, y = line // s.down, line % s.down
            if y == 0:
                _clear(s, pointer(s.image, item), sample)
            for c in range(0, s.channels, LANES):
                for x in range(s.across):
                    place, count = (line * s.across + x) * s.channels + c, s.channels - c
                    given = pooled = load(s.windows + size * place, count, zeros)
                    winner = splat(np.int32(0))
                    if has_winners:
                        winner = load(s.winners + 4 * place, count, winner)
                    for i in range(s.kernel_height):
                        for j in range(s.kernel_width):
                            pixel = _pixel(s, sample, y, x, i, j)
                            if pixel < 0:
                                continue
                            if has_winners:
                                tap = splat(np.int32(i * s.kernel_width + j))
                                given = where(winner == tap, pooled, zeros)
                            address = s.image + size * (pixel + c)
                            store(address, count, load(address, count, zeros) + given)

    return kernel
