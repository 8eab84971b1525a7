"""Softmax and cross-entropy, with lanes along each row.

Rows are shifted by their maximum to stay finite. Threads past the end redo the last row, so that
all of them reach the barriers.
"""

import math
from typing import Any

import numpy as np

from gradloom.cuda_kernels.block_reduce import block_reducer, lane_position
from gradloom.cuda_kernels.runtime import (
    THREADS,
    DeviceArray,
    cuda,
    device_function,
    kernel,
    report_fault,
)

_largest_of_lanes = block_reducer(lambda first, second: second if second > first else first)
_total_of_lanes = block_reducer(lambda first, second: first + second)
_earliest_of_lanes = block_reducer(lambda first, second: min(first, second))


@device_function
def _largest_and_total(logits: DeviceArray, row: int, lane: int, lanes: int) -> tuple[Any, Any]:
    shared = cuda.shared.array(THREADS, logits.dtype)
    row = min(row, logits.shape[0] - 1)
    largest = logits[row, lane]
    for i in range(lane + lanes, logits.shape[1], lanes):
        largest = logits[row, i] if logits[row, i] > largest else largest
    largest = _largest_of_lanes(shared, largest, lane, lanes, 1)
    total = math.exp(logits[row, lane] - largest)
    for i in range(lane + lanes, logits.shape[1], lanes):
        total += math.exp(logits[row, i] - largest)
    return largest, _total_of_lanes(shared, total, lane, lanes, 1)


@kernel
def softmax(out: DeviceArray, logits: DeviceArray, lanes: int) -> None:
    lane, line, lines = lane_position(lanes, 1)
    for first in range(cuda.blockIdx.x * lines, logits.shape[0], cuda.gridDim.x * lines):
        row = first + line
        largest, total = _largest_and_total(logits, row, lane, lanes)
        if row < logits.shape[0]:
            for i in range(lane, logits.shape[1], lanes):
                out[row, i] = math.exp(logits[row, i] - largest) / total


@kernel
def log_softmax(out: DeviceArray, logits: DeviceArray, lanes: int) -> None:
    lane, line, lines = lane_position(lanes, 1)
    for first in range(cuda.blockIdx.x * lines, logits.shape[0], cuda.gridDim.x * lines):
        row = first + line
        largest, total = _largest_and_total(logits, row, lane, lanes)
        if row < logits.shape[0]:
            for i in range(lane, logits.shape[1], lanes):
                out[row, i] = logits[row, i] - largest - math.log(total)


@kernel
def softmax_gradient(
    out: DeviceArray, result: DeviceArray, upstream: DeviceArray, is_log: int, lanes: int
) -> None:
    shared = cuda.shared.array(THREADS, out.dtype)
    lane, line, lines = lane_position(lanes, 1)
    for first in range(cuda.blockIdx.x * lines, out.shape[0], cuda.gridDim.x * lines):
        row = min(first + line, out.shape[0] - 1)
        total = upstream[row, lane] if is_log else upstream[row, lane] * result[row, lane]
        for i in range(lane + lanes, out.shape[1], lanes):
            total += upstream[row, i] if is_log else upstream[row, i] * result[row, i]
        total = _total_of_lanes(shared, total, lane, lanes, 1)
        if first + line < out.shape[0]:
            for i in range(lane, out.shape[1], lanes):
                y, flowing = result[row, i], upstream[row, i]
                out[row, i] = flowing - math.exp(y) * total if is_log else y * (flowing - total)


@kernel
def cross_entropy(
    out: DeviceArray,
    statistics: DeviceArray,
    hits: DeviceArray,
    logits: DeviceArray,
    labels: DeviceArray,
    faults: DeviceArray,
    fault: int,
    lanes: int,
) -> None:
    positions = cuda.shared.array(THREADS, np.int64)
    lane, line, lines = lane_position(lanes, 1)
    rows, classes = logits.shape
    for first in range(cuda.blockIdx.x * lines, rows, cuda.gridDim.x * lines):
        row, best = min(first + line, rows - 1), classes
        largest, total = _largest_and_total(logits, row, lane, lanes)
        for i in range(lane, classes, lanes):
            best = min(best, i) if logits[row, i] == largest else best
        best = _earliest_of_lanes(positions, best, lane, lanes, 1)
        if lane == 0 and first + line < rows:
            label = labels[row]
            if not 0 <= label < classes:
                report_fault(faults, fault, label)
                label = 0
            out[row] = math.log(total) - (logits[row, label] - largest)
            statistics[row, 0], statistics[row, 1] = largest, total
            hits[row] = np.float32(best == label and total == total)


@kernel
def cross_entropy_gradient(
    out: DeviceArray,
    logits: DeviceArray,
    labels: DeviceArray,
    statistics: DeviceArray,
    upstream: DeviceArray,
    upstream_stride: int,
) -> None:
    for place in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        row, i = divmod(place, out.shape[1])
        term, total = math.exp(logits[row, i] - statistics[row, 0]), statistics[row, 1]
        error = (term - total if i == labels[row] else term) / total
        out[row, i] = error * upstream[row * upstream_stride]
