"""Runs functions in a child process that a hang or a huge allocation kills."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing

import psutil
import pytest

ROOM = 1024**3
"""The address space that a call may add, and so the free memory that Gradloom sees."""
# Far more than any call takes, even one that has to compile kernels.
CPU_SECONDS = 120
_MOST_SECONDS_WAITED = 1200


class CappedChild:
    """One process serves call after call, and is replaced if it dies."""

    def __init__(self, cpu_seconds=CPU_SECONDS):
        if sys.platform != "linux":
            pytest.skip("only Linux enforces a cap on address space")
        self._cpu_seconds, self._pool = cpu_seconds, None

    def __call__(self, function, *arguments):
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)
            self._process = psutil.Process(self._pool.submit(os.getpid).result())
        call = self._pool.submit(_under_caps, self._cpu_seconds, function, arguments)
        try:
            return call.result(_MOST_SECONDS_WAITED)
        except (BrokenProcessPool, TimeoutError):
            self.close()
            raise AssertionError("The child crashed or hung; see its stderr.") from None

    def close(self):
        if self._pool is not None:
            if self._process.is_running():
                self._process.kill()
            self._pool.shutdown()
            self._pool = None


@pytest.fixture(scope="session")
def capped():
    """`capped(function, *arguments)` calls a function of a module in the child."""
    with closing(CappedChild()) as child:
        yield child


def _prepare():
    """Libraries reserve address space as they load and for each thread, so both come first."""
    import resource

    os.environ |= {"POLARS_MAX_THREADS": "2", "GRADLOOM_THREADS": "1", "GRADLOOM_DEBUG": "1"}
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    faulthandler.register(signal.SIGXCPU, chain=True)
    import polars

    polars.read_csv(b"a\n1")
    import gradloom.core.engine.cpu.engine  # noqa: F401


def _under_caps(cpu_seconds, function, arguments):
    import resource

    caps = {
        resource.RLIMIT_CPU: int(time.process_time()) + cpu_seconds,
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + ROOM,
    }
    for kind, cap in caps.items():
        resource.setrlimit(kind, (cap, resource.getrlimit(kind)[1]))
    return function(*arguments)
