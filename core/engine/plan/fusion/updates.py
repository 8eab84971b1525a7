"""Brings a step's optimizer updates together."""

from collections.abc import Iterable, Iterator, Sequence

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.optimizers import Update
from gradloom.core.engine.plan.views import Buffer, View

# So many weights' records fit in one of the CPU linker's side tables.
_MAX_GROUP = 256


def defer_updates(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Brings a step's optimizer updates together, so that a back end can make them all at once."""
    members = group_updates(instructions, may_move=True)
    return [i for member in members for i in (member if isinstance(member, list) else [member])]


def group_updates(
    instructions: Iterable[Instruction], may_move: bool
) -> Iterator[Instruction | list[Update]]:
    """The instructions, with lists of independent updates that share a rule and a dtype.

    With `may_move` they wait for instructions that do not concern them. That is safe only until
    buffers have been placed.
    """
    waiting: list[Update] = []
    read: set[Buffer] = set()
    written: set[Buffer] = set()
    for instruction in instructions:
        if waiting:
            passes = type(instruction) is Update or may_move
            if (
                not passes
                or isinstance(instruction, Repeat)
                or written & _buffers(instruction.views())
                or read & _buffers(instruction.written())
            ):
                yield from _by_kind(waiting)
                waiting, read, written = [], set(), set()
        if type(instruction) is Update:
            waiting.append(instruction)
            read |= _buffers(instruction.views())
            written |= _buffers(instruction.written())
        else:
            yield instruction
    yield from _by_kind(waiting)


def _by_kind(updates: Iterable[Update]) -> Iterator[list[Update]]:
    kinds: dict[tuple[str, str], list[Update]] = {}
    for update in updates:
        kinds.setdefault((update.rule, update.weight.dtype), []).append(update)
    for kind in kinds.values():
        yield from (kind[n : n + _MAX_GROUP] for n in range(0, len(kind), _MAX_GROUP))


def _buffers(views: Iterable[View]) -> set[Buffer]:
    return {view.buffer for view in views}
