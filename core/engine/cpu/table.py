"""Links instructions into a table of kernels and their fields, and walks it."""

import time
from collections.abc import Sequence

import numpy as np

from gradloom.core.engine.base import Placement
from gradloom.core.engine.cpu.compiler import Kernel, addresses, entry_point
from gradloom.core.engine.cpu.encoding import encode
from gradloom.core.engine.cpu.kernels.walker import MOST_TASKS, Head, Jump, Walk, walker
from gradloom.core.engine.cpu.rows import Encoder, HostBlock, Row
from gradloom.core.engine.cpu.team import team_of, thread_count
from gradloom.core.engine.plan.instructions import Instruction, Repeat

_WALKER = Kernel(walker)
_REPEATS, _POSITION, _ITERATIONS = map(Walk._fields.index, ("repeats", "position", "iterations"))
_BRIEF_SECONDS = 0.02
# Short tasks even out threads of unequal speed, but each has to set itself up.
_NANOSECONDS_A_TASK = 25_000
_MOST_TASKS_A_THREAD = 16


class Table:
    def __init__(
        self, instructions: Sequence[Instruction], placement: Placement[HostBlock]
    ) -> None:
        self._threads, self._is_shared = thread_count(), False
        while True:
            self._encoder, words = Encoder(placement, self._threads), list[int]()
            self._encoder.entry(_WALKER)
            self._lay_out(instructions, words)
            if not self._encoder.missing:
                break
            addresses(self._encoder.missing)
        self._words = HostBlock(np.array(words, np.int64))
        walk = Walk(0, 0, 64, self._words.address, 8 * len(words), placement.faults.address)
        self._request = HostBlock(np.array(walk, np.int64))
        self._walker = entry_point(_WALKER)

    def walk(self, repeats: int) -> None:
        if not self._is_shared:
            self._walk(repeats, 0)
            return
        with team_of(self._threads).hired() as leader:
            self._walk(repeats, leader)

    def _walk(self, repeats: int, leader: int) -> None:
        request = self._request.data
        request[_REPEATS], request[_POSITION] = repeats, 0
        while request[_REPEATS]:
            started = time.perf_counter()
            self._walker(self._request.address, leader, 0)
            if request[_REPEATS] and time.perf_counter() - started < _BRIEF_SECONDS:
                request[_ITERATIONS] *= 2

    def _lay_out(self, instructions: Sequence[Instruction], words: list[int]) -> None:
        for instruction in instructions:
            if not isinstance(instruction, Repeat):
                row = encode(instruction, self._encoder)
                words += _row(
                    row.fields, self._encoder.entry(row.kernel), row.units, self._tasks(row)
                )
                continue
            start = len(words)
            self._lay_out(instruction.test, words)
            way_out = slice(len(words), len(words) + len(_row(Jump(0))))
            words += _row(Jump(0))
            self._lay_out(instruction.body, words)
            words += _row(Jump(8 * start))
            words[way_out] = _row(Jump(8 * len(words), self._encoder.address(instruction.goes_on)))

    def _tasks(self, row: Row) -> int:
        threads = min(self._encoder.threads_for(row.nanoseconds), row.units)
        if threads <= 1:
            return 1
        self._is_shared = True
        each = min(int(row.nanoseconds / threads / _NANOSECONDS_A_TASK), _MOST_TASKS_A_THREAD)
        return min(threads * max(each, 1), row.units, MOST_TASKS)


def _row(fields: tuple[int, ...], kernel: int = 0, units: int = 0, tasks: int = 0) -> list[int]:
    return [*Head(8 * (len(Head._fields) + len(fields)), kernel, units, tasks), *fields]
