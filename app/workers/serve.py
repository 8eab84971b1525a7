"""What a worker tells the window beside its results: failures, and log records with progress."""

import logging
import os
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gradloom.app.system.text import unexpected
from gradloom.core.base import processes
from gradloom.core.base.errors import GradloomError
from gradloom.core.data.readers import progress as data_progress
from gradloom.core.data.table import AmbiguityError

_NICENESS = 5


@dataclass(frozen=True)
class Failure:
    """The answer to a call that raised, in words for the user."""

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
    """Ends a cancelled read. It is no Exception, or a reader could take it for a bad file."""


class _LogForwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_about_data = record.name == data_progress.__name__
        if is_about_data and processes.is_cancelled():
            raise _Cancelled
        progress = getattr(record, "progress", None)
        processes.send(Remark(record.levelno, record.getMessage(), progress, is_about_data))


def set_up_worker(service: type | None) -> Any:
    """Prepare a new worker process, and make its service."""
    if sys.platform == "win32":  # the window comes first
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)
    logger = logging.getLogger("gradloom")
    logger.setLevel(logging.INFO)
    logger.addHandler(_LogForwarder(logging.INFO))
    return None if service is None else service()


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, _Cancelled):
        return Failure("Reading the data was cancelled.")
    if isinstance(error, AmbiguityError):
        return Failure(str(error), option=error.option, choices=error.choices)
    if isinstance(error, GradloomError):
        return Failure(str(error), error.nodes)
    return Failure(unexpected(error), trace="".join(traceback.format_exception(error)))
