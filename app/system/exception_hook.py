"""An unexpected exception, in any thread, goes to the log and becomes a short message."""

import logging
import sys
import threading
import time
import traceback
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from PySide6.QtCore import QObject, Qt, Signal

from gradloom.app.system.state import log_hint, log_path
from gradloom.app.system.text import unexpected

_REPEAT_SECONDS = 2

_log = logging.getLogger("gradloom.app")


def log_to_file() -> None:
    _log.propagate = False
    _log.addHandler(logging.NullHandler())  # or Python would print to the terminal
    logging.raiseExceptions = False  # as it would if the disk filled up
    with suppress(OSError):
        log_path().parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(log_path(), maxBytes=1 << 20, backupCount=1, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        _log.addHandler(handler)


class ExceptionHook(QObject):
    """Installs itself as Python's hook for uncaught exceptions, and signals each one."""

    happened = Signal(str)
    """A message for the user, always on the main thread."""
    _caught = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._last = "", 0.0
        self._caught.connect(self.happened, Qt.ConnectionType.QueuedConnection)
        sys.excepthook = lambda _kind, error, _trace: self._report(error)
        threading.excepthook = lambda caught: self._report(caught.exc_value)
        sys.unraisablehook = lambda caught: _log.error("Ignored:", exc_info=caught.exc_value)

    def _report(self, error: BaseException | None) -> None:
        if error is None or isinstance(error, SystemExit):
            return
        trace, now = "".join(traceback.format_exception(error)), time.monotonic()
        # A fault in painting comes again with every frame, and would flush the log.
        if trace != self._last[0] or now - self._last[1] > _REPEAT_SECONDS:
            self._last = trace, now
            _log.error("In %s:\n%s", threading.current_thread().name, trace)
            with suppress(RuntimeError):  # the application may have gone
                self._caught.emit(f"{unexpected(error)} {log_hint()}".strip())
