"""Applies an instruction's epilogue to vectors of float32, on their way to memory."""

from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import Address, inline, pointer
from gradloom.core.engine.cpu.jit.vectors import load, splat, where


class EpilogueArgs(NamedTuple):
    """The stages of an Epilogue. Each is 0 where it is absent."""

    bias: Address
    addend: Address
    relu: int
    low: Address
    high: Address
    gate: Address


@inline
def apply_epilogue(
    epilogue: EpilogueArgs, sums: Any, offset: int, bias_offset: int, count: int
) -> Any:
    """Finishes the first `count` lanes of a Vector.

    They belong `offset` bytes into `out`, and `bias_offset` bytes along its last axis.
    """
    zeros = splat(np.float32(0))
    if epilogue.bias:
        sums = sums + load(epilogue.bias + bias_offset, count, zeros)
    if epilogue.addend:
        sums = sums + load(epilogue.addend + offset, count, zeros)
    if epilogue.relu:
        sums = where(sums <= zeros, zeros, sums)
    if epilogue.low:
        low = splat(pointer(epilogue.low, np.float32)[0])
        sums = where(low > sums, low, sums)
        high = splat(pointer(epilogue.high, np.float32)[0])
        sums = where(sums > high, high, sums)
    if epilogue.gate:
        sums = where(load(epilogue.gate + offset, count, zeros) <= zeros, zeros, sums)
    return sums
