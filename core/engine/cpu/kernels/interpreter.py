"""The bytecode interpreter, which calls each kernel in turn for many steps without Python.

A large call is cut into tasks and run by work stealing: each thread has a queue of them, and one
that runs out takes from the others. So a thread whose core is busy holds up only its present task.
"""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    NULL,
    Address,
    KernelBody,
    call,
    compare_exchange,
    fetch_add,
    inline,
    load_acquire,
    pause,
    pointer,
    read_record,
    record_bytes,
    store_release,
)

SHARED_WORD_PITCH = 128
"""Words that different threads write lie this far apart, against false sharing."""

# A queue is one word: its call's position in the bytecode, its end and its next task. So taking a
# task is one compare-and-swap, which is valid however long ago the word was read.
_TASK_BITS = 12
MAX_TASKS = (1 << _TASK_BITS) - 1
# A thread that waits spins so many times, and then yields its core between polls.
_SPINS = 1000
# About a millisecond, which spans the Python between one call and the next.
_YIELDS_BEFORE_SLEEP = 3000


class Header(NamedTuple):
    """Begins each entry of the bytecode. The kernel's arguments follow, or without one a Jump."""

    nbytes: int
    kernel: Address
    units: int
    tasks: int


_HEADER_BYTES = record_bytes(Header)


class Jump(NamedTuple):
    target: int
    unless: Address = NULL
    """A bool that cancels the jump; NULL for the jump back to a loop's start."""


class InterpreterState(NamedTuple):
    repeats: int
    position: int
    """In bytes. The interpreter writes these two back, so that a run that paused can resume."""
    fuel: int
    """It pauses after this many repeats and loop iterations, so that Python can see Ctrl-C."""
    code: Address
    code_bytes: int
    faults: Address


class ThreadContext(NamedTuple):
    """One thread's index in its pool, and the words that the pool shares. Thread 0 interprets."""

    thread: int
    threads: int
    is_running: Address
    """A word that says whether an interpreter has the pool."""
    code: Address
    """A word that holds the address of its bytecode."""
    finished_tasks: Address
    """A word that counts all that the workers have ever finished."""
    queues: Address
    """A word for each thread, SHARED_WORD_PITCH apart."""
    sleepers: Address
    """A record of Sleeper for each thread."""
    yield_core: Address
    """The system's function that lets another thread have this core."""
    acquire_lock: Address
    """This and the next are Python's functions for a plain lock, which need no GIL."""
    release_lock: Address


class Sleeper(NamedTuple):
    is_asleep: int
    """Whoever clears it for another thread releases that thread's lock."""
    lock: Address


_SLEEPER_BYTES = record_bytes(Sleeper)


@inline
def _has_task(queue: int) -> bool:
    return queue & MAX_TASKS < (queue >> _TASK_BITS) & MAX_TASKS


@inline
def _run_tasks(context: ThreadContext) -> int:
    """Empties this thread's own queue, and then steals from the others. It says how many it ran."""
    total = 0
    for distance in range(context.threads):
        owner, finished = (context.thread + distance) % context.threads, 0
        address = context.queues + SHARED_WORD_PITCH * owner
        while True:
            queue = load_acquire(address)
            if not _has_task(queue):
                break
            if compare_exchange(address, queue, queue + 1):
                entry = Address(load_acquire(context.code)) + (queue >> 2 * _TASK_BITS)
                header, task = read_record(entry, Header), queue & MAX_TASKS
                start = task * header.units // header.tasks
                stop = (task + 1) * header.units // header.tasks
                call(header.kernel, (entry + _HEADER_BYTES, start, stop))
                finished += 1
        if finished and context.thread:
            fetch_add(context.finished_tasks, finished)
        total += finished
    return total


@inline
def _back_off(context: ThreadContext, polls: int) -> None:
    if polls < _SPINS:
        pause()
    else:
        call(context.yield_core, (polls,))


@inline
def _fork_join(context: ThreadContext, position: int, tasks: int) -> None:
    """Deals a call's tasks out to the queues, works on them, and waits until all have ended."""
    awaited = load_acquire(context.finished_tasks) + tasks
    for thread in range(context.threads):
        # Rounding up leaves thread 0, which is surely awake, no fewer tasks than any other.
        first = (thread * tasks + context.threads - 1) // context.threads
        end = ((thread + 1) * tasks + context.threads - 1) // context.threads
        queue = (position << _TASK_BITS | end) << _TASK_BITS | first
        store_release(context.queues + SHARED_WORD_PITCH * thread, queue)
    awaited -= _run_tasks(context)
    polls = 0
    while load_acquire(context.finished_tasks) < awaited:
        _back_off(context, polls)
        polls += 1


@inline
def _claim_pool(context: ThreadContext, code: Address) -> bool:
    """Takes the pool and wakes its workers, unless another interpreter has it."""
    if not compare_exchange(context.is_running, 0, 1):
        return False
    store_release(context.code, code)
    for thread in range(1, context.threads):
        sleeper = context.sleepers + _SLEEPER_BYTES * thread
        if compare_exchange(sleeper, 1, 0):
            call(context.release_lock, (read_record(sleeper, Sleeper).lock,))
    return True


def worker() -> KernelBody:
    """A pool thread's whole life. It sleeps once no interpreter has been running for a moment."""

    def kernel(context_address: Address, _start: int, _stop: int) -> None:
        context, polls = read_record(context_address, ThreadContext), 0
        sleeper = context.sleepers + _SLEEPER_BYTES * context.thread
        while context.threads:
            if _has_task(load_acquire(context.queues + SHARED_WORD_PITCH * context.thread)):
                _run_tasks(context)
                polls = 0
            elif polls > _SPINS + _YIELDS_BEFORE_SLEEP and not load_acquire(context.is_running):
                fetch_add(sleeper, 1)
                # An interpreter that began just now may not have seen that.
                if not (load_acquire(context.is_running) and compare_exchange(sleeper, 1, 0)):
                    call(context.acquire_lock, (read_record(sleeper, Sleeper).lock, 1))
                polls = 0
            _back_off(context, polls)
            polls += 1

    return kernel


def interpreter() -> KernelBody:
    """Runs from an InterpreterState, with thread 0's ThreadContext, or NULL to work alone."""

    def kernel(state_address: Address, context_address: int, _stop: int) -> None:
        state, pool = read_record(state_address, InterpreterState), Address(context_address)
        if pool and not _claim_pool(read_record(pool, ThreadContext), state.code):
            pool = NULL
        has_fault = pointer(state.faults, np.int64)
        repeats, position, fuel = state.repeats, state.position, state.fuel
        while repeats > 0 and fuel > 0:
            if position == state.code_bytes:
                repeats = 0 if has_fault[0] else repeats - 1
                position, fuel = 0, fuel - 1
                continue
            entry = state.code + position
            header = read_record(entry, Header)
            if header.tasks > 1 and pool:
                _fork_join(read_record(pool, ThreadContext), position, header.tasks)
            elif header.kernel:
                call(header.kernel, (entry + _HEADER_BYTES, 0, header.units))
            position += header.nbytes
            if not header.kernel:
                jump = read_record(entry + _HEADER_BYTES, Jump)
                if not jump.unless:
                    position, fuel = jump.target, fuel - 1
                elif has_fault[0] or not pointer(jump.unless, np.uint8)[0]:
                    position = jump.target
        progress = pointer(state_address, np.int64)
        progress[0], progress[1] = repeats, position
        if pool:
            store_release(read_record(pool, ThreadContext).is_running, 0)

    return kernel
