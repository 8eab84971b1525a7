"""Working memory for kernels whose blocks are too large for a thread's stack.

The process has one pool of equal slots, so a new plan touches no fresh pages. A kernel claims a
slot for the length of a task. Each slot begins with a word that says whether it is in use.
"""

import os
from functools import cache

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.cpu.jit.intrinsics import (
    Address,
    compare_exchange,
    inline,
    pause,
    pointer,
    store_release,
)

_SLOT_BYTES, _HEADER_BYTES = 1 << 20, 64
SCRATCH_BYTES = _SLOT_BYTES - _HEADER_BYTES
# NumPy asks for huge pages, with which a slot covers the cache's sets evenly.
_HUGE_PAGE_BYTES = 1 << 21
_SPARE_SLOTS = 4
"""For callers on other threads, which work alone while the thread pool is in use."""


def scratch_pool(threads: int) -> Address:
    """The pool for a thread pool of this size."""
    return Address(_pool(os.getpid(), threads).ctypes.data)  # a fork would inherit claims


@cache
def _pool(_process: int, threads: int) -> Array:
    memory = np.zeros((threads + _SPARE_SLOTS) * _SLOT_BYTES + _HUGE_PAGE_BYTES, np.uint8)
    pool = memory[-memory.ctypes.data % _HUGE_PAGE_BYTES :]
    pool[:_HEADER_BYTES].view(np.int64)[1] = threads
    return pool


@inline
def claim_scratch(pool: Address, unit: int, units: int) -> Address:
    """A free slot: if possible that of the thread which was dealt this unit, and has it cached."""
    threads = pointer(pool, np.int64)[1]
    slot: int = unit * threads // units
    while not compare_exchange(pool + slot * _SLOT_BYTES, 0, 1):
        slot = (slot + 1) % (threads + _SPARE_SLOTS)
        pause()
    return pool + slot * _SLOT_BYTES + _HEADER_BYTES


@inline
def release_scratch(scratch: Address) -> None:
    store_release(scratch - _HEADER_BYTES, 0)
