"""Host memory for engines. Freed blocks are kept, since a fresh page is slow to touch."""

import ctypes
import weakref
from itertools import count

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.plan.memory import ALIGNMENT

# The C library keeps smaller blocks by itself.
_MIN_BLOCK_BYTES = 1 << 16
_MAX_SPARE_BYTES = 1 << 28


class MemoryPool:
    """A bounded pool of spare blocks, from which the oldest leave first.

    A block comes back in whichever thread drops its last view, perhaps in the middle of `take`.
    So it takes no lock: a block belongs to whoever pops it from the dictionary.
    """

    def __init__(self, capacity: int = _MAX_SPARE_BYTES) -> None:
        self._capacity = capacity
        self._spare: dict[int, Array] = {}
        self._serials = count()

    def take(self, nbytes: int, most: int, zeroed: bool, slack: int = 0) -> Array:
        """A spare block of `nbytes` to `most`, or else a fresh one that has `slack` more."""
        if nbytes < _MIN_BLOCK_BYTES:
            return _fresh(nbytes + slack)
        if nbytes + slack > self._capacity:
            self.clear()  # so that the pool adds nothing to a large peak
            return _fresh(nbytes + slack)
        if (block := self._pop(nbytes, most)) is None:
            block = _fresh(nbytes + slack)
        elif zeroed:
            block[:nbytes] = 0
        # NumPy makes this, and not the block, the base of all its views, so it outlives them.
        lent = np.frombuffer(block.data, np.uint8)
        weakref.finalize(lent, self._keep, block).atexit = False
        return lent

    def clear(self) -> None:
        self._spare.clear()

    @property
    def spare_bytes(self) -> int:
        return sum(map(len, self._spare.copy().values()))

    def _pop(self, nbytes: int, most: int) -> Array | None:
        spare = self._spare.copy()
        fitting = [(len(b), serial) for serial, b in spare.items() if nbytes <= len(b) <= most]
        return self._spare.pop(min(fitting)[1], None) if fitting else None

    def _keep(self, block: Array) -> None:
        self._spare[next(self._serials)] = block
        excess = self.spare_bytes - self._capacity
        for serial in list(self._spare) if excess > 0 else ():
            if (excess := excess - len(self._spare.pop(serial, ()))) <= 0:
                break


def address_of(array: Array) -> int:
    try:  # several times faster than NumPy's own way
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    except (TypeError, ValueError):  # it is read-only or empty
        return array.ctypes.data


def _fresh(nbytes: int) -> Array:
    data = np.zeros(nbytes + ALIGNMENT, np.uint8)
    start = -address_of(data) % ALIGNMENT
    return data[start : start + nbytes]


POOL = MemoryPool()
