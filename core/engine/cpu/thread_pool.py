"""The thread pool that shares large kernel calls. Its threads sleep while nothing runs."""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import psutil

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DeviceError
from gradloom.core.engine.cpu.compiler import Kernel, entry_point
from gradloom.core.engine.cpu.intrinsics import NULL, WORD_BYTES, Address
from gradloom.core.engine.cpu.kernels.interpreter import CACHE_LINE_BYTES, ThreadContext, worker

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


@cache
def _usable_cores() -> int:
    limits = [_MAX_DEFAULT_THREADS, psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):  # a container's quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["OMP_NUM_THREADS"]))
    return max(min(limits), 1)


class ThreadPool:
    """Worker threads for one interpreter at a time. `size` counts the interpreter's own thread."""

    def __init__(self, size: int) -> None:
        self._lock = threading.Lock()
        # A cache line for each of three shared words and each queue, and one to spare for aligning.
        self._shared = np.zeros((3 + size + 1) * CACHE_LINE_BYTES, np.uint8)
        start = -self._shared.ctypes.data % CACHE_LINE_BYTES
        self._is_running = self._shared[start : start + WORD_BYTES].view(np.int64)
        is_running, code, finished_tasks, queues = (
            _address(self._shared) + start + line * CACHE_LINE_BYTES for line in range(4)
        )
        shared = is_running, code, finished_tasks, queues, _yield_function()
        self._contexts = np.array([ThreadContext(thread, size, *shared) for thread in range(size)])
        self._worker = entry_point(Kernel(worker))
        self._wake_ups = [threading.Event() for _ in range(size - 1)]
        for context, wake_up in zip(self._contexts[1:], self._wake_ups, strict=True):
            serve = partial(self._serve, _address(context), wake_up)
            threading.Thread(target=serve, name="gradloom-kernels", daemon=True).start()

    def _serve(self, context: Address, wake_up: threading.Event) -> None:
        """A worker thread. As a method it keeps the shared words alive while Python shuts down."""
        while wake_up.wait():
            wake_up.clear()
            self._worker(context, 0, 0)

    @contextmanager
    def acquire(self) -> Iterator[Address]:
        """Wakes the workers and gives thread 0's context; NULL, to work alone, if it is in use."""
        if not self._lock.acquire(blocking=False):
            yield NULL
            return
        try:
            self._is_running[0] = 1
            for wake_up in self._wake_ups:
                wake_up.set()
            yield _address(self._contexts)
        finally:
            self._is_running[0] = 0
            self._lock.release()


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


def _yield_function() -> Address:
    """The system's function that lets another thread have this core."""
    if sys.platform == "win32":
        function = ctypes.WinDLL("kernel32").SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return Address(ctypes.cast(function, ctypes.c_void_p).value or 0)
