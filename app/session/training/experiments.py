"""The result of a gradient check or a profile, and whether it still holds."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.changes import leaves_outputs
from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.client import Reply
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.graph.journal import Change

Outcome = TypeVar("Outcome")


class Experiment(QObject, Generic[Outcome]):
    """A job on a copy of the document. An edit marks its outcome as outdated, but keeps it."""

    started = Signal()
    updated = Signal()
    dropped = Signal()
    """Another document has been opened."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._job = Job(self, interrupts=False)
        self.outcome: Outcome | Failure | None = None
        self.is_outdated = False
        """Whether the document has changed since it was copied."""
        self._job.updated.connect(self.updated)
        workspace.opened.connect(self._drop)
        workspace.changed.connect(self._on_changes)

    @property
    def is_waiting(self) -> bool:
        return self._job.is_waiting

    def follow(self, reply: Reply[Outcome]) -> None:
        self.outcome, self.is_outdated = None, False
        self._job.follow(reply, self._take, self._take)
        self.started.emit()

    def _take(self, outcome: Outcome | Failure) -> None:
        self.outcome = outcome

    def _drop(self) -> None:
        self.outcome = None
        self._job.cancel()
        self.dropped.emit()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        if (self.outcome or self.is_waiting) and not leaves_outputs(
            self._workspace.document, changes
        ):
            self.is_outdated = True
            self.updated.emit()
