"""The real editor in a process of its own, killed at the worst moments."""

import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

from gradloom.app.files.autosaves import abandoned
from gradloom.app.system.state import log_path
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.formats.examples import open_document

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

EDITOR = """
import os, signal, sys, threading
from dataclasses import replace
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMessageBox
from gradloom.app.window import launch
from gradloom.app.files.autosaves import recovery_folder
from gradloom.app.window.main_window import MainWindow
from gradloom.core.formats.document_file import load_document

def autosaved_step():
    files = list(recovery_folder().glob("*/[0-9]*.json"))
    return max((load_document(file).progress.step for file in files), default=-1)

def edit(window):
    document = window.session.workspace.document
    def change():
        document.graph.rename(document.graph.find("hidden").id, "edited")
        document.training = replace(document.training, epochs=10**8)
    window.session.workspace.edit("Edit", change)

def train(window):
    edit(window)
    window.session.training.train()
    while (step := autosaved_step()) <= 0:
        yield
    print(step, flush=True)

def train_briefly(window):
    edit(window)
    window.session.training.train()
    while not window.session.training.is_ahead:
        yield
    print(window.session.training.progress.step, flush=True)

def save(window):
    threading.Thread(target=lambda: 1 / 0).start()
    while "ZeroDivisionError" not in window.pages.notice.message:
        yield
    print(window.pages.notice.message, flush=True)
    edit(window)
    while autosaved_step() < 0:
        yield
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    window.session.guard.save()

def recover(window):
    (box,) = window.findChildren(QMessageBox)
    box.defaultButton().click()
    window.session.guard.save(window.close)
    yield

def drive(window):
    steps = globals()[sys.argv[1]](window)
    timer = QTimer(window, interval=50)
    timer.timeout.connect(lambda: window.session.has_document and next(steps, None))
    timer.start()

MainWindow.showEvent = lambda window, _: QTimer.singleShot(0, lambda: drive(window))
launch.run_editor(sys.argv[2])
"""


@pytest.fixture
def start():
    started = []

    def start_editor(task, file):
        command = [sys.executable, "-c", EDITOR, task, str(file)]
        started.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
        )
        return started[-1]

    yield start_editor
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(("task", "ending"), [("train", "SIGKILL"), ("train_briefly", "SIGTERM")])
def test_ended_during_training_the_edits_and_weights_come_back(start, launch, task, ending):
    process = start(task, "example:xor")
    step = int(process.stdout.readline())
    assert not abandoned()
    workers = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal.Signals[ending])
    process.wait(timeout=120)

    editor = launch()
    assert editor.recovery.offer()
    editor.answer("Recover")
    document = editor.document
    assert document.curves.step == document.progress.step >= step
    assert any(key.node_id == editor.node("edited").id for key in document.values)
    assert all(np.isfinite(value).all() for value in document.values.values())
    editor.run("step")
    assert editor.training.curves.batch_loss.last < document.curves.batch_loss.values[0]
    editor.wait(lambda: not any(map(_is_alive, workers)))


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_killed_during_a_save_the_file_is_whole_and_the_work_comes_back(start, tmp_path):
    path = tmp_path / "net.json"
    save_document(open_document("example:xor"), path)
    before = path.read_bytes()
    process = start("save", path)
    assert process.wait(timeout=120) == -signal.SIGKILL
    assert str(log_path()) in process.stdout.readline()
    assert "ZeroDivisionError" in log_path().read_text()
    assert path.read_bytes() == before
    assert len(list(tmp_path.glob(".*.tmp"))) == 1

    assert start("recover", path).wait(timeout=120) == 0
    assert "edited" in load_document(path).graph.nodes.by_name
    assert list(tmp_path.iterdir()) == [path]
    assert not abandoned()
