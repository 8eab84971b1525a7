"""BatchNorm in training, over float32 matrices of (rows, channels).

Neighbouring threads take neighbouring channels. In the sums, the lanes of one split and channel
share out its rows, and threads past the end redo the last sum so that all reach the barriers.
"""

import math
from typing import Any

import numpy as np

from gradloom.cuda_kernels.block_reduce import block_reducer, lane_position
from gradloom.cuda_kernels.epilogue import epilogue_function
from gradloom.cuda_kernels.runtime import THREADS, DeviceArray, cuda, device_function, kernel

_ZERO, _ONE = np.float32(0), np.float32(1)
_MEAN, _SCALE, _SHIFT, _INVERSE_DEVIATION = range(4)
_apply_epilogue = epilogue_function(np.float32)
_sum_of_lanes = block_reducer(lambda first, second: first + second)


@device_function
def _rows_of(split: int, splits: int, rows: int) -> tuple[int, int]:
    return split * rows // splits, (split + 1) * rows // splits


@kernel
def moments(out: DeviceArray, x: DeviceArray, lanes: int, spacing: int, pivot_rows: int) -> None:
    shared = cuda.shared.array(THREADS, np.float32)
    lane, own, together = lane_position(lanes, spacing)
    splits, _, channels = out.shape
    for first in range(cuda.blockIdx.x * together, splits * channels, cuda.gridDim.x * together):
        split, c = divmod(min(first + own, splits * channels - 1), channels)
        start, end = _rows_of(split, splits, x.shape[0])
        count, spread = min(pivot_rows, end - start), _ZERO
        for row in range(start + 1, start + count):
            spread += x[row, c] - x[start, c]
        pivot, total, squares = x[start, c] + spread / np.float32(count), _ZERO, _ZERO
        for row in range(start + lane, end, lanes):
            difference = x[row, c] - pivot
            total, squares = total + difference, cuda.fma(difference, difference, squares)
        total = _sum_of_lanes(shared, total, lane, lanes, spacing)
        squares = _sum_of_lanes(shared, squares, lane, lanes, spacing)
        if lane == 0 and first + own < splits * channels:
            out[split, 0, c], out[split, 1, c], out[split, 2, c] = pivot, total, squares


@device_function
def _merged_moments(moments: DeviceArray, c: int, rows: int) -> tuple[Any, Any]:
    """The mean, and the sum of the squared distances from it, by Chan's pairwise update."""
    origin, offset, squares = moments[0, 0, c], _ZERO, _ZERO
    for split in range(moments.shape[0]):
        before, after = _rows_of(split, moments.shape[0], rows)
        total, count = moments[split, 1, c], np.float32(after - before)
        own_squares = moments[split, 2, c] - total * (total / count)
        gap, share = (
            moments[split, 0, c] - origin + total / count - offset,
            count / np.float32(after),
        )
        offset += gap * share
        squares += _ZERO if own_squares < _ZERO else own_squares
        squares += gap * gap * share * np.float32(before)
    return origin + offset, squares


@kernel
def batch_statistics(
    statistics: DeviceArray,
    updated: DeviceArray,
    moments: DeviceArray,
    weight: DeviceArray,
    bias: DeviceArray,
    running_mean: DeviceArray,
    running_var: DeviceArray,
    settings: DeviceArray,
    rows: int,
) -> None:
    momentum, eps = settings[0], settings[1]
    for c in range(cuda.grid(1), weight.size, cuda.gridsize(1)):
        mean, squares = _merged_moments(moments, c, rows)
        deviation = np.float32(math.sqrt(squares / np.float32(rows) + eps))
        statistics[_MEAN, c], statistics[_SCALE, c] = mean, weight[c] / deviation
        statistics[_SHIFT, c], statistics[_INVERSE_DEVIATION, c] = bias[c], _ONE / deviation
        variance = squares / np.float32(rows - 1)
        updated[0, c] = running_mean[c] + momentum * (mean - running_mean[c])
        updated[1, c] = running_var[c] + momentum * (variance - running_var[c])


@device_function
def _normalized(centred: Any, statistics: DeviceArray, c: int) -> Any:
    return cuda.fma(centred, statistics[_SCALE, c], statistics[_SHIFT, c])


@kernel
def normalize(out: DeviceArray, x: DeviceArray, statistics: DeviceArray, epilogue: Any) -> None:
    for index in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        row, c = divmod(index, out.shape[1])
        y = _normalized(x[row, c] - statistics[_MEAN, c], statistics, c)
        out[row, c] = _apply_epilogue(y, epilogue, index, c)


@device_function
def _passed(upstream: Any, y: Any, activation: Any) -> Any:
    """The upstream gradient once it has passed the activation, whose input was y."""
    has_relu, has_clip, low, high = activation
    is_flat = (has_relu and y <= _ZERO) or (has_clip and (y < low[0] or y > high[0]))
    return _ZERO if is_flat else upstream


@kernel
def normalize_sums(
    out: DeviceArray,
    upstream: DeviceArray,
    x: DeviceArray,
    statistics: DeviceArray,
    activation: Any,
    lanes: int,
    spacing: int,
) -> None:
    shared = cuda.shared.array(THREADS, np.float32)
    lane, own, together = lane_position(lanes, spacing)
    splits, _, channels = out.shape
    for first in range(cuda.blockIdx.x * together, splits * channels, cuda.gridDim.x * together):
        split, c = divmod(min(first + own, splits * channels - 1), channels)
        start, end = _rows_of(split, splits, x.shape[0])
        total, products = _ZERO, _ZERO
        for row in range(start + lane, end, lanes):
            centred = x[row, c] - statistics[_MEAN, c]
            passed = _passed(upstream[row, c], _normalized(centred, statistics, c), activation)
            total, products = total + passed, cuda.fma(passed, centred, products)
        total = _sum_of_lanes(shared, total, lane, lanes, spacing)
        products = _sum_of_lanes(shared, products, lane, lanes, spacing)
        if lane == 0 and first + own < splits * channels:
            out[split, 0, c], out[split, 1, c] = products * statistics[_INVERSE_DEVIATION, c], total


@kernel
def normalize_gradient(
    out: DeviceArray,
    upstream: DeviceArray,
    x: DeviceArray,
    statistics: DeviceArray,
    activation: Any,
    sums: DeviceArray,
) -> None:
    """Takes from the upstream gradient its mean, and its projection on the standardised x."""
    share = _ONE / np.float32(out.shape[0])
    for index in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        row, c = divmod(index, out.shape[1])
        centred = x[row, c] - statistics[_MEAN, c]
        passed = _passed(upstream[row, c], _normalized(centred, statistics, c), activation)
        taken = cuda.fma(centred * statistics[_INVERSE_DEVIATION, c], sums[0, c], sums[1, c])
        out[row, c] = (passed - taken * share) * statistics[_SCALE, c]
