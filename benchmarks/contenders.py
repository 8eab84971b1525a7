"""Runs each contender in a process of its own, so that it has its own memory and thread pool."""

import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Protocol

from benchmarks.products import square_products
from benchmarks.workloads import Data, Workload

CHECKED_STEPS = 4
STEPS_AFTER_EDIT = 10


class Learner(Protocol):
    """One library's way to train a workload with Adam, shuffling and keeping every loss."""

    def start(self, data: Data) -> None:
        """Take this data, and go back to the starting weights."""

    def edit(self, workload: Workload, weights: Data) -> None:
        """Become another model."""

    def train(self, epochs: int) -> list[float]: ...


@dataclass(frozen=True)
class Contender:
    title: str
    module: str
    compiler: str | None = None


GRADLOOM = Contender("Gradloom", "gradloom_learner")
PEERS = {
    "eager": Contender("PyTorch eager", "torch_learner"),
    "compile": Contender("torch.compile", "torch_learner", "inductor"),
    "jit": Contender("JAX jit", "jax_learner", "jit"),
    "scan": Contender("JAX scan", "jax_learner", "scan"),
}


class Session:
    """What a contender's process does."""

    def prepare(
        self, contender: Contender, workload: Workload, weights: Data, device: str
    ) -> list[float]:
        """Returns the first losses on a single batch, where no shuffle can matter."""
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the GPU is shared
        module = importlib.import_module(f"benchmarks.{contender.module}")
        self._workload, self._data, self._epochs = workload, workload.data(), 1
        quiet = workload.without_noise()
        self._learner: Learner = module.Learner(quiet, weights, device, contender.compiler)
        self._learner.start(workload.data(workload.batch_size))
        losses = self._learner.train(CHECKED_STEPS)
        if quiet != workload:
            self._learner = module.Learner(workload, weights, device, contender.compiler)
        self.sample()  # compiles whatever else a whole epoch needs
        return losses

    def calibrate(self, seconds: float) -> None:
        """Find how many epochs last about so long."""
        while True:
            # Of two, since one that was disturbed would end the search at far too few epochs.
            epoch = min(self.sample(), self.sample()) * self._workload.batches
            before = self._epochs
            self._epochs = min(max(round(seconds / epoch), 1), self._workload.epochs)
            if self._epochs <= 1.5 * before:  # or fixed costs may have misled it
                return

    def sample(self) -> float:
        """Seconds a step."""
        self._learner.start(self._data)
        started = time.perf_counter()
        steps = len(self._learner.train(self._epochs))
        return (time.perf_counter() - started) / steps

    def peak_bytes(self) -> int:
        with suppress(OSError):  # on Linux, ru_maxrss starts from the parent's
            return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        if sys.platform == "win32":
            import psutil

            return psutil.Process().memory_info().peak_wset
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def edit_to_tenth_step(self, edits: list[tuple[Workload, Data]]) -> float:
        self._learner.start(self._workload.data(STEPS_AFTER_EDIT * self._workload.batch_size))
        times = []
        for workload, weights in edits:
            started = time.perf_counter()
            self._learner.edit(workload, weights)
            self._learner.train(1)
            times.append(time.perf_counter() - started)
        return statistics.median(times)

    def product_rate(self, device: str, seconds: float) -> float:
        """The most multiply-adds a second that any library here reaches on square matrices."""
        rates = []
        for size in (512, 1024, 2048) if device == "cpu" else (4096, 8192):
            for multiply in square_products(size, device):
                until = time.perf_counter() + seconds / 2
                while (started := time.perf_counter()) < until:
                    multiply()
                    rates.append(size**3 / (time.perf_counter() - started))
                wait_until_idle()
        return max(rates)


_session = Session()


def _serve(method: Callable[..., Any], *arguments: object) -> Any:
    answer = method(_session, *arguments)
    wait_until_idle()
    return answer


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would slow whoever comes next."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.002:
            return


class Process(ProcessPoolExecutor):
    def __init__(self) -> None:
        super().__init__(1, get_context("spawn"))

    def ask(self, method: Callable[..., Any], *arguments: object) -> Future[Any]:
        """Call a method of its Session."""
        return self.submit(_serve, method, *arguments)
