"""The worker's end of the pipe: run each call on one service object, in order."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Mapping
from ctypes import c_int64
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from gradloom.app.system.interrupts import STOP_SIGNALS
from gradloom.app.system.text import unexpected
from gradloom.core.base.errors import GradloomError
from gradloom.core.data.readers import progress as data_progress
from gradloom.core.data.table import AmbiguityError


@dataclass(frozen=True)
class Success:
    value: object


@dataclass(frozen=True)
class Failure:
    message: str
    nodes: tuple[str, ...] = ()
    trace: str = ""
    """For the log, if the failure is a bug."""
    option: str = ""
    choices: Mapping[str, object] = field(default_factory=dict)
    """For an ambiguous file: values for that field of its `ReadOptions`, by what each means."""


@dataclass(frozen=True)
class Remark:
    """A log record, sent while a call is still at work."""

    level: int
    message: str
    progress: tuple[int, int] | None
    is_about_data: bool = False
    """Whether it is the progress of a read or a download, which can be cancelled."""


class _Cancelled(BaseException):
    """No Exception, or a reader could take it for a bad file and go on to the next."""


class _Forwarder(logging.Handler):
    def __init__(self, replies: Connection, cancelled: c_int64) -> None:
        super().__init__(logging.INFO)
        self.call_number = 0
        self._replies = replies
        self._cancelled = cancelled

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        is_about_data = record.name == data_progress.__name__
        if is_about_data and self._cancelled.value == self.call_number:
            raise _Cancelled
        self.send(Remark(record.levelno, record.getMessage(), progress, is_about_data))

    def send(self, message: Success | Failure | Remark) -> None:
        self.acquire()
        try:
            self._replies.send(message)
        except OSError:
            os._exit(0)  # the window has gone
        finally:
            self.release()


def serve(
    make_service: Callable[[], object], calls: Connection, replies: Connection, cancelled: c_int64
) -> None:
    """The window puts the number of a call, from 1, in `cancelled` to stop its reading."""
    # These reach the whole process group, and the window still needs its workers to keep the work.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(5)  # the window comes first
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    forwarder = _Forwarder(replies, cancelled)
    logger = logging.getLogger("gradloom")
    logger.setLevel(logging.INFO)
    logger.addHandler(forwarder)
    service = make_service()
    while True:
        try:
            method, args, kwargs = _next_call(calls)
        except (EOFError, OSError):
            return
        forwarder.call_number += 1
        try:
            forwarder.send(Success(method(service, *args, **kwargs)))
        except _Cancelled:
            forwarder.send(Failure("Reading the data was cancelled."))
        except AmbiguityError as error:
            forwarder.send(Failure(str(error), option=error.option, choices=error.choices))
        except GradloomError as error:
            forwarder.send(Failure(str(error), error.nodes))
        except BaseException as error:  # a bug, or a library's panic, which is no Exception
            forwarder.send(Failure(unexpected(error), trace=traceback.format_exc()))


def _next_call(calls: Connection) -> Any:
    pickled, array_count = calls.recv()
    return pickle.loads(
        pickled, buffers=[bytearray(calls.recv_bytes()) for _ in range(array_count)]
    )


def _exit_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(0)
