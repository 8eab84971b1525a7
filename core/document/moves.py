"""Tensors that an edit gave other keys. Undo and redo take later training along with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gradloom.core.base.dtypes import Array
from gradloom.core.graph.journal import Change, Journal, JournalTable
from gradloom.core.graph.keys import LeafKey


@dataclass(frozen=True, eq=False)
class Move:
    old: LeafKey
    new: LeafKey
    pinned: Array | None
    """The starting value, if that had to be written down."""
    is_copy: bool
    """Whether the old key stays in use."""


class MoveTable(JournalTable[int, tuple[Move, ...]]):
    """One entry for each such edit. It is no part of a file."""

    def __init__(self, journal: Journal, tensors: Sequence[JournalTable[LeafKey, Any]]) -> None:
        super().__init__(journal)
        self._tensors = tensors

    def before_revert(self, change: Change, edit: Sequence[Change]) -> Callable[[], None]:
        is_undo = change.new is not None
        restored = {(other.table, other.key) for other in edit}
        puts: list[tuple[JournalTable[LeafKey, Any], LeafKey, Any]] = []
        for move in change.new or change.old:
            source, target = (move.new, move.old) if is_undo else (move.old, move.new)
            for table in self._tensors:
                tensor = table.get(source)
                if tensor is None or tensor is move.pinned:
                    continue
                if (table, source) not in restored and (is_undo or not move.is_copy):
                    puts.append((table, source, None))
                if not (is_undo and move.is_copy):
                    puts.append((table, target, tensor))

        def carry() -> None:
            for table, key, tensor in puts:
                table.put(key, tensor)

        return carry
