"""Softmax and cross-entropy, with lanes along each row.

Rows are shifted by their maximum to stay finite. Threads past the end redo the last row, so that
all of them reach the barriers.
"""

import math
from typing import Any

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
def cross_entropy(
    out: DeviceArray,
    logits: DeviceArray,
    labels: DeviceArray,
    faults: DeviceArray,
    fault: int,
    lanes: int,
) -> None:
    lane, line, lines = lane_position(lanes, 1)
    for first in range(cuda.blockIdx.x * lines, logits.shape[0], cuda.gridDim.x * lines):
        row = first + line
        largest, total = _largest_and_total(logits, row, lane, lanes)
        if lane == 0 and row < logits.shape[0]:
            label = labels[row]
            if not 0 <= label < logits.shape[1]:
                report_fault(faults, fault, label)
                label = 0
            out[row] = math.log(total) - (logits[row, label] - largest)


@kernel
def cross_entropy_gradient(
    out: DeviceArray, logits: DeviceArray, labels: DeviceArray, upstream: DeviceArray, lanes: int
) -> None:
    lane, line, lines = lane_position(lanes, 1)
    for first in range(cuda.blockIdx.x * lines, logits.shape[0], cuda.gridDim.x * lines):
        row = first + line
        largest, total = _largest_and_total(logits, row, lane, lanes)
        if row < logits.shape[0]:
            for i in range(lane, logits.shape[1], lanes):
                term = math.exp(logits[row, i] - largest)
                out[row, i] = (term - total if i == labels[row] else term) / total * upstream[row]
