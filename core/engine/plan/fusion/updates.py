"""Brings a step's optimizer updates together."""

from collections.abc import Iterable, Iterator, Sequence

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.optimizers import Update
from gradloom.core.engine.plan.views import Buffer, View


def defer_updates(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Brings a step's optimizer updates together, so that a back end can make them all at once."""
    members = group_updates(instructions, may_move=True)
    return [i for member in members for i in (member if isinstance(member, list) else [member])]


def group_updates(
    instructions: Sequence[Instruction], may_move: bool
) -> Iterator[Instruction | list[Update]]:
    """The instructions, with optimizer updates that are independent of each other in lists.

    With `may_move` they wait for instructions that do not concern them. That is safe only until
    buffers have been placed.
    """
    waiting: list[Update] = []
    read: set[Buffer] = set()
    written: set[Buffer] = set()
    for instruction in instructions:
        if waiting:
            passes = isinstance(instruction, Update) or may_move
            if (
                not passes
                or isinstance(instruction, Repeat)
                or written & _buffers(instruction.views())
                or read & _buffers(instruction.written())
            ):
                yield waiting
                waiting, read, written = [], set(), set()
        if isinstance(instruction, Update):
            waiting.append(instruction)
            read |= _buffers(instruction.views())
            written |= _buffers(instruction.written())
        else:
            yield instruction
    if waiting:
        yield waiting


def _buffers(views: Iterable[View]) -> set[Buffer]:
    return {view.buffer for view in views}
