"""The walker calls each row's kernel in turn, for many steps, without returning to Python.

It cuts a large row into tasks, and posts a share of them for each thread. Whoever runs out takes
from the others, so a thread whose core is busy holds up no more than the task in its hands.
"""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.atomics import acquire, exchange, increase, pause, release
from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.helpers import helper
from gradloom.core.engine.cpu.pointers import call, fields, pointer, size_of

LINE_BYTES = 128
"""Words that different threads write lie this far apart."""

# A share is one word: its row, its next task and its end. So a claim is one exchange, and is valid
# however long ago the word was read.
_TASK_BITS = 12
MOST_TASKS = (1 << _TASK_BITS) - 1
# A thread that waits spins so many times, and then offers its core to others between looks.
_SPINS = 1000
_LINGERING_YIELDS = 200


class Head(NamedTuple):
    """A row is this and then the kernel's fields. Without a kernel they are a Jump."""

    length: int
    """In bytes."""
    kernel: int
    units: int
    tasks: int


_HEAD_BYTES = size_of(Head)


class Jump(NamedTuple):
    target: int
    unless: int = 0
    """The address of a bool that cancels the jump; 0 for the jump back to a loop's start."""


class Walk(NamedTuple):
    repeats: int
    position: int
    """In bytes. The walker writes these two back, so that a walk that paused can go on."""
    turns: int
    """It pauses after this many repeats and loop iterations, so that Python can see Ctrl-C."""
    table: int
    end: int
    faults: int


class Crew(NamedTuple):
    """One thread's view of its team. All but the first two are addresses."""

    member: int
    size: int
    walking: int
    """A word that says whether a walk is on."""
    table: int
    """A word that holds the address of that walk's table."""
    done: int
    """The count of a row's finished tasks."""
    shares: int
    """A word for each member, LINE_BYTES apart."""
    give_way: int
    """The function that lets another thread have this core."""


@helper
def _has_task(word: int) -> bool:
    return word & MOST_TASKS < (word >> _TASK_BITS) & MOST_TASKS


@helper
def _work(crew: Crew) -> None:
    for turn in range(crew.size):
        share = crew.shares + LINE_BYTES * ((crew.member + turn) % crew.size)
        while True:
            word = acquire(share)
            if not _has_task(word):
                break
            if exchange(share, word, word + 1):
                row = acquire(crew.table) + (word >> 2 * _TASK_BITS)
                head, task = fields(row, Head), word & MOST_TASKS
                start, stop = task * head.units // head.tasks, (task + 1) * head.units // head.tasks
                call(head.kernel, (row + _HEAD_BYTES, start, stop))
                increase(crew.done, 1)


@helper
def _wait(crew: Crew, waited: int) -> None:
    if waited < _SPINS:
        pause()
    else:
        call(crew.give_way, (waited,))


@helper
def _share_out(crew: Crew, table: int, position: int, tasks: int) -> None:
    release(crew.done, 0)
    if acquire(crew.table) != table:
        release(crew.table, table)
    for member in range(crew.size):
        # Rounding up leaves the leader, which is surely awake, no smaller share than any other.
        first = (member * tasks + crew.size - 1) // crew.size
        end = ((member + 1) * tasks + crew.size - 1) // crew.size
        word = (position << _TASK_BITS | end) << _TASK_BITS | first
        release(crew.shares + LINE_BYTES * member, word)
    _work(crew)
    waited = 0
    while acquire(crew.done) < tasks:
        _wait(crew, waited)
        waited += 1


def assistant() -> KernelBody:
    """Works on whatever is posted, and returns once there has been no walk for a moment."""

    def kernel(member: int, _start: int, _stop: int) -> None:
        crew, waited = fields(member, Crew), 0
        while waited < _SPINS + _LINGERING_YIELDS or acquire(crew.walking):
            if _has_task(acquire(crew.shares + LINE_BYTES * crew.member)):
                _work(crew)
                waited = 0
            _wait(crew, waited)
            waited += 1

    return kernel


def walker() -> KernelBody:
    """It takes the addresses of a Walk and of the leader's Crew, which is 0 to work alone."""

    def kernel(walk: int, leader: int, _stop: int) -> None:
        args = fields(walk, Walk)
        has_fault = pointer(args.faults, np.int64)
        repeats, position, turns = args.repeats, args.position, args.turns
        while repeats > 0 and turns > 0:
            if position == args.end:
                repeats = 0 if has_fault[0] else repeats - 1
                position, turns = 0, turns - 1
                continue
            row = args.table + position
            head = fields(row, Head)
            if head.tasks > 1 and leader:
                _share_out(fields(leader, Crew), args.table, position, head.tasks)
            elif head.kernel:
                call(head.kernel, (row + _HEAD_BYTES, 0, head.units))
            position += head.length
            if not head.kernel:
                jump = fields(row + _HEAD_BYTES, Jump)
                if not jump.unless:
                    position, turns = jump.target, turns - 1
                elif has_fault[0] or not pointer(jump.unless, np.uint8)[0]:
                    position = jump.target
        progress = pointer(walk, np.int64)
        progress[0], progress[1] = repeats, position

    return kernel
