"""Real signals, sent at the worst moments."""

import json
import os
import signal
import subprocess
import sys
import time

import llvmlite.binding
import pytest

from gradloom.app.files.autosaves import abandoned
from gradloom.core.formats.document_file import load_document
from gradloom.core.training.trainer import Trainer

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

CLI = sys.executable, "-m", "gradloom.app.cli"
ENDLESS = "train", "example:xor", "--epochs", "100000000", "--device", "cpu", "--out", "kept.json"


@pytest.fixture(autouse=True)
def ctrl_c_is_not_ignored():
    """It is in a shell's background job."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def start(tmp_path):
    started = []

    def start_process(*command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes))
        return started[-1]

    yield start_process
    for process in started:
        with process:
            process.kill()


def ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)


def signal_after(monkeypatch, owner, name, number=signal.SIGINT):
    real = getattr(owner, name)

    def then_signal(*arguments):
        result = real(*arguments)
        signal.raise_signal(number)
        return result

    monkeypatch.setattr(owner, name, then_signal)


@pytest.fixture
def run_as_command(gradloom, monkeypatch):
    """Runs a function inside a command, which then stays busy until it is stopped."""

    def run(function):
        def busy(*_):
            function()
            for _ in range(6000):
                time.sleep(0.005)
            pytest.fail("The interrupt was lost.")

        monkeypatch.setattr("gradloom.app.cli.commands.devices.describe_devices", busy)
        result = gradloom("devices", "--json")
        assert (result.status, result.err) == (130, "error: Interrupted.\n")
        assert json.loads(result.out) == {"error": "Interrupted."}

    return run


def test_an_import_is_not_left_half_done(run_as_command, tmp_path, monkeypatch):
    (tmp_path / "slow_to_load.py").write_text("import signal\nsignal.raise_signal(2)\nwhole = 1")
    monkeypatch.syspath_prepend(tmp_path)
    run_as_command(lambda: __import__("slow_to_load"))
    assert sys.modules.pop("slow_to_load").whole


def test_a_callback_from_llvm_runs_to_its_end(run_as_command):
    llvmlite.binding.initialize_native_target()
    llvmlite.binding.initialize_native_asmprinter()
    machine = llvmlite.binding.Target.from_default_triple().create_target_machine()
    module = llvmlite.binding.parse_assembly("define void @f() { ret void }")
    engine, ended = llvmlite.binding.create_mcjit_compiler(module, machine), []
    engine.set_object_cache(lambda *_: ended.append(ctrl_c()))
    run_as_command(engine.finalize_object)
    assert ended


def test_an_interrupt_that_a_destructor_swallows_comes_again(run_as_command):
    run_as_command(type("Fleeting", (), {"__del__": ctrl_c}))


def test_an_interrupt_that_a_library_disguises_is_no_bug(run_as_command):
    def disguise():
        try:
            ctrl_c()
        except KeyboardInterrupt:
            raise RuntimeError("panic") from None

    run_as_command(disguise)


def test_a_second_ctrl_c_does_not_cut_the_tidying_short(run_as_command):
    tidied = []

    def work():
        try:
            ctrl_c()
        finally:
            tidied.append(ctrl_c())

    run_as_command(work)
    assert tidied


@pytest.mark.parametrize("name", ["out.json", "out.onnx", "out.py"])
def test_an_interrupted_write_leaves_the_old_file_alone(gradloom, monkeypatch, tmp_path, name):
    (tmp_path / name).write_text("old")
    signal_after(monkeypatch, os, "fsync")
    assert gradloom("convert", "example:xor", name, "--force").status == 130
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_training_is_kept_however_often_it_is_told_to_stop(gradloom, monkeypatch, name, status):
    number = signal.Signals[name]
    before = signal.signal(number, signal.default_int_handler)  # even under nohup
    for moment in (Trainer, "advance"), (Trainer, "learned"), (os, "fsync"):
        signal_after(monkeypatch, *moment, number)
    result = gradloom(*ENDLESS, "--json")
    signal.signal(number, before)
    assert result.status == status
    assert json.loads(result.out)["steps"] == load_document("kept.json").progress.step > 0


def test_a_finished_run_is_saved_despite_ctrl_c_during_the_save(gradloom, monkeypatch):
    signal_after(monkeypatch, os, "fsync")
    assert gradloom("train", "example:xor", "--epochs", "3", "--out", "kept.json").status == 130
    assert load_document("kept.json").progress.epoch == 3


def test_ctrl_c_held_down_until_the_process_has_gone(start, tmp_path):
    process = start(*CLI, *ENDLESS)
    next(line for line in process.stderr if line.startswith("Epoch"))
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        time.sleep(0.002)
    assert (process.returncode, process.stderr.read().strip()) == (
        130,
        "Saved 'kept.json'.\nInterrupted.",
    )
    assert load_document(tmp_path / "kept.json").progress.step


def test_ctrl_c_while_the_libraries_load(start):
    code = (
        "import signal, sys; from gradloom.app.cli import main;"
        "sys.addaudithook(lambda event, about: event == 'import' and about[0] == 'numpy'"
        " and signal.raise_signal(2)); main(['devices'])"
    )
    process = start(sys.executable, "-c", code)
    assert (process.communicate(), process.returncode) == (("", ""), 130)


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_closed_pipe_ends_a_command_quietly(start, options):
    process = start(*CLI, "summary", "example:xor", *options)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_training_is_kept_when_no_one_reads_its_messages_any_more(start, tmp_path):
    code = (
        "import os, sys; from gradloom.app.cli import main;"
        "from gradloom.core.training.trainer import Trainer; advance = Trainer.advance;"
        "reading, writing = os.pipe(); os.close(reading);"
        "Trainer.advance = lambda trainer: (advance(trainer), os.dup2(writing, 2))[0]; main()"
    )
    assert start(sys.executable, "-c", code, *ENDLESS).wait() == 141
    assert load_document(tmp_path / "kept.json").progress.step


EDITOR = """
import time
from pathlib import Path
from PySide6.QtCore import QTimer
from gradloom.app.cli import main
from gradloom.app.window.main_window import MainWindow

def edit(window):
    window.session.open("example:xor")
    graph = window.session.workspace.document.graph
    window.session.workspace.edit("Edit", lambda: graph.rename(graph.find("hidden").id, "edited"))
    window.session.engine.start()
    # Python has set its handler, and the worker has many imports before it.
    while "numpy" not in Path(f"/proc/{window.session.engine.pid}/maps").read_text():
        time.sleep(0.001)
    print(flush=True)

MainWindow.showEvent = lambda window, _: QTimer.singleShot(0, lambda: edit(window))
main([])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_ctrl_c_ends_the_editor_and_autosaves_its_work(start):
    process = start(sys.executable, "-c", EDITOR)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=120)[1]  # once no worker holds the pipe
    assert process.returncode == 130
    (autosaves,) = abandoned()
    assert "edited" in load_document(autosaves.newest_first()[0]).graph.nodes.by_name
