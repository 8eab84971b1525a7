"""Moves the instructions that read only frozen variables and constants into a set-up."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import NamedTuple

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.memory import view_uses
from gradloom.core.engine.plan.views import Buffer, View
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Origin
from gradloom.core.ir.types import TensorType

# A set-up's results stay in memory, so one may be only this many times as large as what it is
# made from, unless it is small. That admits Winograd's filters, and no large broadcast.
_MAX_GROWTH = 8
_SMALL_SIZE = 1 << 16


class Hoisted(NamedTuple):
    setup: list[Instruction]
    rest: list[Instruction]
    results: list[Buffer]
    """What the set-up makes for the rest. Each is now the buffer of a variable, whose key says how
    it is made, so that other plans can share it."""


class _Access(NamedTuple):
    instruction: Instruction
    written: set[Buffer]
    read: set[Buffer]


def hoist(
    instructions: Sequence[Instruction], outputs: Iterable[View], frozen: Collection[Variable]
) -> Hoisted:
    """Splits off the set-up, also from inside loops."""
    accesses = [_access(instruction) for instruction in flattened(instructions)]
    varying = _varying(accesses, frozen)
    moved = [access for access in accesses if varying.isdisjoint(access.written)]
    made = {buffer for access in moved for buffer in access.written}
    rest = _without(instructions, made)
    used = dict.fromkeys(view.buffer for views in (*view_uses(rest), outputs) for view in views)
    results = [buffer for buffer in used if buffer in made]
    names, firsts = _names(moved), dict[bytes, Buffer]()
    for buffer in results:
        firsts.setdefault(names[buffer], buffer)
    setup = needed_for(firsts.values(), [access.instruction for access in moved])
    filled = {view.buffer for instruction in setup for view in instruction.written()}
    for number, buffer in enumerate(results):
        name = names[buffer]
        # A twin that the set-up still fills must not overwrite the first while that is being read.
        key = (name, number) if buffer in filled and firsts[name] is not buffer else name
        buffer.variable = Variable(key, TensorType((buffer.size,), buffer.dtype))
    return Hoisted(setup, rest, results)


def needed_for(results: Iterable[Buffer], setup: Sequence[Instruction]) -> list[Instruction]:
    """The instructions of a set-up that these results depend on, apart from its other results."""
    writers: dict[Buffer, list[int]] = defaultdict(list)
    for place, instruction in enumerate(setup):
        for view in instruction.written():
            writers[view.buffer].append(place)
    pending, kept = list(results), set[int]()
    while pending:
        for place in writers.pop(pending.pop(), ()):
            kept.add(place)
            pending += (view.buffer for view in setup[place].written())
            pending += (view.buffer for view in setup[place].views() if view.buffer.is_temporary)
    return [setup[place] for place in sorted(kept)]


def _names(moved: Sequence[_Access]) -> dict[Buffer, bytes]:
    """A digest of how each buffer is made. Buffers with equal names hold equal bytes."""
    names: dict[Buffer, bytes] = {}

    def spelled(member: object) -> object:
        if isinstance(member, Origin):
            return None
        if isinstance(member, tuple | list):
            return [*map(spelled, member)]
        if not is_dataclass(member):
            return member
        if not isinstance(member, View):
            return type(member), [spelled(getattr(member, f.name)) for f in fields(member)]
        buffer = member.buffer
        if buffer not in names:
            held = b"" if buffer.constant is None else buffer.constant.tobytes()
            names[buffer] = _digest((buffer.dtype, buffer.size, buffer.variable), held)
        return names[buffer], member.shape, member.strides, member.offset

    for instruction, _, _ in moved:
        name = _digest(spelled(instruction))
        for place, view in enumerate(instruction.written()):
            names[view.buffer] = _digest(place, name)
    return names


def _digest(description: object, data: bytes = b"") -> bytes:
    return hashlib.blake2b(repr(description).encode() + data, digest_size=16).digest()


def flattened(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    for instruction in instructions:
        yield instruction
        if isinstance(instruction, Repeat):
            yield from flattened([*instruction.test, *instruction.body])


def _access(instruction: Instruction) -> _Access:
    if isinstance(instruction, Repeat):
        changed = instruction.goes_on, *instruction.carried
        return _Access(instruction, {view.buffer for view in changed}, set())
    written = {view.buffer for view in instruction.written()}
    return _Access(instruction, written, {view.buffer for view in instruction.views()} - written)


def _varying(accesses: Sequence[_Access], frozen: Collection[Variable]) -> set[Buffer]:
    """The buffers that every run has to fill or read afresh."""
    users: dict[Buffer, list[_Access]] = defaultdict(list)
    seen_read: set[Buffer] = set()
    source_sizes: dict[Buffer, int] = {}
    pending: list[Buffer] = []
    for access in accesses:
        instruction, written, read = access
        if isinstance(instruction, Repeat) or hasattr(instruction, "fault"):
            pending += written  # a fault is reported by each run that meets it
        pending += (b for b in written if b in seen_read or not b.is_temporary)
        pending += (b for b in read if b.variable is not None and b.variable not in frozen)
        seen_read |= read
        source_size = sum(min(b.size, source_sizes.get(b, b.size)) for b in read)
        for buffer in written:
            source_sizes[buffer] = source_sizes.get(buffer, 0) + source_size
        for buffer in written | read:
            users[buffer].append(access)
    pending += (b for b, n in source_sizes.items() if b.size > max(_MAX_GROWTH * n, _SMALL_SIZE))
    varying: set[Buffer] = set()
    while pending:
        if (buffer := pending.pop()) not in varying:
            varying.add(buffer)
            pending += (written for access in users[buffer] for written in access.written)
    return varying


def _without(instructions: Sequence[Instruction], made: set[Buffer]) -> list[Instruction]:
    kept: list[Instruction] = []
    for instruction in instructions:
        if isinstance(instruction, Repeat):
            test, body = _without(instruction.test, made), _without(instruction.body, made)
            captured = tuple(view for view in instruction.captured if view.buffer not in made)
            kept.append(replace(instruction, test=test, body=body, captured=captured))
        elif instruction.written()[0].buffer not in made:
            kept.append(instruction)
    return kept
