"""Starting values for parameters.

Files leave out weights that still have their starting value, so these must never change. They are
built on PCG64's raw bits, the only part of NumPy's generators that is stable across versions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array

SCHEMES = ("default", "glorot", "he", "normal", "zeros", "ones")


def unit_uniform(seeds: Sequence[int], count: int) -> Array:
    """Numbers in (0, 1] that float32 holds exactly."""
    bits = np.random.PCG64(list(seeds)).random_raw(count)
    uniform: Array = ((bits >> np.uint64(40)) + np.uint64(1)) * 2.0**-24
    return uniform


@dataclass(frozen=True)
class Initializer:
    """A scheme for starting values, with the fans that scale it."""

    scheme: str
    fan_in: int = 1
    fan_out: int = 1

    def draw(self, shape: tuple[int, ...], seeds: Sequence[int]) -> Array:
        count = math.prod(shape)
        if self.scheme in ("zeros", "ones"):
            return np.full(shape, float(self.scheme == "ones"))
        if self.scheme == "normal":
            radius, angle = unit_uniform(seeds, 2 * count).reshape(2, count)
            normal: Array = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
            return normal.reshape(shape)
        fan_in = max(self.fan_in, 1)
        bound = {
            "default": math.sqrt(1 / fan_in),
            "glorot": math.sqrt(6 / (fan_in + self.fan_out)),
            "he": math.sqrt(6 / fan_in),
        }[self.scheme]
        return (unit_uniform(seeds, count) * (2 * bound) - bound).reshape(shape)
