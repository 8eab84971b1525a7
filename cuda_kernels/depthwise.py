"""Depthwise convolution over channels-last float32 images, and the gradient of its weight.

All tensors are flat, and neighbouring threads take neighbouring channels. A table's row begins with
a position's first pixel, its first tap and its number of taps. Steps begin with the distance from
one of these taps to the next, and that between the pixels under them.
"""

from typing import Any, TypeAlias

import numpy as np

from gradloom.cuda_kernels.block_reduce import block_reducer, lane_position
from gradloom.cuda_kernels.epilogue import epilogue_function
from gradloom.cuda_kernels.runtime import THREADS, DeviceArray, cuda, device_function, kernel

Steps: TypeAlias = tuple[int, int, int, int]
Sizes: TypeAlias = tuple[int, int, int, int, int, int, int, int]
"""The features' lines; the height and width of the features, image and kernel; the channels."""

CHANNELS_EACH = 4
"""So many share the work of finding a position's taps."""
_TABLE_COLUMNS = 4

_apply_epilogue = epilogue_function(np.float32)
_sum_of_lanes = block_reducer(lambda first, second: first + second)


@device_function
def _split(index: int, length: int) -> tuple[int, int]:
    """divmod, without the care for signs."""
    quotient: Any = np.int64(np.uint64(index) // np.uint64(length))
    return quotient, index - quotient * length


@device_function
def _at(flat: DeviceArray, index: int) -> Any:
    """An unsigned index saves the test for one that counts from the end."""
    return flat[np.uint64(index)]


@device_function
def _taps(table: DeviceArray, position: int) -> tuple[int, int, int]:
    row = _TABLE_COLUMNS * position
    return _at(table, row), _at(table, row + 1), _at(table, row + 2)


@kernel
def depthwise(
    out: DeviceArray,
    image: DeviceArray,
    weight: DeviceArray,
    rows: DeviceArray,
    columns: DeviceArray,
    down: Steps,
    across: Steps,
    sizes: Sizes,
    epilogue: Any,
) -> None:
    """A thread takes one position, and a channel from each of CHANNELS_EACH bands of them."""
    lines, height, width, image_height, image_width, _, kernel_width, channels = sizes
    band = _split(channels + CHANNELS_EACH - 1, CHANNELS_EACH)[0]
    totals = cuda.local.array(CHANNELS_EACH, np.float32)
    index = cuda.grid(1)
    while index < lines * width * band:
        position, c = _split(index, band)
        line, x = _split(position, width)
        sample, y = _split(line, height)
        top, first_down, taps_down = _taps(rows, y)
        left, first_across, taps_across = _taps(columns, x)
        for n in range(CHANNELS_EACH):
            totals[n] = 0
        i = 0
        while i < taps_down:
            pixel = ((sample * image_height + top + i * down[1]) * image_width + left) * channels
            tap, j = ((first_down + i * down[0]) * kernel_width + first_across) * channels, 0
            while j < taps_across:
                for n in range(CHANNELS_EACH):
                    own = min(c + n * band, channels - 1)
                    totals[n] = cuda.fma(_at(image, pixel + own), _at(weight, tap + own), totals[n])
                pixel, tap, j = pixel + across[1] * channels, tap + across[0] * channels, j + 1
            i += 1
        for n in range(CHANNELS_EACH):
            own = c + n * band
            if own < channels:
                offset = np.uint64(position * channels + own)
                out[offset] = _apply_epilogue(totals[n], epilogue, offset, np.uint64(own))
        index += cuda.gridsize(1)


@kernel
def depthwise_weight_gradient(
    partial: DeviceArray,
    image: DeviceArray,
    features: DeviceArray,
    rows: DeviceArray,
    columns: DeviceArray,
    down: Steps,
    across: Steps,
    sizes: Sizes,
    splits: int,
    lanes: int,
    spacing: int,
) -> None:
    """Each sum's lanes share out the positions across. Threads past the end redo the last sum."""
    lines, height, width, image_height, image_width, kernel_height, kernel_width, channels = sizes
    shared = cuda.shared.array(THREADS, np.float32)
    lane, own, together = lane_position(lanes, spacing)
    for first in range(cuda.blockIdx.x * together, partial.size, cuda.gridDim.x * together):
        rest, c = _split(min(first + own, partial.size - 1), channels)
        rest, j = _split(rest, kernel_width)
        split, i = _split(rest, kernel_height)
        total = np.float32(0)
        for line in range(split * lines // splits, (split + 1) * lines // splits):
            sample, y = _split(line, height)
            top, first_down, taps_down = _taps(rows, y)
            start = (sample * image_height + top + (i - first_down) * down[1]) * image_width
            x = lane if 0 <= i - first_down < taps_down else width
            while x < width:
                left, first_across, taps_across = _taps(columns, x)
                if 0 <= j - first_across < taps_across:
                    pixel = start + left + (j - first_across) * across[1]
                    feature = _at(features, (line * width + x) * channels + c)
                    total = cuda.fma(_at(image, pixel * channels + c), feature, total)
                x += lanes
        total = _sum_of_lanes(shared, total, lane, lanes, spacing)
        if lane == 0 and first + own < partial.size:
            partial[first + own] = total
