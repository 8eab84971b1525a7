"""Child processes that talk through their standard streams, and end when their parent does.

`multiprocessing` will not do: the window's workers are daemonic, and so may have no such children.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

from gradloom.core.base.errors import RunError

Inbox = SimpleQueue[tuple["Child", Any]]
"""Messages with their senders. None says that the sender has ended."""


class Child:
    """Runs the `serve` function of a module. Sending never blocks."""

    def __init__(self, module: str, inbox: Inbox, environment: Mapping[str, str]) -> None:
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {module} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("GRADLOOM_DEBUG") else subprocess.DEVNULL,
                env={**os.environ, **environment},
                # Ctrl-C is for the parent alone, or it would count as a crashed trial.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise RunError(f"A worker process could not start: {error.strerror}.") from None
        self._outbox: SimpleQueue[object] = SimpleQueue()
        threading.Thread(target=self._write, args=(self._process.stdin,), daemon=True).start()
        threading.Thread(target=self._read, args=(self._process.stdout, inbox), daemon=True).start()

    def send(self, message: object) -> None:
        self._outbox.put(message)

    def end(self) -> str:
        """Says how it ended."""
        self._outbox.put(None)
        self._process.kill()
        status = self._process.wait()
        return f"signal {-status}" if status < 0 else f"status {status}"

    def _write(self, stream: IO[bytes]) -> None:
        with suppress(OSError), stream:
            while (message := self._outbox.get()) is not None:
                _send(stream, message)

    def _read(self, stream: IO[bytes], inbox: Inbox) -> None:
        try:
            _receive(stream, lambda message: inbox.put((self, message)))
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)  # for its own exit status
        finally:
            inbox.put((self, None))


class Parent:
    """The child's end."""

    def __init__(self) -> None:
        self.inbox: SimpleQueue[Any] = SimpleQueue()
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # whatever a library prints stays out of the replies
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        _send(self._replies, message)

    def _listen(self) -> None:
        try:
            _receive(os.fdopen(os.dup(0), "rb"), self.inbox.put)
        finally:
            os._exit(0)


def drained(queue: SimpleQueue[Any], seconds: float = 0) -> list[Any]:
    """All that it holds, after waiting this long for the first."""
    try:
        first = queue.get(timeout=seconds)
    except Empty:
        return []
    return [first, *(queue.get() for _ in range(queue.qsize()))]


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def _receive(stream: IO[bytes], deliver: Callable[[Any], None]) -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError), stream:
        while True:
            deliver(pickle.load(stream))
