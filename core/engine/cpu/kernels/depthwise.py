"""Depthwise convolution over channels-last float32 images, and the gradient of its weight.

A line is one row of one image of features.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    Address,
    KernelBody,
    inline,
    pointer,
    prefetch,
    read_record,
    record_bytes,
)
from gradloom.core.engine.cpu.jit.target import CACHE_LINE_BYTES
from gradloom.core.engine.cpu.jit.vectors import (
    FLOAT_BYTES,
    LANES,
    load,
    multiply_add,
    splat,
    store,
)
from gradloom.core.engine.cpu.tiles.depthwise import (
    TILE_POSITIONS,
    Patch,
    convolve_patch,
    correlate_patch,
)
from gradloom.core.engine.cpu.tiles.epilogue import EpilogueArgs, apply_epilogue
from gradloom.core.engine.plan.instructions.depthwise import Taps

_TAPS_BYTES = record_bytes(Taps)

_Column: TypeAlias = tuple[Any, Any, Any]
"""Three vectors, one above the other."""


class DepthwiseArgs(NamedTuple):
    image: Address
    features: Address
    weight: Address
    """For the weight's gradient, the first split's sums."""
    rows: Address
    columns: Address
    epilogue: Address
    has_epilogue: int
    image_height: int
    image_width: int
    lines: int
    height: int
    width: int
    channels: int
    kernel_height: int
    kernel_width: int
    tap_step_down: int
    pixel_step_down: int
    tap_step_across: int
    pixel_step_across: int
    period: int
    shift: int
    units: int
    pixel_bytes_ahead: int
    """How much of the image to prefetch for each position; 0 to prefetch nothing."""


def depthwise() -> KernelBody:
    """A unit is one line."""
    return _for_each_patch(convolve_patch, is_gradient=False)


def depthwise_weight_gradient() -> KernelBody:
    """A unit is a split of the lines, which has sums of its own."""
    return _for_each_patch(correlate_patch, is_gradient=True)


def _for_each_patch(visit: Callable[[Patch], None], is_gradient: bool) -> KernelBody:
    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, DepthwiseArgs)
        for unit in range(start, stop):
            weight = _zeroed_sums(args, unit) if is_gradient else args.weight
            first, end = unit * args.lines // args.units, (unit + 1) * args.lines // args.units
            for line in range(first, end):
                sample = line // args.height
                row = read_record(args.rows + (line - sample * args.height) * _TAPS_BYTES, Taps)
                done = 0
                for x in range(args.width):
                    column = read_record(args.columns + x * _TAPS_BYTES, Taps)
                    along = 0
                    while along < column.run:
                        patch = _patch(args, weight, sample, line, row, x, column, along)
                        if args.pixel_bytes_ahead:
                            _prefetch_next_line(args, sample, line, row, done, patch.positions)
                        visit(patch)
                        along, done = along + patch.positions, done + patch.positions
                if not is_gradient and args.has_epilogue:
                    _finish_line(args, line)

    return kernel


@inline
def _zeroed_sums(args: DepthwiseArgs, split: int) -> Address:
    size = args.kernel_height * args.kernel_width * args.channels
    sums = args.weight + split * size * FLOAT_BYTES
    for i in range(size):
        pointer(sums, np.float32)[i] = 0
    return sums


@inline
def _patch(
    args: DepthwiseArgs,
    weight: Address,
    sample: int,
    line: int,
    row: Taps,
    x: int,
    column: Taps,
    along: int,
) -> Patch:
    """The patch that lies so many positions along the run which begins at x."""
    pitch, top = FLOAT_BYTES * args.channels, sample * args.image_height + row.pixel
    return Patch(
        positions=TILE_POSITIONS if column.run - along >= TILE_POSITIONS else 1,
        channels=args.channels,
        features=args.features + (line * args.width + x + along * args.period) * pitch,
        features_pitch=args.period * pitch,
        pixel=args.image + (top * args.image_width + column.pixel + along * args.shift) * pitch,
        pixel_pitch=args.shift * pitch,
        weight=weight + (row.first * args.kernel_width + column.first) * pitch,
        taps_down=row.taps,
        pixel_pitch_down=args.pixel_step_down * args.image_width * pitch,
        weight_pitch_down=args.tap_step_down * args.kernel_width * pitch,
        taps_across=column.taps,
        pixel_pitch_across=args.pixel_step_across * pitch,
        weight_pitch_across=args.tap_step_across * pitch,
    )


@inline
def _prefetch_next_line(
    args: DepthwiseArgs, sample: int, line: int, row: Taps, done: int, positions: int
) -> None:
    """Prefetches these positions' share of what the next line needs and this one does not."""
    pitch, share = FLOAT_BYTES * args.channels, args.pixel_bytes_ahead
    below = row.pixel + max((row.taps - 1) * args.pixel_step_down, 0) + 1
    pixels = args.image + (sample * args.image_height + below) * args.image_width * pitch
    _prefetch_range(pixels + done * share, positions * share)
    _prefetch_range(args.features + ((line + 1) * args.width + done) * pitch, positions * pitch)


