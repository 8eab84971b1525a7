"""The editor as a process of its own."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from gradloom.app.system import display

SCRIPT = """
import os, sys
from PySide6.QtCore import QTimer
from gradloom.app.window import launch
from gradloom.app.window.main_window import MainWindow

def drive(window):
    def report():
        if window.session.workspace.document.progress.step and not window.session.engine.is_busy:
            facts = "numba" in sys.modules, window.session.engine.pid, window.pages.notice.message
            print(*facts, sep="\\n", flush=True)
            os._exit(0)  # as in a crash: nothing tells the workers

    window.session.open("example:xor")
    window.session.training.step()
    window.session.passes.run(backward=True)
    timer = QTimer(window)
    timer.timeout.connect(report)
    timer.start(20)
    1 / 0

MainWindow.showEvent = lambda window, _: QTimer.singleShot(0, lambda: drive(window))
launch.run_editor(None)
"""


def test_the_window_trains_without_numba_hides_tracebacks_and_leaves_no_worker(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        env={**os.environ, "XDG_STATE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
        check=True,
    )
    has_numba, engine_pid, notice = result.stdout.splitlines()
    assert has_numba == "False"
    assert "ZeroDivisionError" in notice
    assert "Traceback" not in result.stderr
    with suppress(psutil.NoSuchProcess):
        psutil.Process(int(engine_pid)).wait(timeout=60)


@pytest.fixture
def linux(monkeypatch):
    monkeypatch.setattr(display, "_is_linux", lambda: True)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    return monkeypatch


def test_no_display_is_said_plainly(linux):
    assert not display.has_display()
    assert "no display" in display.display_problem()


@pytest.mark.parametrize(
    ("missing", "answers", "ending"),
    [("libxcb-cursor.so.0", True, "apt install libxcb-cursor0"), ("", False, "does not answer.")],
)
def test_what_would_abort_qt_is_named(linux, missing, answers, ending):
    linux.setenv("DISPLAY", ":5")
    linux.setattr(display, "_loads", lambda library: library != missing)
    linux.setattr(display, "_x_server_answers", lambda: answers)
    assert display.display_problem().endswith(ending)
