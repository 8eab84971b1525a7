"""The threads that help with large instructions. They sleep while nothing runs."""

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

from gradloom.core.base.errors import DeviceError
from gradloom.core.engine.cpu.compiler import Kernel, entry_point
from gradloom.core.engine.cpu.kernels.walker import LINE_BYTES, Crew, assistant
from gradloom.core.engine.cpu.pointers import WORD_BYTES

_MOST_THREADS = 64
_MOST_THREADS_UNASKED = 16

_spared_cores = 0


def spare_a_core() -> None:
    """For a process beside a window, which must stay quick to answer."""
    global _spared_cores
    _spared_cores = 1


def thread_count() -> int:
    """GRADLOOM_THREADS, or else one for each core that this process may use."""
    if not (asked := os.environ.get("GRADLOOM_THREADS", "").strip()):
        return max(_usable_cores() - _spared_cores, 1)
    if not asked.isdecimal() or not 1 <= int(asked) <= _MOST_THREADS:
        raise DeviceError(f"GRADLOOM_THREADS must be from 1 to {_MOST_THREADS}, not {asked!r:.40}.")
    return int(asked)


@cache
def _usable_cores() -> int:
    limits = [_MOST_THREADS_UNASKED, psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):  # a container's quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["OMP_NUM_THREADS"]))
    return max(min(limits), 1)


class Team:
    """`size` counts the leader, which is whichever thread has hired the others."""

    def __init__(self, size: int) -> None:
        self._lock = threading.Lock()
        # Three lines for the words of a Crew, one for each share, and one to spare for aligning.
        self._shared = np.zeros((3 + size + 1) * LINE_BYTES, np.uint8)
        start = -self._shared.ctypes.data % LINE_BYTES
        self._is_walking = self._shared[start : start + WORD_BYTES].view(np.int64)
        walking, table, done, shares = (
            self._shared.ctypes.data + start + line * LINE_BYTES for line in range(4)
        )
        give_way = _yield_address()
        self._crews = np.array(
            [Crew(member, size, walking, table, done, shares, give_way) for member in range(size)]
        )
        self._assist = entry_point(Kernel(assistant))
        self._alarms = [threading.Event() for _ in range(size - 1)]
        for crew, alarm in zip(self._crews[1:], self._alarms, strict=True):
            serve = partial(self._serve, crew.ctypes.data, alarm)
            threading.Thread(target=serve, name="gradloom-kernels", daemon=True).start()

    def _serve(self, crew: int, alarm: threading.Event) -> None:
        """As a method it keeps the shared words alive, even while Python shuts down."""
        while alarm.wait():
            alarm.clear()
            self._assist(crew, 0, 0)

    @contextmanager
    def hired(self) -> Iterator[int]:
        """The address of the leader's Crew; or 0, to work alone, while another thread has it."""
        if not self._lock.acquire(blocking=False):
            yield 0
            return
        try:
            self._is_walking[0] = 1
            for alarm in self._alarms:
                alarm.set()
            yield self._crews.ctypes.data
        finally:
            self._is_walking[0] = 0
            self._lock.release()


_teams: dict[tuple[int, int], Team] = {}
_hiring = threading.Lock()


def team_of(size: int) -> Team:
    key = os.getpid(), size  # threads do not survive a fork
    if key not in _teams:
        with _hiring:
            _teams[key] = _teams.get(key) or Team(size)
    return _teams[key]


def _yield_address() -> int:
    """Of the system's function that lets another thread have this core."""
    if sys.platform == "win32":
        function = ctypes.WinDLL("kernel32").SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
