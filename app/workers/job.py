"""Work for a worker of which only the newest answer matters."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

from gradloom.app.workers.client import Reply
from gradloom.app.workers.serve import Failure, Remark

Result = TypeVar("Result")


class Job(QObject):
    """Awaits one call at a time, and never passes on a stale answer.

    It can cancel: `follow` replaces the awaited call. Or it can coalesce: `outdate` voids that
    call's answer, and however often that happens, `ask` is called once when the answer has come.
    `ask` should `follow` a new call, unless no one is looking; `refresh` then tries it again.

    With `interrupts` off, a call that is dropped still finishes reading its data, for the next.
    """

    updated = Signal()
    voided = Signal(object)
    """An answer that came too late to be passed on."""

    def __init__(
        self, parent: QObject, ask: Callable[[], object] = lambda: None, *, interrupts: bool = True
    ) -> None:
        super().__init__(parent)
        self.activity = ""
        self.progress: tuple[int, int] | None = None
        self.is_current = False
        """Whether an answer has been passed on since the last `outdate`."""
        self._ask, self._interrupts = ask, interrupts
        self._awaited: Reply[Any] | None = None
        self._is_void = False

    @property
    def is_waiting(self) -> bool:
        return self._awaited is not None

    def follow(
        self,
        reply: Reply[Result],
        on_success: Callable[[Result], object],
        on_failure: Callable[[Failure], object],
        activity: str = "",
        progress: tuple[int, int] | None = None,
    ) -> None:
        """Await this call in place of any other. The last two show until it reports progress."""
        self._drop()
        self._awaited, self._is_void = reply, False
        self.activity, self.progress = activity, progress
        reply.then(partial(self._settle, on_success), partial(self._settle, on_failure))
        reply.on_progress = self._on_progress
        self.updated.emit()

    def cancel(self) -> None:
        self._drop()
        self.updated.emit()

    def outdate(self) -> None:
        self.is_current, self._is_void = False, True
        self.refresh()

    def refresh(self) -> None:
        if not self.is_current and not self.is_waiting:
            self._ask()

    def _settle(self, tell: Callable[[Any], object], answer: object) -> None:
        self._awaited = None
        if self._is_void:
            self.voided.emit(answer)
            self.refresh()
        else:
            self.is_current = True
            tell(answer)
        self.updated.emit()

    def _drop(self) -> None:
        reply, self._awaited = self._awaited, None
        if reply is not None:
            reply.on_success = reply.on_failure = reply.on_progress = None
            if self._interrupts:
                reply.cancel()

    def _on_progress(self, remark: Remark) -> None:
        self.activity, self.progress = remark.message, remark.progress
        self.updated.emit()
