"""Starts the window and the workers, and keeps the work when the process is told to end."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import TypeAlias

from PySide6.QtCore import Qt, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from gradloom.app.files.recovery import Recovery
from gradloom.app.session.session import Session
from gradloom.app.system.exception_hook import ExceptionHook, log_to_file
from gradloom.app.system.interrupts import STOP_SIGNALS, received_signal, signalled_status
from gradloom.app.window.desktop import set_up
from gradloom.app.window.main_window import MainWindow
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.engine import EngineWorker
from gradloom.core.nodes import NODE_TYPES

Workers: TypeAlias = tuple[Worker[EngineWorker], Worker[DataReader], Worker[Analyst]]

_QT_ADVICE = "Check QT_QPA_PLATFORM and QT_PLUGIN_PATH, or set QT_DEBUG_PLUGINS=1 to see why."
_CANNOT_OPEN_STATUS = 2
_PULSE_MILLISECONDS = 250
_PAINTED_MILLISECONDS = 150


def run_editor(file: str | None) -> int:
    """Run the editor until its window closes. `file` is a graph, data or 'example:NAME'."""
    application = _open_application()
    log_to_file()
    set_up(application)
    with _idle_workers() as workers:
        session = Session(*workers)
        window = MainWindow(session)
        (recovery,) = window.findChildren(Recovery)
        gc.freeze()  # or each full collection would stall the window to rescan every module
        ExceptionHook(window).happened.connect(partial(session.workspace.notify, "error"))
        _answer_signals(application, window, recovery)
        window.window_layout.show_window()
        # These can wait until the window has been painted.
        QTimer.singleShot(_PAINTED_MILLISECONDS, window, partial(_start, workers))
        QTimer.singleShot(_PAINTED_MILLISECONDS, window, lambda: import_module("pyqtgraph"))
        if file is not None:
            QTimer.singleShot(0, window, partial(session.open, file))
        if problems := "\n".join(text for _, text in NODE_TYPES.plugins.problems):
            QTimer.singleShot(0, window, partial(session.workspace.notify, "warning", problems))
        QTimer.singleShot(0, window, lambda: recovery.offer())
        status = application.exec()
        # After a stop signal the window is still open, and the stack signals as it is destroyed.
        session.workspace.undo_stack.blockSignals(True)
        return status


def _open_application() -> QApplication:
    """Make the QApplication, or exit with a message.

    Qt would abort, and dump core, for a fault that `display_problem` did not foresee.
    """

    def report(kind: QtMsgType, _context: object, text: str) -> None:
        if kind != QtMsgType.QtFatalMsg:
            print(text, file=sys.stderr)
            return
        print(f"error: The window cannot open. {_QT_ADVICE}", file=sys.stderr, flush=True)
        os._exit(_CANNOT_OPEN_STATUS)

    qInstallMessageHandler(report)
    application = QApplication(["gradloom"])
    qInstallMessageHandler(None)
    return application


@contextmanager
def running_workers() -> Iterator[Workers]:
    with _idle_workers() as workers:
        _start(workers)
        yield workers


@contextmanager
def _idle_workers() -> Iterator[Workers]:
    workers = Worker(EngineWorker), Worker(DataReader), Worker(Analyst)
    try:
        yield workers
    finally:
        for worker in workers:
            worker.stop()


def _start(workers: Workers) -> None:
    engine, reader, analyst = workers
    engine.call(EngineWorker.warm_up)
    reader.start()
    analyst.start()


def _answer_signals(application: QApplication, window: MainWindow, recovery: Recovery) -> None:
    """Autosave and exit on a stop signal, without asking: no one may be looking at the window."""

    def end(number: int) -> None:
        try:
            recovery.autosave_now()
        finally:
            if number == signal.SIGINT and recovery.is_failing:
                window.close()  # which asks
            else:
                leave(number)

    def leave(number: int) -> None:
        if window.session.guard.is_saving:
            QTimer.singleShot(_PULSE_MILLISECONDS, window, partial(leave, number))
        else:
            application.exit(signalled_status(number))

    def answer(number: int, *_: object) -> None:
        QTimer.singleShot(0, window, partial(end, number))

    for number in STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, answer)
    if (early := received_signal()) is not None:
        answer(early)
    application.commitDataRequest.connect(
        lambda _: recovery.autosave_now(), Qt.ConnectionType.DirectConnection
    )
    # Python handles a signal only when it next runs, which an idle Qt never lets it do.
    pulse = QTimer(window)
    pulse.timeout.connect(lambda: None)
    pulse.start(_PULSE_MILLISECONDS)
