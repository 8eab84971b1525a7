"""Max and sum pooling over channels-last images, and their gradients.

A unit is some lines of one pooled image. A tap is a position in the window, numbered in row-major
order.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    Address,
    Item,
    KernelBody,
    inline,
    pointer,
    read_record,
)
from gradloom.core.engine.cpu.jit.vectors import LANES, load, splat, store, where
from gradloom.core.engine.cpu.kernels.common import item_type

_ARGMAX_BYTES = np.dtype(np.int32).itemsize


class PoolArgs(NamedTuple):
    """Going backward, `image` and `pooled` hold their gradients."""

    image: Address
    pooled: Address
    argmax: Address
    height: int
    width: int
    channels: int
    pooled_height: int
    pooled_width: int
    kernel_height: int
    kernel_width: int
    row_stride: int
    column_stride: int
    row_padding: int
    column_padding: int
    row_dilation: int
    column_dilation: int
    unit_lines: int
    """1, or all of an image's if their windows write to the same pixels."""


class _Patch(NamedTuple):
    """One position of the window, over one vector of channels."""

    pooled: Address
    argmax: Address
    channels: int
    """Those that remain, of which a vector takes the first."""
    corner: Address
    """Under tap 0, which may lie in the padding."""
    row_pitch: int
    column_pitch: int
    kernel_width: int


_Taps: TypeAlias = tuple[int, int]
"""The range of taps along one axis that are not in the padding."""


def max_pool(dtype: str) -> KernelBody:
    """Each window's maximum, and the first tap that holds it. NaN beats every number."""
    item = item_type(dtype)
    lowest = item(-np.inf)

    def take_maximum(p: _Patch, rows: _Taps, columns: _Taps) -> None:
        best, argmax = splat(lowest), splat(np.int32(rows[0] * p.kernel_width + columns[0]))
        for i in range(rows[0], rows[1]):
            for j in range(columns[0], columns[1]):
                pixel = p.corner + i * p.row_pitch + j * p.column_pitch
                value = load(pixel, p.channels, splat(item(0)))
                is_better = (value > best) | (value != value)
                best = where(is_better, value, best)
                argmax = where(is_better, splat(np.int32(i * p.kernel_width + j)), argmax)
        store(p.pooled, p.channels, best)
        store(p.argmax, p.channels, argmax)

    return _for_each_patch(take_maximum, item)


def max_pool_backward(dtype: str) -> KernelBody:
    """Adds each pooled gradient to the pixel that held the maximum."""
    item = item_type(dtype)

    def add_to_argmax(p: _Patch, rows: _Taps, columns: _Taps) -> None:
        zeros = splat(item(0))
        gradient = load(p.pooled, p.channels, zeros)
        argmax = load(p.argmax, p.channels, splat(np.int32(0)))
        for i in range(rows[0], rows[1]):
            for j in range(columns[0], columns[1]):
                pixel = p.corner + i * p.row_pitch + j * p.column_pitch
                added = where(argmax == splat(np.int32(i * p.kernel_width + j)), gradient, zeros)
                store(pixel, p.channels, load(pixel, p.channels, zeros) + added)

    return _for_each_patch(add_to_argmax, item, zeroes_image=True)


def sum_pool(dtype: str) -> KernelBody:
    item = item_type(dtype)

    def take_sum(p: _Patch, rows: _Taps, columns: _Taps) -> None:
        total = zeros = splat(item(0))
        for i in range(rows[0], rows[1]):
            for j in range(columns[0], columns[1]):
                pixel = p.corner + i * p.row_pitch + j * p.column_pitch
                total = total + load(pixel, p.channels, zeros)
        store(p.pooled, p.channels, total)

    return _for_each_patch(take_sum, item)


def sum_pool_backward(dtype: str) -> KernelBody:
    """Adds each pooled gradient to every pixel of its window."""
    item = item_type(dtype)

    def add_to_all(p: _Patch, rows: _Taps, columns: _Taps) -> None:
        zeros = splat(item(0))
        gradient = load(p.pooled, p.channels, zeros)
        for i in range(rows[0], rows[1]):
            for j in range(columns[0], columns[1]):
                pixel = p.corner + i * p.row_pitch + j * p.column_pitch
                store(pixel, p.channels, load(pixel, p.channels, zeros) + gradient)

    return _for_each_patch(add_to_all, item, zeroes_image=True)


def _for_each_patch(
    visit: Callable[[_Patch, _Taps, _Taps], None], item: Item, zeroes_image: bool = False
) -> KernelBody:
    """The loops that slide the window, which all four kernels share."""
    visit, size = inline(visit), np.dtype(item).itemsize

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, PoolArgs)
        pixel_pitch = size * args.channels
        line_pitch = args.width * pixel_pitch
        reach = max((args.kernel_height - 1) * args.row_dilation + 1, args.row_stride)
        for line in range(start * args.unit_lines, stop * args.unit_lines):
            sample, y = line // args.pooled_height, line % args.pooled_height
            image = args.image + sample * args.height * line_pitch
            top = y * args.row_stride - args.row_padding
            if zeroes_image:  # the lines that no earlier window reached, while they are near
                first = max(top - args.row_stride + reach, 0) if y else 0
                end = min(top + reach, args.height) if y + 1 < args.pooled_height else args.height
                for i in range((end - first) * args.width * args.channels):
                    pointer(image + first * line_pitch, item)[i] = 0
            rows = _taps_inside(top, args.kernel_height, args.row_dilation, args.height)
            for x in range(args.pooled_width):
                left = x * args.column_stride - args.column_padding
                columns = _taps_inside(left, args.kernel_width, args.column_dilation, args.width)
                for c in range(0, args.channels, LANES):
                    index = (line * args.pooled_width + x) * args.channels + c
                    patch = _Patch(
                        pooled=args.pooled + size * index,
                        argmax=args.argmax + _ARGMAX_BYTES * index,
                        channels=args.channels - c,
                        corner=image + top * line_pitch + left * pixel_pitch + size * c,
                        row_pitch=args.row_dilation * line_pitch,
                        column_pitch=args.column_dilation * pixel_pitch,
                        kernel_width=args.kernel_width,
                    )
                    if rows == columns == (0, 2):  # the usual window, whose loops then unroll
                        visit(patch, (0, 2), (0, 2))
                    else:
                        visit(patch, rows, columns)

    return kernel


@inline
def _taps_inside(start: int, taps: int, dilation: int, length: int) -> _Taps:
    first = 0
    while start + first * dilation < 0:
        first += 1
    while start + (taps - 1) * dilation >= length:
        taps -= 1
    return first, taps
