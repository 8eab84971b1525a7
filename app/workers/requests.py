"""Work that the user waits for, and may cancel."""

from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

from gradloom.app.workers.client import Reply, Worker
from gradloom.app.workers.serve import Failure, Remark

Result = TypeVar("Result")


class Request(QObject):
    """One call at a time: a newer one cancels the last, whose answer is then never heard."""

    updated = Signal()

    def __init__(self, worker: Worker[Any], parent: QObject) -> None:
        super().__init__(parent)
        self._worker = worker
        self._awaited: Reply[Any] | None = None
        self.activity = ""
        self.progress: tuple[int, int] | None = None

    @property
    def is_waiting(self) -> bool:
        return self._awaited is not None

    def follow(
        self,
        activity: str,
        reply: Reply[Result],
        on_success: Callable[[Result], object],
        on_failure: Callable[[Failure], object],
    ) -> None:
        def settle(tell: Callable[[Any], object], outcome: object) -> None:
            self._awaited = None
            tell(outcome)
            self.updated.emit()

        self._drop()
        self._awaited, self.activity, self.progress = reply, activity, None
        reply.then(lambda result: settle(on_success, result), lambda f: settle(on_failure, f))
        reply.on_progress = self._on_progress
        self.updated.emit()

    def cancel(self) -> None:
        self._drop()
        self.updated.emit()

    def _drop(self) -> None:
        reply, self._awaited = self._awaited, None
        if reply is not None:
            reply.on_success = reply.on_failure = reply.on_progress = None
            self._worker.cancel(reply)

    def _on_progress(self, remark: Remark) -> None:
        self.activity, self.progress = remark.message, remark.progress
        self.updated.emit()
