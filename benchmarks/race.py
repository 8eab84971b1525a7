"""Lets contenders take turns, and gathers their figures."""

import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.contenders import GRADLOOM, Contender, Process, Session
from benchmarks.workloads import Workload

_EDITS = 3
_TOLERANCE = 5e-4
"""Of the largest loss. One that has fallen near 0 has few good digits: after two steps of
ResNet-18, PyTorch's float32 loss is 1% off its own float64 one."""


@dataclass
class Entry:
    contender: Contender
    workload: Workload
    samples: list[float] = field(default_factory=list)
    """Seconds a step."""
    peak_bytes: int = 0
    edit_seconds: float = 0.0
    failure: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


class Race:
    def __init__(self, runners: list[tuple[Entry, Process]]) -> None:
        self._runners = runners

    def prepare(self, device: str, seconds: float) -> None:
        """All compile at once. A peer whose losses are not Gradloom's is out."""
        asked = [
            process.ask(Session.prepare, e.contender, e.workload, e.workload.weights(), device)
            for e, process in self._runners
        ]
        ours = None
        for (entry, _), reply in zip(self._runners, asked, strict=True):
            losses = _answer(entry, reply)
            if entry.contender is GRADLOOM:
                ours = losses
            elif losses and not np.allclose(losses, ours, rtol=0, atol=_TOLERANCE * max(ours)):
                _drop(entry, f"its losses, {losses}, disagree with Gradloom's, {ours}")
        self._in_turn(Session.calibrate, seconds)

    def run(self, rounds: int) -> None:
        for _ in range(rounds):
            for entry, seconds in self._in_turn(Session.sample):
                entry.samples.append(seconds)
        for entry, peak in self._in_turn(Session.peak_bytes):
            entry.peak_bytes = peak

    def time_edits(self) -> None:
        """A compiler takes seconds over each, so it gets just one."""
        for entry, process in self._remaining():
            count = 1 if entry.contender.compiler else _EDITS
            edited = [entry.workload.widened(extra + 1) for extra in range(count)]
            reply = process.ask(Session.edit_to_tenth_step, [(w, w.weights()) for w in edited])
            entry.edit_seconds = _answer(entry, reply)

    def _remaining(self) -> list[tuple[Entry, Process]]:
        return [(entry, process) for entry, process in self._runners if not entry.failure]

    def _in_turn(self, method: Callable[..., Any], *arguments: object) -> list[tuple[Entry, Any]]:
        answers = [(e, _answer(e, p.ask(method, *arguments))) for e, p in self._remaining()]
        return [(entry, answer) for entry, answer in answers if not entry.failure]


@contextmanager
def prepared_race(entries: Sequence[Entry], device: str, seconds: float) -> Iterator[Race]:
    """Gradloom's entry comes before its peers'. A sample will last about `seconds`."""
    with ExitStack() as stack:
        race = Race([(entry, stack.enter_context(Process())) for entry in entries])
        race.prepare(device, seconds)
        yield race


def product_rate(device: str, seconds: float) -> float:
    """The multiply-adds a second that set the floor."""
    with Process() as process:
        try:
            return process.ask(Session.product_rate, device, seconds).result()
        except Exception as error:  # on a GPU it takes a PyTorch that works there
            print(f"The floor cannot be measured: {error!r}", file=sys.stderr)
            return float("nan")


def _answer(entry: Entry, reply: Future[Any]) -> Any:
    try:
        return reply.result()
    except Exception as error:  # whatever a peer raises, or its process dying
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        if entry.contender is GRADLOOM:
            raise SystemExit(f"Gradloom failed on {entry.workload.name}. {reason}") from error
        _drop(entry, reason)
        return None


def _drop(entry: Entry, reason: str) -> None:
    entry.failure = reason
    print(f"Skipping {entry.contender.title} on {entry.workload.name}: {reason}", file=sys.stderr)
