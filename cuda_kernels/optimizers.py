"""The fused, multi-tensor optimizer step: many weights in one launch."""

import math
from functools import cache
from typing import Any

from gradloom.cuda_kernels.runtime import (
    THREADS,
    DeviceArray,
    Formula,
    Kernel,
    cuda,
    device_function,
    kernel,
    pointer_to,
    report_fault,
)

CHUNK = 4 * THREADS
"""The most elements that a block takes at a time."""


@cache
def update_kernel(formula: Formula, moment_count: int, item: Any) -> Kernel:
    """Applies a rule in place. Moments beyond `moment_count` are never written."""
    rule, at = device_function(formula), pointer_to(item)

    def update(addresses: DeviceArray, chunks: DeviceArray, faults: DeviceArray) -> None:
        """Updates each chunk, which is (row of addresses, start, end, fault)."""
        for chunk in range(cuda.blockIdx.x, chunks.shape[0], cuda.gridDim.x):
            row = chunks[chunk, 0]
            weights, gradients = at(addresses[row, 0]), at(addresses[row, 1])
            firsts, seconds, c = at(addresses[row, 2]), at(addresses[row, 3]), at(addresses[row, 4])
            coefficients = (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8])
            for i in range(chunks[chunk, 1] + cuda.threadIdx.x, chunks[chunk, 2], THREADS):
                weight, first, second = rule(
                    weights[i], gradients[i], firsts[i], seconds[i], coefficients
                )
                weights[i] = item(weight)
                if moment_count > 0:
                    firsts[i] = first
                if moment_count > 1:
                    seconds[i] = second
                if not math.isfinite(weight):
                    report_fault(faults, chunks[chunk, 3], 1)

    return kernel(update, formula.__name__)


@device_function
def _first_place(keys: DeviceArray, row: int) -> int:
    """Where the row's run of keys starts, by bisection; or -1 if it has none."""
    low, high = 0, keys.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if keys[middle] < row else (low, middle)
    return low if low < keys.size and keys[low] == row else -1


@cache
def update_rows_kernel(formula: Formula, moment_count: int, item: Any) -> Kernel:
    rule = device_function(formula)

    def update_rows(
        tables: Any,
        sums: DeviceArray,
        keys: DeviceArray,
        c: DeviceArray,
        lanes: int,
        faults: DeviceArray,
        fault: int,
    ) -> None:
        """Updates each row of a weight and its two moments with `lanes` threads."""
        weights, firsts, seconds = tables
        coefficients = (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8])
        for worker in range(cuda.grid(1), weights.shape[0] * lanes, cuda.gridsize(1)):
            row = worker // lanes
            place = _first_place(keys, row)
            for i in range(worker - row * lanes, weights.shape[1], lanes):
                gradient = sums[place, i] if place >= 0 else item(0)
                weight, first, second = rule(
                    weights[row, i], gradient, firsts[row, i], seconds[row, i], coefficients
                )
                weights[row, i] = item(weight)
                if moment_count > 0:
                    firsts[row, i] = first
                if moment_count > 1:
                    seconds[row, i] = second
                if not math.isfinite(weight):
                    report_fault(faults, fault, 1)

    return kernel(update_rows, formula.__name__)
