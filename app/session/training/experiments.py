"""The check-up and the gradient check: each runs in the worker, on a copy of the document."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.client import Reply
from gradloom.app.workers.serve import Failure
from gradloom.core.graph.journal import Change

Outcome = TypeVar("Outcome")


class Experiment(QObject, Generic[Outcome]):
    started = Signal()
    updated = Signal()
    dropped = Signal()
    """Another document has been opened."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._awaited: Reply[Outcome] | None = None
        self.outcome: Outcome | Failure | None = None
        self.is_outdated = False
        """Whether the document has changed since it was copied."""
        workspace.opened.connect(self._drop)
        workspace.changed.connect(self._on_changes)

    @property
    def is_waiting(self) -> bool:
        return self._awaited is not None

    def follow(self, reply: Reply[Outcome]) -> None:
        def settle(outcome: Outcome | Failure) -> None:
            if self._awaited is reply:
                self.outcome, self._awaited = outcome, None
                self.updated.emit()

        self.outcome, self._awaited, self.is_outdated = None, reply, False
        reply.then(settle, settle)
        self.updated.emit()
        self.started.emit()

    def _drop(self) -> None:
        self.outcome = self._awaited = None
        self.updated.emit()
        self.dropped.emit()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        if (self.outcome or self.is_waiting) and not self._workspace.document.is_cosmetic(changes):
            self.is_outdated = True
            self.updated.emit()
