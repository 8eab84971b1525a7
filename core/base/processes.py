"""Worker processes that run plain functions in order, and end when their parent does.

Calls and results are pickled through the child's standard streams. `multiprocessing` will not do:
its daemonic workers may have no children, its other workers outlive a parent that is killed, and
both import the parent's main module again.

A frame with an empty message cancels the call of its number, or hurries it if that is negated.
"""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import IO, Any, Concatenate, Generic, ParamSpec, TypeVar

from gradloom.core.base.errors import RunError
from gradloom.core.base.messages import Frame, Message, read_frames, write_frame

Service = TypeVar("Service")
Arguments = ParamSpec("Arguments")

_MAIN = f"from {__name__} import serve; serve({{}})"
_SECONDS_TO_END = 1
# Whatever comes before it was printed while the child's Python started.
_GREETING = b"gradloom worker\n"


@dataclass(frozen=True)
class Returned:
    """The value of the oldest unanswered call."""

    value: Any


class WorkerProcess(Generic[Service]):
    """A child process that answers calls in order. Only `close` ever blocks.

    The child first calls `make_service`, for an object whose state lasts from call to call.
    `deliver` is called on another thread, with this object and each message: a `Returned`, what
    `on_error` makes of a call's exception, what a call gave to `send`, and at the end None.
    Without `on_error`, an exception ends the child. `name` shows in the list of processes.

    Mapped arrays travel as handles. So do those of a very large reply, which arrive read-only.
    """

    def __init__(
        self,
        name: str,
        make_service: Callable[[], Service],
        deliver: Callable[["WorkerProcess[Service]", Any], object],
        on_error: Callable[[BaseException], object] | None = None,
        environment: Mapping[str, str] | None = None,
        is_quiet: bool = False,
    ) -> None:
        path = os.pathsep.join(filter(None, sys.path))
        is_quiet = (is_quiet and not os.environ.get("GRADLOOM_DEBUG")) or sys.__stderr__ is None
        try:
            ours, theirs = socket.socketpair() if os.name == "posix" else (None, None)
            self._courier: socket.socket | None = ours
            passed = [theirs.fileno()] if theirs else []
            with theirs or nullcontext():
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _MAIN.format(*passed, None), name],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL if is_quiet else None,
                    pass_fds=passed,
                    env={**os.environ, "PYTHONPATH": path, **(environment or {})},
                    # Ctrl-C is for the parent alone, which needs its workers to keep the work.
                    process_group=0 if os.name == "posix" else None,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
        except OSError as error:
            raise RunError(f"A worker process could not start: {error.strerror}.") from None
        atexit.register(self._process.kill)
        self.pid = self._process.pid
        self._calls = 0
        self._outbox: SimpleQueue[Frame | None] = SimpleQueue()
        self._outbox.put((0, Message.of((make_service, on_error))))
        # A thread for each direction, so that a full pipe blocks no one.
        threading.Thread(target=self._write, args=(self._process.stdin,), daemon=True).start()
        self._reader = threading.Thread(
            target=self._read, args=(self._process.stdout, deliver), daemon=True
        )
        self._reader.start()

    def run(
        self,
        function: Callable[Arguments, object],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> int:
        """Queue a call of a module-level function, and return the call's number.

        The arguments are sent as they are now, as long as no array is changed in place.
        """
        message = Message.of((function, args, kwargs))
        self._calls += 1
        self._outbox.put((self._calls, message))
        return self._calls

    def call(
        self,
        method: Callable[Concatenate[Service, Arguments], object],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> int:
        """As `run`, with the child's service as the first argument."""
        return self.run(_call_on_service, method, args, kwargs)

    def cancel(self, number: int) -> None:
        """Make `is_cancelled` true during this call. It is still answered."""
        self._outbox.put((number, Message()))

    def hurry(self) -> None:
        """Make `is_hurried` true during the calls that stand before the latest."""
        self._outbox.put((-self._calls, Message()))

    def close(self) -> str:
        """Kill the child, and say how it ended."""
        self._outbox.put(None)
        atexit.unregister(self._process.kill)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # it may be stuck on a drive that has gone
            self._process.wait(_SECONDS_TO_END)
        self._reader.join(_SECONDS_TO_END)
        status = self._process.returncode or 0
        return f"signal {-status}" if status < 0 else f"status {status}"

    def _write(self, stream: IO[bytes]) -> None:
        with suppress(OSError), stream:
            while (frame := self._outbox.get()) is not None:
                write_frame(stream, self._courier, frame)
                del frame  # or its arrays would stay in memory until the next call

    def _read(self, stream: IO[bytes], deliver: Callable[[Any, Any], object]) -> None:
        try:
            with stream, self._courier or nullcontext():
                next((line for line in stream if line.endswith(_GREETING)), None)
                for _, message in read_frames(stream, self._courier):
                    deliver(self, message.take())
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_END)  # for its own exit status
        finally:  # also after a reply too large to take, or its call would wait for ever
            deliver(self, None)


class _Child:
    """The child's end of the pipes."""

    def __init__(self, courier: int | None) -> None:
        self._courier = None if courier is None else socket.socket(fileno=courier)
        if courier is not None:
            os.set_inheritable(courier, False)
        calls, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # No library may read the calls, or print among the replies.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._replies.write(_GREETING)
        self._lock = threading.Lock()
        self._inbox: SimpleQueue[Frame] = SimpleQueue()
        self._number = 0
        self._cancelled: set[int] = set()
        self._urgent = 0
        self.service: object = None
        threading.Thread(target=self._listen, args=(calls,), daemon=True).start()

    @property
    def is_cancelled(self) -> bool:
        return self._number in self._cancelled

    @property
    def is_hurried(self) -> bool:
        return self._number < self._urgent

    def send(self, message: object) -> None:
        pickled = Message.of(message, may_map=True)
        with self._lock:
            try:
                write_frame(self._replies, self._courier, (self._number, pickled))
            except OSError:
                os._exit(0)  # the parent has gone

    def serve(self) -> None:
        make_service, on_error = self._next()
        self.service = make_service()
        while True:
            try:
                self._answer(*self._next())
            except BaseException as error:  # a library's panic is no Exception
                if on_error is None:
                    raise
                self.send(on_error(error))

    def _answer(self, function: Callable[..., object], args: Any, kwargs: Any) -> None:
        self.send(Returned(function(*args, **kwargs)))

    def _next(self) -> Any:
        self._number, message = self._inbox.get()
        return message.take()

    def _listen(self, calls: IO[bytes]) -> None:
        """The pipe ends with the parent, however that dies and whatever this process is doing."""
        try:
            for number, message in read_frames(calls, self._courier):
                if message.parts:
                    self._inbox.put((number, message))
                elif number < 0:
                    self._urgent = -number
                else:
                    self._cancelled.add(number)
        finally:
            os._exit(0)


_child: _Child


def serve(courier: int | None) -> None:
    """The main function of a worker process."""
    global _child
    # A logout signals every process at once, and a terminal may stop a background one that prints.
    for name in {"SIGINT", "SIGTERM", "SIGHUP", "SIGTTOU"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    _child = _Child(courier)
    _child.serve()


def send(message: object) -> None:
    """In a worker process, hand the parent a message ahead of the call's result."""
    _child.send(message)


def is_cancelled() -> bool:
    """In a worker process, whether the parent has cancelled the present call."""
    return _child.is_cancelled


def is_hurried() -> bool:
    """Whether this is a worker process in which an urgent call waits behind the present one."""
    return "_child" in globals() and _child.is_hurried


def _call_on_service(method: Callable[..., object], args: Any, kwargs: Any) -> object:
    return method(_child.service, *args, **kwargs)
