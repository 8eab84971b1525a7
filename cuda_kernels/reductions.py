"""Kernels that reduce the middle axis of (outer, length, inner), always in the same order.

Threads past the end redo the last output, so that all of them reach the barriers.
"""

from functools import cache
from typing import Any

import numpy as np

from gradloom.cuda_kernels.block_reduce import block_reducer, lane_position
from gradloom.cuda_kernels.runtime import (
    THREADS,
    DeviceArray,
    Formula,
    Kernel,
    cuda,
    device_function,
    kernel,
)


@cache
def reduce_kernel(formula: Formula, item: Any) -> Kernel:
    combine, reduce_lanes = device_function(formula), block_reducer(formula)

    def reduce(out: DeviceArray, source: DeviceArray, lanes: int, spacing: int) -> None:
        shared = cuda.shared.array(THREADS, item)
        lane, line, lines = lane_position(lanes, spacing)
        for first in range(cuda.blockIdx.x * lines, out.size, cuda.gridDim.x * lines):
            outer, inner = divmod(min(first + line, out.size - 1), source.shape[2])
            total = source[outer, lane, inner]
            for i in range(lane + lanes, source.shape[1], lanes):
                total = item(combine(total, source[outer, i, inner]))
            total = reduce_lanes(shared, total, lane, lanes, spacing)
            if lane == 0 and first + line < out.size:
                out[outer, inner] = total

    return kernel(reduce, formula.__name__)


def _earlier(first: int, second: int) -> int:
    return min(first, second)


@cache
def arg_reduce_kernel(formula: Formula, item: Any) -> Kernel:
    is_better = device_function(formula)

    def better(best: Any, candidate: Any) -> Any:
        return candidate if is_better(candidate, best) else best

    best_of_lanes, earliest_of_lanes = block_reducer(better), block_reducer(_earlier)

    def arg_reduce(out: DeviceArray, source: DeviceArray, lanes: int, spacing: int) -> None:
        values = cuda.shared.array(THREADS, item)
        positions = cuda.shared.array(THREADS, np.int64)
        lane, line, lines = lane_position(lanes, spacing)
        for first in range(cuda.blockIdx.x * lines, out.size, cuda.gridDim.x * lines):
            outer, inner = divmod(min(first + line, out.size - 1), source.shape[2])
            position, best = lane, source[outer, lane, inner]
            for i in range(lane + lanes, source.shape[1], lanes):
                if is_better(source[outer, i, inner], best):
                    position, best = i, source[outer, i, inner]
            if is_better(best_of_lanes(values, best, lane, lanes, spacing), best):
                position = source.shape[1]  # another lane did better, so this one must come last
            position = earliest_of_lanes(positions, position, lane, lanes, spacing)
            if lane == 0 and first + line < out.size:
                out[outer, inner] = position

    return kernel(arg_reduce, formula.__name__)
