"""Starting values for parameters.

Files leave out weights that still have their starting value, so these must never change. They are
built on PCG64's raw bits, the only part of NumPy's generators that is stable across versions.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array, numpy_dtype

SCHEMES = ("default", "glorot", "he", "normal", "zeros", "ones")
"""Those on offer. Tensors that are fitted to data also start as "count" or "spread",
and those of users' own nodes as "constant"."""
SPREAD = 3.0
"""The scheme "spread" runs evenly from minus this to this, along the last axis."""

_BLOCK = 1 << 13
"""Numbers are drawn so many at a time, so that their float64 temporaries stay in the cache."""


def unit_uniform(seeds: Sequence[int], count: int) -> Array:
    """Numbers in (0, 1] that float32 holds exactly."""
    return _next_uniform(np.random.PCG64(list(seeds)), count)


def _next_uniform(generator: np.random.PCG64, count: int) -> Array:
    bits: Array = generator.random_raw(count)
    bits >>= np.uint64(40)
    uniform = bits.view(np.int64).astype(np.float64)  # signed integers convert faster
    uniform += 1
    uniform *= 2.0**-24
    return uniform


@dataclass(frozen=True)
class Initializer:
    """A scheme for starting values, with the fans that scale it."""

    scheme: str
    fan_in: int = 1
    fan_out: int = 1
    value: float = 0.0
    """Every element's, in the scheme "constant"."""

    def draw(self, shape: tuple[int, ...], seeds: Sequence[int], dtype: str = "float64") -> Array:
        values = np.empty(math.prod(shape), numpy_dtype(dtype))
        if self.scheme in ("zeros", "ones"):
            values[:] = self.scheme == "ones"
        elif self.scheme == "constant":
            values[:] = self.value
        elif self.scheme == "count":
            values[:] = np.arange(values.size)
        elif self.scheme == "spread":
            values.reshape(shape)[:] = np.linspace(-SPREAD, SPREAD, shape[-1])
        elif self.scheme == "normal":
            radii, angles = np.random.PCG64(list(seeds)), np.random.PCG64(list(seeds))
            angles.advance(values.size)
            for block in _blocks(values):
                radius, angle = (_next_uniform(each, block.size) for each in (radii, angles))
                block[:] = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        else:
            generator, bound = np.random.PCG64(list(seeds)), self.bound
            for block in _blocks(values):
                block[:] = _next_uniform(generator, block.size) * (2 * bound) - bound
        return values.reshape(shape)

    @property
    def bound(self) -> float:
        """The largest size of a number that a uniform scheme draws."""
        fan_in = max(self.fan_in, 1)
        return {
            "default": math.sqrt(1 / fan_in),
            "glorot": math.sqrt(6 / (fan_in + self.fan_out)),
            "he": math.sqrt(6 / fan_in),
        }[self.scheme]


def _blocks(values: Array) -> Iterator[Array]:
    return (values[start : start + _BLOCK] for start in range(0, values.size, _BLOCK))
