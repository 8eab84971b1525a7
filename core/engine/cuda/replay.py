"""Runs bound launches in order, as CUDA graphs wherever the path is known beforehand."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from gradloom.core.engine.cuda import driver
from gradloom.cuda_kernels.runtime import SIMULATED

# A longer fixed loop replays its body's graph instead of being unrolled into its parent's.
_MAX_UNROLLED_LAUNCHES = 4096


class BoundLaunch(NamedTuple):
    """Work that goes onto the stream without waiting for it, and so can be captured."""

    enqueue: Callable[[], None]


Step = BoundLaunch | Callable[[], None]


def fixed_loop(body: Sequence[Step], trips: int) -> list[Step]:
    if len(body) * trips <= _MAX_UNROLLED_LAUNCHES:
        return list(body) * trips
    repeated = StepSequence(body)
    return [lambda: repeated.run(trips)]


def conditional_loop(
    test: Sequence[Step], body: Sequence[Step], goes_on: Callable[[], bool]
) -> list[Step]:
    """A loop whose condition the host reads after each test."""
    first, again = StepSequence(test), StepSequence([*body, *test])

    def run() -> None:
        first.run(1)
        while goes_on():
            again.run(1)

    return [run]


class StepSequence:
    """Runs steps in order, any number of times."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._parts: list[Any] = []
        for is_launch, run in groupby(steps, lambda step: isinstance(step, BoundLaunch)):
            members = list(run)
            self._parts += [_BasicBlock(members).run] if is_launch else members

    @driver.using_gpu()
    def run(self, repeats: int) -> None:
        for _ in range(repeats):
            for part in self._parts:
                part()


@dataclass
class _BasicBlock:
    """Launches with no decision between them. From its second run on, it is one CUDA graph."""

    launches: list[Any]
    has_run: bool = False
    graph: driver.CapturedGraph | None = None

    def run(self) -> None:
        if self.has_run and self.graph is None and not SIMULATED:
            self.graph = driver.CapturedGraph(self._launch_all)
        self.has_run = True
        if self.graph is None:
            self._launch_all()
        else:
            self.graph.replay()

    def _launch_all(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")  # small tensors are normal here
            warnings.filterwarnings("ignore", "overflow")  # the simulator's integers wrap aloud
            for launch in self.launches:
                launch.enqueue()
