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
