"""Tree reductions in shared memory, by which several threads of a block (lanes) share one line.

Their order is fixed. A block is THREADS threads in a row, and all of them must reach each
reduction, which holds barriers.
"""

import math
from functools import cache
from typing import Any, NamedTuple

from gradloom.cuda_kernels.runtime import (
    ENOUGH_THREADS,
    MAX_BLOCKS,
    THREADS,
    DeviceArray,
    Formula,
    LaunchConfig,
    cuda,
    device_function,
)

_WARP = 32


class LaneLayout(NamedTuple):
    config: LaunchConfig
    lanes: int
    """Threads to a line: a power of two, and at most its length."""
    spacing: int
    """From one of a line's threads to the next."""


def lane_layout(lines: int, length: int, is_adjacent: bool) -> LaneLayout:
    """A layout whose reads coalesce: neighbouring threads share a line if it `is_adjacent`."""
    lanes, least = 1, _WARP if is_adjacent else 1
    while 2 * lanes <= min(length, THREADS) and (lanes < least or lines * lanes < ENOUGH_THREADS):
        lanes *= 2
    together = THREADS // lanes
    config = LaunchConfig(min(math.ceil(lines / together), MAX_BLOCKS), THREADS)
    return LaneLayout(config, lanes, 1 if is_adjacent else together)


@device_function
def lane_position(lanes: int, spacing: int) -> tuple[int, int, int]:
    """This thread's lane, its line among the block's, and how many lines the block has."""
    thread = cuda.threadIdx.x
    line = thread // lanes if spacing == 1 else thread % spacing
    return thread // spacing % lanes, line, THREADS // lanes


@cache
def block_reducer(formula: Formula) -> Formula:
    combine = device_function(formula)

    def reduce_lanes(shared: DeviceArray, value: Any, lane: int, lanes: int, spacing: int) -> Any:
        """Combines the lanes' values, and gives every lane the result."""
        slot, half = cuda.threadIdx.x, lanes >> 1
        shared[slot] = value
        cuda.syncthreads()
        while half > 0:
            if lane < half:
                shared[slot] = combine(shared[slot], shared[slot + half * spacing])
            cuda.syncthreads()
            half >>= 1
        result = shared[slot - lane * spacing]
        cuda.syncthreads()
        return result

    return device_function(reduce_lanes)
