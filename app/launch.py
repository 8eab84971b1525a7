"""Starts the window and the workers, and keeps the work when the process is told to end."""

import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import TypeAlias

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication

from gradloom.app.desktop import set_up
from gradloom.app.mishaps import Mishaps, log_to_file
from gradloom.app.window import MainWindow
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.engine import Engine
from gradloom.app.workers.serve import ENDING_SIGNALS

Workers: TypeAlias = tuple[Worker[Engine], Worker[DataReader], Worker[Analyst]]

_SIGNALLED_STATUS = 128
_PAINTED_MILLISECONDS = 150


def run_editor(file: str | None) -> int:
    """Run the editor until its window closes. `file` is a graph, data or 'example:NAME'."""
    application = QApplication(["gradloom"])
    log_to_file()
    set_up(application)
    with _idle_workers() as workers:
        window = MainWindow(*workers)
        gc.freeze()  # or each full collection would stall the window to rescan every module
        Mishaps(window).happened.connect(partial(window.workspace.notify, "error"))
        _answer_signals(application, window)
        window.window_layout.show_window()
        # These can wait until the window has been painted.
        QTimer.singleShot(_PAINTED_MILLISECONDS, window, partial(_start, workers))
        QTimer.singleShot(_PAINTED_MILLISECONDS, window, lambda: import_module("pyqtgraph"))
        if file is not None:
            QTimer.singleShot(0, window, partial(window.importing.take, file))
        QTimer.singleShot(0, window, lambda: window.recovery.offer())
        return application.exec()


@contextmanager
def running_workers() -> Iterator[Workers]:
    with _idle_workers() as workers:
        _start(workers)
        yield workers


@contextmanager
def _idle_workers() -> Iterator[Workers]:
    workers = Worker(Engine), Worker(DataReader), Worker(Analyst)
    try:
        yield workers
    finally:
        for worker in workers:
            worker.stop()


def _start(workers: Workers) -> None:
    engine, reader, analyst = workers
    engine.call(Engine.warm_up)
    reader.start()
    analyst.start()


def _answer_signals(application: QApplication, window: MainWindow) -> None:
    """Ctrl-C is like closing the window, so it asks. At a logout no one may be there to answer."""

    def end(number: int) -> None:
        try:
            window.recovery.autosave_now()
        finally:
            application.exit(_SIGNALLED_STATUS + number)

    signal.signal(signal.SIGINT, lambda *_: QTimer.singleShot(0, window, window.close))
    for ending in ENDING_SIGNALS:
        if signal.getsignal(ending) is not signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda n, _: QTimer.singleShot(0, window, partial(end, n)))
    application.commitDataRequest.connect(
        lambda _: window.recovery.autosave_now(), Qt.ConnectionType.DirectConnection
    )
    # Python handles a signal only when it next runs, which an idle Qt never lets it do.
    pulse = QTimer(window)
    pulse.timeout.connect(lambda: None)
    pulse.start(250)
