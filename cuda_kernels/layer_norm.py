"""LayerNorm and its gradient, with lanes along each row.

Threads past the end redo the last row, so that all of them reach the barriers.
"""

import math
from typing import Any

import numpy as np

from gradloom.cuda_kernels.block_reduce import block_reducer, lane_position
from gradloom.cuda_kernels.runtime import THREADS, DeviceArray, cuda, device_function, kernel

_ZERO, _ONE = np.float32(0), np.float32(1)

_total_of_lanes = block_reducer(lambda first, second: first + second)


@device_function
def _standardised(x: DeviceArray, statistics: DeviceArray, row: int, i: int) -> Any:
    return (x[row, i] - statistics[row, 0] - statistics[row, 1]) * statistics[row, 2]


@kernel
def layer_norm(
    out: DeviceArray,
    statistics: DeviceArray,
    x: DeviceArray,
    weight: DeviceArray,
    bias: DeviceArray,
    eps: DeviceArray,
    lanes: int,
) -> None:
    """The corrected two-pass algorithm finds each row's mean and variance."""
    shared = cuda.shared.array(THREADS, np.float32)
    lane, line, lines = lane_position(lanes, 1)
    rows, width = x.shape
    for first in range(cuda.blockIdx.x * lines, rows, cuda.gridDim.x * lines):
        row, total = min(first + line, rows - 1), _ZERO
        for i in range(lane, width, lanes):
            total += x[row, i]
        rough = _total_of_lanes(shared, total, lane, lanes, 1) / np.float32(width)
        total = squares = _ZERO
        for i in range(lane, width, lanes):
            deviation = x[row, i] - rough
            total, squares = total + deviation, cuda.fma(deviation, deviation, squares)
        correction = _total_of_lanes(shared, total, lane, lanes, 1) / np.float32(width)
        spread = _total_of_lanes(shared, squares, lane, lanes, 1) / np.float32(width)
        variance = spread - correction * correction
        # Rounding can take it below 0, and squares that overflow can make it NaN.
        variance = variance if variance >= _ZERO else _ZERO if variance < _ZERO else spread
        scale = _ONE / math.sqrt(variance + eps[0])
        if first + line < rows:
            if lane == 0:
                statistics[row, 0], statistics[row, 1], statistics[row, 2] = (
                    rough,
                    correction,
                    scale,
                )
            for i in range(lane, width, lanes):
                out[row, i] = cuda.fma((x[row, i] - rough - correction) * scale, weight[i], bias[i])


@kernel
def layer_norm_gradient(
    out: DeviceArray,
    sums: DeviceArray,
    upstream: DeviceArray,
    x: DeviceArray,
    weight: DeviceArray,
    statistics: DeviceArray,
    lanes: int,
) -> None:
    """The rows' gradients, and then with a thread for each column of each split, the sums."""
    shared = cuda.shared.array(THREADS, np.float32)
    lane, line, lines = lane_position(lanes, 1)
    (rows, width), splits = x.shape, sums.shape[0]
    for first in range(cuda.blockIdx.x * lines, rows, cuda.gridDim.x * lines):
        row, mean, moment = min(first + line, rows - 1), _ZERO, _ZERO
        for i in range(lane, width, lanes):
            weighted = upstream[row, i] * weight[i]
            mean += weighted
            moment = cuda.fma(weighted, _standardised(x, statistics, row, i), moment)
        mean = _total_of_lanes(shared, mean, lane, lanes, 1) / np.float32(width)
        moment = _total_of_lanes(shared, moment, lane, lanes, 1) / np.float32(width)
        if first + line < rows:
            for i in range(lane, width, lanes):
                centred = upstream[row, i] * weight[i] - mean
                standard = _standardised(x, statistics, row, i)
                out[row, i] = cuda.fma(standard, -moment, centred) * statistics[row, 2]
    for place in range(cuda.grid(1), splits * width, cuda.gridsize(1)):
        split, i, of_weight, of_bias = place // width, place % width, _ZERO, _ZERO
        for row in range(split * rows // splits, (split + 1) * rows // splits):
            of_weight = cuda.fma(upstream[row, i], _standardised(x, statistics, row, i), of_weight)
            of_bias += upstream[row, i]
        sums[split, 0, i], sums[split, 1, i] = of_weight, of_bias
