"""The one undo command: any edit is the list of changes that the journal recorded for it."""

import time
from collections.abc import Callable, Hashable, Sequence

from PySide6.QtGui import QUndoCommand, QUndoStack

from gradloom.app.session.changes import alters_graph
from gradloom.core.document.document import Document
from gradloom.core.edits.undoing import come_or_gone, take_back
from gradloom.core.graph.journal import Change

_MERGE_SECONDS = 0.7


class EditCommand(QUndoCommand):
    """Made after its edit has happened. Quick edits with one `merge_key` become one step."""

    def __init__(
        self,
        title: str,
        document: Document,
        changes: list[Change],
        merge_key: Hashable = None,
        show: Callable[[], object] | None = None,
    ) -> None:
        """`show` brings the place of the edit into view when it is undone or redone."""
        super().__init__(title)
        self._show = show
        self._document = document
        self._changes = changes
        self._merge_key = merge_key
        self._made_at = self._acted_at = time.monotonic()
        self._is_applied = True
        self.has_spared_weights = False
        """Whether it left learned weights alone when it was last undone or redone."""

    def undo(self) -> None:
        self._flip()

    def redo(self) -> None:
        if not self._is_applied:
            self._flip()

    def id(self) -> int:
        return -1 if self._merge_key is None else 0

    def mergeWith(self, other: QUndoCommand) -> bool:
        if not isinstance(other, EditCommand) or other._merge_key != self._merge_key:
            return False
        if other._made_at - self._made_at > _MERGE_SECONDS:
            return False
        self._changes += other._changes
        self._made_at = self._acted_at = other._made_at
        return True

    @property
    def touches_weights(self) -> bool:
        return any(change.table is self._document.values for change in self._changes)

    def _flip(self) -> None:
        with self._document.journal.transaction() as changes:
            self.has_spared_weights = take_back(self._document, self._changes)
        self._changes = changes
        self._is_applied = not self._is_applied
        self._acted_at = time.monotonic()
        if self._show is not None:
            self._show()


def keep_for_undo(stack: QUndoStack, losses: Sequence[Change]) -> None:
    """Training has had to let go of these tensors. Each joins the step that cost it its place."""
    if not losses:
        return
    commands = (stack.command(index) for index in range(stack.count()))
    edits = [command for command in commands if isinstance(command, EditCommand)]
    for edit in sorted(edits, key=lambda edit: edit._acted_at, reverse=True):
        changes, nodes, rest = edit._changes, come_or_gone(edit._changes), []
        is_structural = alters_graph(changes)
        for loss in losses:
            is_reshaped = is_structural and edit._document.knows(loss.key)
            if is_reshaped or not nodes.isdisjoint((loss.key.node_id, *loss.key.calls)):
                changes.insert(0, loss)  # reverted last, so it outranks older weights
            else:
                rest.append(loss)
        if not (losses := rest):
            return
