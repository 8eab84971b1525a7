"""The thread pool that shares large kernel calls. Its threads sleep while nothing runs."""

import ctypes
import math
import os
import sys
import threading
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DeviceError
from gradloom.core.engine.cpu.compiler import Kernel, entry_point
from gradloom.core.engine.cpu.jit.intrinsics import Address
from gradloom.core.engine.cpu.kernels.interpreter import (
    SHARED_WORD_PITCH,
    Sleeper,
    ThreadContext,
    worker,
)

_MAX_THREADS = 64
_MAX_DEFAULT_THREADS = 16

_spared_cores = 0


def spare_a_core() -> None:
    """Leaves one core out of the default pool, for a window that must stay quick to answer."""
    global _spared_cores
    _spared_cores = 1


def thread_count() -> int:
    """The pool's size: GRADLOOM_THREADS, or else one for each core that this process may use."""
    if not (asked := os.environ.get("GRADLOOM_THREADS", "").strip()):
        return max(_usable_cores() - _spared_cores, 1)
    if not asked.isdecimal() or not 1 <= int(asked) <= _MAX_THREADS:
        raise DeviceError(f"GRADLOOM_THREADS must be from 1 to {_MAX_THREADS}, not {asked!r:.40}.")
    return int(asked)


def _physical_cores() -> int | None:
    try:
        import psutil
    except ImportError:  # the GPU check also runs from a bare checkout
        return None
    return psutil.cpu_count(logical=False)


@cache
def _usable_cores() -> int:
    limits = [_MAX_DEFAULT_THREADS, _physical_cores() or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):  # a container's quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["OMP_NUM_THREADS"]))
    return max(min(limits), 1)


class ThreadPool:
    """Worker threads for one interpreter at a time. `size` counts the interpreter's own thread.

    They wait, sleep and are woken in compiled code, so that a short run need not pay for Python.
    """

    def __init__(self, size: int) -> None:
        # Room for each of three shared words and each queue, and one to spare for aligning.
        self._shared = np.zeros((3 + size + 1) * SHARED_WORD_PITCH, np.uint8)
        start = -self._shared.ctypes.data % SHARED_WORD_PITCH
        words = [_address(self._shared) + start + line * SHARED_WORD_PITCH for line in range(4)]
        self._sleepers = np.array([Sleeper(0, _held_lock()) for _ in range(size)], np.int64)
        api = ctypes.pythonapi
        functions = _yield_function(), api.PyThread_acquire_lock, api.PyThread_release_lock
        shared = *words, _address(self._sleepers), *map(_function_address, functions)
        self._contexts = np.array([ThreadContext(thread, size, *shared) for thread in range(size)])
        self.context = _address(self._contexts)
        """Thread 0's, for an interpreter. One that finds the pool in use works alone."""
        self._worker = entry_point(Kernel(worker))
        for context in self._contexts[1:]:
            serve = partial(self._serve, _address(context))
            threading.Thread(target=serve, name="gradloom-kernels", daemon=True).start()

    def _serve(self, context: Address) -> None:
        """A worker thread. As a method it keeps the shared words alive while Python shuts down."""
        self._worker(context, 0, 0)


_pools: dict[tuple[int, int], ThreadPool] = {}
_pools_lock = threading.Lock()


def shared_pool(size: int) -> ThreadPool:
    key = os.getpid(), size  # threads do not survive a fork
    if key not in _pools:
        with _pools_lock:
            _pools[key] = _pools.get(key) or ThreadPool(size)
    return _pools[key]


def _address(array: Array) -> Address:
    return Address(array.ctypes.data)


def _function_address(function: Any) -> Address:
    return Address(ctypes.cast(function, ctypes.c_void_p).value or 0)


def _held_lock() -> Address:
    """One of Python's plain locks, on which the next thread to acquire it will sleep."""
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
    if not (lock := allocate()):
        raise MemoryError
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 0)
    return Address(lock)


def _yield_function() -> Any:
    """The system's function that lets another thread have this core."""
    if sys.platform == "win32":
        return ctypes.WinDLL("kernel32").SwitchToThread
    return ctypes.CDLL(None).sched_yield
