"""Starts the workers and the window, and keeps tracebacks from the user."""

import gc
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from types import TracebackType
from typing import TYPE_CHECKING

from platformdirs import user_log_path
from PySide6.QtCore import QSize, QTimer
from PySide6.QtWidgets import QApplication

from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.engine import Engine
from gradloom.app.workers.serve import unexpected

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow

_PREFERRED_SIZE = QSize(1500, 920)

_log = logging.getLogger("gradloom.app")


def run_editor(file: str | None) -> int:
    """Run the editor until its window closes. `file` is a graph, data or 'example:NAME'."""
    application = QApplication(["gradloom"])
    application.setApplicationName("Gradloom")
    _log_to_file()
    with running_workers() as workers:
        # Imported only now, so that the workers start up meanwhile.
        from gradloom.app.theme import apply_theme
        from gradloom.app.window import MainWindow

        apply_theme(application)
        window = MainWindow(*workers)
        gc.freeze()  # or each full collection would stall the window to rescan every module
        _report_exceptions(window)
        _close_on_interrupt(window)
        room = window.screen().availableSize()
        window.resize(_PREFERRED_SIZE.boundedTo(room))
        if window.size() == _PREFERRED_SIZE:
            window.show()
        else:
            window.showMaximized()
        if file is not None:
            QTimer.singleShot(0, window, lambda: window.importing.take(file))
        return application.exec()


@contextmanager
def running_workers() -> Iterator[tuple[Worker[Engine], Worker[DataReader], Worker[Analyst]]]:
    engine, reader, analyst = Worker(Engine), Worker(DataReader), Worker(Analyst)
    try:
        engine.call(Engine.warm_up)
        reader.start()
        analyst.start()
        yield engine, reader, analyst
    finally:
        engine.stop()
        reader.stop()
        analyst.stop()


def _log_to_file() -> None:
    _log.propagate = False
    _log.addHandler(logging.NullHandler())  # or Python would print to the terminal
    with suppress(OSError):
        folder = user_log_path("gradloom", appauthor=False, ensure_exists=True)
        handler = RotatingFileHandler(
            folder / "editor.log", maxBytes=1 << 20, backupCount=1, encoding="utf-8"
        )
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        _log.addHandler(handler)


def _report_exceptions(window: "MainWindow") -> None:
    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        _log.error("In the window:", exc_info=(kind, error, trace))
        with suppress(RuntimeError):  # the window may have gone
            window.workspace.notify("error", unexpected(error))

    sys.excepthook = report


def _close_on_interrupt(window: "MainWindow") -> None:
    """Ctrl-C in the terminal is like closing the window, so it asks about unsaved work."""
    signal.signal(signal.SIGINT, lambda *_: QTimer.singleShot(0, window, window.close))
    # Python handles a signal only when it next runs, which an idle Qt never lets it do.
    pulse = QTimer(window)
    pulse.timeout.connect(lambda: None)
    pulse.start(250)