@inline
def _prefetch_range(start: Address, nbytes: int) -> None:
    for offset in range(0, nbytes, CACHE_LINE_BYTES):
        prefetch(start + offset)


@inline
def _finish_line(args: DepthwiseArgs, line: int) -> None:
    """Applies the epilogue to a line, while it is still in the cache."""
    epilogue, zeros = read_record(args.epilogue, EpilogueArgs), splat(np.float32(0))
    for channel in range(0, args.channels, LANES):
        count = args.channels - channel
        for pixel in range(line * args.width, (line + 1) * args.width):
            offset = (pixel * args.channels + channel) * FLOAT_BYTES
            sums = load(args.features + offset, count, zeros)
            sums = apply_epilogue(epilogue, sums, offset, channel * FLOAT_BYTES, count)
            store(args.features + offset, count, sums)


def depthwise_3x3() -> KernelBody:
    """The usual case: 3 by 3, a stride of 1 and a padding of 1. A unit is one line.

    The nine weights stay in registers while the window slides, so each pixel is loaded once a line.
    """

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, DepthwiseArgs)
        epilogue, zeros = read_record(args.epilogue, EpilogueArgs), splat(np.float32(0))
        pitch = FLOAT_BYTES * args.channels
        line_pitch, tap_pitch = args.width * pitch, args.pixel_step_across * pitch
        ahead = line_pitch if args.pixel_bytes_ahead else 0
        for line in range(start, stop):
            y = line % args.height
            for channel in range(0, args.channels, LANES):
                count, column = args.channels - channel, FLOAT_BYTES * channel
                centre, whole = args.weight + 4 * pitch + column, (count, count, count)
                # A transposed convolution's pitch is negative, which flips the filter.
                left = _column(centre - tap_pitch, 3 * tap_pitch, whole)
                middle = _column(centre, 3 * tap_pitch, whole)
                right = _column(centre + tap_pitch, 3 * tap_pitch, whole)
                counts = count if y else 0, count, count if y + 1 < args.height else 0
                offset = line * line_pitch + column
                pixels = _column(args.image + offset, line_pitch, counts)
                # The sums so far of this position, and of the next.
                sums, next_sums = _dot(pixels, middle, zeros), _dot(pixels, left, zeros)
                for _ in range(args.width - 1):
                    prefetch(args.image + offset + 2 * ahead)
                    prefetch(args.features + offset + ahead)
                    pixels = _column(args.image + offset + pitch, line_pitch, counts)
                    sums = _dot(pixels, right, sums)
                    sums = apply_epilogue(epilogue, sums, offset, column, count)
                    store(args.features + offset, count, sums)
                    sums, next_sums = _dot(pixels, middle, next_sums), _dot(pixels, left, zeros)
                    offset += pitch
                sums = apply_epilogue(epilogue, sums, offset, column, count)
                store(args.features + offset, count, sums)

    return kernel


@inline
def _column(middle: Address, pitch: int, counts: tuple[int, int, int]) -> _Column:
    """A count of 0 stands for the padding."""
    zeros = splat(np.float32(0))
    above, below = load(middle - pitch, counts[0], zeros), load(middle + pitch, counts[2], zeros)
    return above, load(middle, counts[1], zeros), below


@inline
def _dot(pixels: _Column, weights: _Column, total: Any) -> Any:
    total = multiply_add(pixels[0], weights[0], total)
    return multiply_add(pixels[2], weights[2], multiply_add(pixels[1], weights[1], total))
