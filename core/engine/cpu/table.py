"""Links instructions into a table of kernels and their fields, and walks it."""

import time
from collections.abc import Sequence

import numpy as np

from gradloom.core.engine.base import Placement
from gradloom.core.engine.cpu.compiler import Kernel, addresses, entry_point
from gradloom.core.engine.cpu.encoding import encode
from gradloom.core.engine.cpu.kernels.walker import MOST_TASKS, Head, Jump, Walk, walker
from gradloom.core.engine.cpu.pointers import WORD_BYTES, size_of
from gradloom.core.engine.cpu.rows import Encoder, HostBlock, Row
from gradloom.core.engine.cpu.team import team_of, thread_count
from gradloom.core.engine.plan.instructions import Instruction, Repeat

_WALKER = Kernel(walker)
_REPEATS, _POSITION, _TURNS = map(Walk._fields.index, ("repeats", "position", "turns"))
# A walk that pauses sooner than this gets twice as many turns from then on.
_BRIEF_SECONDS = 0.05
# Short tasks even out threads of unequal speed, but each has to set itself up.
_NANOSECONDS_A_TASK = 25_000
_MOST_TASKS_A_THREAD = 16


class Table:
    def __init__(
        self, instructions: Sequence[Instruction], placement: Placement[HostBlock]
    ) -> None:
        self._threads, self._is_shared = thread_count(), False
        while True:  # the first layout finds out which kernels are still to be loaded
            self._encoder, words = Encoder(placement, self._threads), list[int]()
            self._encoder.entry(_WALKER)
            self._lay_out(instructions, words)
            if not self._encoder.missing:
                break
            addresses(self._encoder.missing)
        self._words = HostBlock(np.array(words, np.int64))
        walk = Walk(
            repeats=0,
            position=0,
            turns=1,
            table=self._words.address,
            end=WORD_BYTES * len(words),
            faults=placement.faults.address,
        )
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
                request[_TURNS] *= 2

    def _lay_out(self, instructions: Sequence[Instruction], words: list[int]) -> None:
        for instruction in instructions:
            if isinstance(instruction, Repeat):
                self._lay_out_loop(instruction, words)
            else:
                row = encode(instruction, self._encoder)
                kernel = self._encoder.entry(row.kernel)
                words += _row(row.fields, kernel, row.units, self._tasks(row))

    def _lay_out_loop(self, loop: Repeat, words: list[int]) -> None:
        start = WORD_BYTES * len(words)
        self._lay_out(loop.test, words)
        placeholder = _row(Jump(0))  # for the jump out, whose target is not known yet
        way_out = slice(len(words), len(words) + len(placeholder))
        words += placeholder
        self._lay_out(loop.body, words)
        words += _row(Jump(start))
        words[way_out] = _row(Jump(WORD_BYTES * len(words), self._encoder.address(loop.goes_on)))

    def _tasks(self, row: Row) -> int:
        threads = min(self._encoder.threads_for(row.nanoseconds), row.units)
        if threads <= 1:
            return 1
        self._is_shared = True
        each = min(int(row.nanoseconds / threads / _NANOSECONDS_A_TASK), _MOST_TASKS_A_THREAD)
        return min(threads * max(each, 1), row.units, MOST_TASKS)


def _row(fields: tuple[int, ...], kernel: int = 0, units: int = 0, tasks: int = 0) -> list[int]:
    return [*Head(size_of(Head) + WORD_BYTES * len(fields), kernel, units, tasks), *fields]
