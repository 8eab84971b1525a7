"""The window's end of the pipe. Calls return at once and are answered in order."""

import atexit
import logging
import multiprocessing
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_int64
from dataclasses import dataclass, replace
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from gradloom.app.system.interrupts import STOP_SIGNALS
from gradloom.app.system.state import log_hint
from gradloom.app.workers.serve import Failure, Remark, Success, serve
from gradloom.core.base.garbage import collection_paused

Service = TypeVar("Service")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_LARGEST_COPIED_BYTES = 1 << 16

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Reply(Generic[Result]):
    on_success: Callable[[Result], object] | None = None
    on_failure: Callable[[Failure], object] | None = None
    on_progress: Callable[[Remark], object] | None = None
    is_cancelled: bool = False

    def then(
        self,
        on_success: Callable[[Result], object] | None,
        on_failure: Callable[[Failure], object] | None = None,
    ) -> None:
        self.on_success, self.on_failure = on_success, on_failure


class _Link:
    """One process, with a thread for each direction so that a full pipe blocks no one."""

    def __init__(
        self, service: Callable[[], object], deliver: Callable[["_Link", object], None]
    ) -> None:
        context = multiprocessing.get_context("spawn")
        their_calls, calls = context.Pipe(duplex=False)
        replies, their_replies = context.Pipe(duplex=False)
        self.cancelled = context.RawValue(c_int64, 0)
        self.answered = 0
        self.process = context.Process(
            target=serve, args=(service, their_calls, their_replies, self.cancelled), daemon=True
        )
        with _signals_blocked():
            self.process.start()
        atexit.register(self.process.kill)  # it ignores the SIGTERM that Python would send
        their_calls.close()
        their_replies.close()
        self.outbox: SimpleQueue[tuple[bytes, list[memoryview]] | None] = SimpleQueue()
        self._reader = threading.Thread(target=self._read, args=(replies, deliver), daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, args=(calls,), daemon=True).start()

    def close(self) -> None:
        self.outbox.put(None)
        atexit.unregister(self.process.kill)
        self.process.kill()
        self._reader.join(timeout=1)
        self.process.join(timeout=1)

    def _write(self, calls: Connection) -> None:
        with calls, suppress(OSError):
            while (call := self.outbox.get()) is not None:
                pickled, arrays = call
                calls.send((pickled, len(arrays)))
                while arrays:
                    calls.send_bytes(arrays.pop(0))

    def _read(self, replies: Connection, deliver: Callable[["_Link", object], None]) -> None:
        try:
            with replies, suppress(EOFError, OSError):
                while True:
                    deliver(self, replies.recv())
        finally:  # also after a reply too large to take, or its call would wait for ever
            with suppress(RuntimeError):  # at exit, Qt's objects go first
                deliver(self, None)


class Worker(QObject, Generic[Service]):
    """A service object in another process. After a crash, the next call starts a new one."""

    remarked = Signal(object)
    answered = Signal()
    died = Signal()
    """Comes before the unanswered calls fail."""
    _arrived = Signal(object, object)

    def __init__(self, service: type[Service], parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._service = service
        self._waiting: deque[Reply[Any]] = deque()
        self._link: _Link | None = None
        self._arrived.connect(self._receive, Qt.ConnectionType.QueuedConnection)

    @property
    def pid(self) -> int | None:
        return None if self._link is None else self._link.process.pid

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)

    def start(self) -> None:
        if self._link is None:
            self._link = _Link(self._service, self._arrived.emit)

    def call(
        self,
        method: Callable[Concatenate[Service, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Reply[Result]:
        """Later edits do not reach the arguments, since no edit changes an array in place."""
        self.start()
        assert self._link is not None
        self._link.outbox.put(_packed((method, args, kwargs)))
        reply: Reply[Result] = Reply()
        self._waiting.append(reply)
        return reply

    def cancel(self, reply: Reply[Any] | None = None) -> None:
        """Have a call, by default the one at work, fail when it next reports on reading data."""
        if self._waiting:
            (reply or self._waiting[0]).is_cancelled = True
            self._pass_on_cancellation()

    def stop(self) -> None:
        """End the process. Its unanswered calls stay unanswered."""
        link, self._link = self._link, None
        self._waiting.clear()
        if link is not None:
            link.close()

    def _pass_on_cancellation(self) -> None:
        if self._link is not None and self._waiting and self._waiting[0].is_cancelled:
            self._link.cancelled.value = self._link.answered + 1

    def _receive(self, link: _Link, message: Success | Failure | Remark | None) -> None:
        if link is not self._link:
            return
        if isinstance(message, Remark):
            self.remarked.emit(message)
            if message.progress and self._waiting and (tell := self._waiting[0].on_progress):
                tell(message)
        elif message is not None:
            reply = self._waiting.popleft()
            link.answered += 1
            self._pass_on_cancellation()
            self.answered.emit()
            _answer(reply, message)
        else:
            unanswered = list(self._waiting)
            self.stop()
            self.died.emit()
            for reply in unanswered:
                _answer(reply, Failure("The worker process stopped unexpectedly. Try again."))


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """A child inherits this, so Ctrl-C cannot reach it before it has begun to ignore it."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # or starting it would unblock them
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _packed(call: object) -> tuple[bytes, list[memoryview]]:
    """Large arrays are sent from where they lie, since copying them would stall the window."""
    arrays: list[memoryview] = []

    def is_copied(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes <= _LARGEST_COPIED_BYTES:
            return True
        arrays.append(buffer.raw())
        return False

    with collection_paused():
        return pickle.dumps(call, pickle.HIGHEST_PROTOCOL, buffer_callback=is_copied), arrays


def _answer(reply: Reply[Any], message: Success | Failure) -> None:
    if isinstance(message, Success):
        if reply.on_success is not None:
            reply.on_success(message.value)
        return
    if message.trace:
        _log.error("In a worker:\n%s", message.trace)
        message = replace(message, message=f"{message.message} {log_hint()}")
    if reply.on_failure is not None:
        reply.on_failure(message)
