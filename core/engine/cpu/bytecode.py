"""Assembles a plan's kernel calls and loops into bytecode, and runs it."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from gradloom.core.engine.base import Placement
from gradloom.core.engine.cpu.calls import HostMemory, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel, entry_point, load_kernels
from gradloom.core.engine.cpu.jit.intrinsics import NULL, WORD_BYTES, Address, record_bytes
from gradloom.core.engine.cpu.kernels.interpreter import (
    MAX_TASKS,
    Header,
    InterpreterState,
    Jump,
    interpreter,
)
from gradloom.core.engine.cpu.thread_pool import shared_pool, thread_count
from gradloom.core.engine.plan.fusion.updates import group_updates
from gradloom.core.engine.plan.hoisting import flattened
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat

_INTERPRETER = Kernel(interpreter)
_REPEATS, _POSITION, _FUEL = map(InterpreterState._fields.index, ("repeats", "position", "fuel"))
# A run that pauses sooner than this gets twice the fuel from then on.
_MIN_SECONDS_PER_PAUSE = 0.05
# Short tasks even out threads of unequal speed, but each has to set itself up.
_NANOSECONDS_PER_TASK = 25_000
_MAX_TASKS_PER_THREAD = 16


class Bytecode:
    """A plan as int64 words: a header and arguments for each kernel call, and jumps for loops."""

    def __init__(
        self, instructions: Sequence[Instruction], placement: Placement[HostMemory]
    ) -> None:
        self._threads, self._is_parallel = thread_count(), False
        self._linker, words = Linker(placement, self._threads), list[int]()
        self._assemble(instructions, self._calls(instructions), words)
        self._code = HostMemory(np.array(words, np.int64))
        state = InterpreterState(
            repeats=0,
            position=0,
            fuel=1,
            code=self._code.address,
            code_bytes=WORD_BYTES * len(words),
            faults=placement.faults.address,
        )
        self._state = HostMemory(np.array(state, np.int64))
        self._words = self._state.data.data  # which is quicker to index than an array
        self._interpreter = entry_point(_INTERPRETER)

    def run(self, repeats: int) -> None:
        context = shared_pool(self._threads).context if self._is_parallel else NULL
        state = self._words
        state[_REPEATS], state[_POSITION] = repeats, 0
        while state[_REPEATS]:
            started = time.perf_counter()
            self._interpreter(self._state.address, context, 0)
            if state[_REPEATS] and time.perf_counter() - started < _MIN_SECONDS_PER_PAUSE:
                state[_FUEL] *= 2

    def _calls(self, instructions: Sequence[Instruction]) -> Iterator[KernelCall]:
        """The call of each instruction, in the order of the code, once all kernels are loaded."""
        linker, missing, calls = self._linker, {_INTERPRETER: None}, []
        members = group_updates(flattened(instructions), may_move=False)
        leaves = [i for i in members if not isinstance(i, Repeat)]
        for instruction in leaves:
            call = call_for(instruction, linker)
            # Arguments that hold the address of a missing kernel have to be made again.
            calls.append(None if linker.missing else call)
            linker.kernel(call.kernel)
            missing |= linker.missing
            linker.missing.clear()
        load_kernels(missing)
        return (call or call_for(i, linker) for i, call in zip(leaves, calls, strict=True))

    def _assemble(
        self, instructions: Sequence[Instruction], calls: Iterator[KernelCall], words: list[int]
    ) -> None:
        for instruction in group_updates(instructions, may_move=False):
            if isinstance(instruction, Repeat):
                self._assemble_loop(instruction, calls, words)
            else:
                call = next(calls)
                kernel = self._linker.kernel(call.kernel)
                words += _entry(call.arguments, kernel, call.units, self._tasks(call))

    def _assemble_loop(self, loop: Repeat, calls: Iterator[KernelCall], words: list[int]) -> None:
        start = WORD_BYTES * len(words)
        self._assemble(loop.test, calls, words)
        placeholder = _entry(Jump(0))  # for the jump out, whose target is not known yet
        jump_out = slice(len(words), len(words) + len(placeholder))
        words += placeholder
        self._assemble(loop.body, calls, words)
        words += _entry(Jump(start))
        words[jump_out] = _entry(Jump(WORD_BYTES * len(words), self._linker.address(loop.goes_on)))

    def _tasks(self, call: KernelCall) -> int:
        threads = min(self._linker.threads_for(call.nanoseconds), call.units)
        if threads <= 1:
            return 1
        self._is_parallel = True
        each = min(int(call.nanoseconds / threads / _NANOSECONDS_PER_TASK), _MAX_TASKS_PER_THREAD)
        return min(threads * max(each, 1), call.units, MAX_TASKS)


def _entry(
    arguments: tuple[int, ...], kernel: Address = NULL, units: int = 0, tasks: int = 0
) -> list[int]:
    nbytes = record_bytes(Header) + WORD_BYTES * len(arguments)
    return [*Header(nbytes, kernel, units, tasks), *arguments]
