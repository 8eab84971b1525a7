"""Marking settings, and running a sweep from the window with real workers."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu

from gradloom.app.session.sweeps.suggestions import suggested_distribution
from gradloom.app.training.runs.run_rows import RunColumn
from gradloom.app.workers.client import Reply
from gradloom.app.workers.sweeper import Sweeper
from gradloom.core.base import extras
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import TRAINING_HYPERPARAMETERS, parse_distribution
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Hyperparameter,
    RangeDistribution,
    distribution_text,
)
from gradloom.core.formats.document_file import encode_document, load_document, save_document
from gradloom.core.nodes import NODE_TYPES
from tests.app.driver import LEFT

RATE = Hyperparameter(None, "learning_rate")


def enter(editor, object_name, text):
    field = editor.find(object_name)
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


def open_sweep(editor, trials, epochs):
    editor.click("sweep")
    enter(editor, "sweep_trials", str(trials))
    enter(editor, "sweep_epochs", str(epochs))


def trials(editor, *states):
    runs = editor.document.runs.by_age()
    return [run for run in runs if run.trial and (not states or run.trial.state in states)]


def processes(editor):
    driver = psutil.Process(editor.session.sweeps.worker.pid)
    return [driver, *driver.children(recursive=True)]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_node_setting_is_marked_in_the_inspector(digits):
    digits.select("hidden")
    hyperparameter, stack = (
        Hyperparameter(digits.node("hidden").id, "units"),
        digits.workspace.undo_stack,
    )
    digits.click("vary_units")
    assert dict(digits.document.search_space) == {
        hyperparameter: CategoricalDistribution((64, 128, 256))
    }
    enter(digits, "variation_hidden.units", "64:8")
    assert "from low to high" in digits.find("reason_hidden.units").text()
    assert digits.find("variation_hidden.units").text() == "64:8"
    assert stack.count() == 1
    enter(digits, "variation_hidden.units", "8:64:log")
    assert dict(digits.document.search_space) == {hyperparameter: RangeDistribution(8, 64, True)}
    stack.undo()
    assert digits.find("variation_hidden.units").text() == "64,128,256"
    QTest.keyClicks(digits.find("variation_hidden.units"), "1")
    digits.click("vary_units")
    assert not digits.document.search_space
    assert not digits.find("vary_units").isChecked()


def test_training_settings_are_marked_from_the_bar_and_the_window(digits):
    digits.click("sweep")
    assert digits.find("variation_learning_rate").text().endswith(":log")
    assert not digits.workspace.is_modified
    menu = digits.window.findChild(QMenu, "sweep_settings")
    menu.aboutToShow.emit()
    hidden = next(action for action in menu.actions() if action.text() == "hidden")
    next(action for action in hidden.menu().actions() if action.text() == "bias").trigger()
    bias = Hyperparameter(digits.node("hidden").id, "bias")
    assert set(digits.document.search_space) == {RATE, bias}
    digits.click("vary_batch_size")
    digits.click("more_settings")
    digits.click("vary_weight_decay")
    digits.click("remove_learning_rate")
    assert [hyperparameter.setting for hyperparameter in digits.document.search_space] == [
        "bias",
        "batch_size",
        "weight_decay",
    ]
    assert digits.find("vary_batch_size").isChecked()
    assert not digits.find("vary_learning_rate").isChecked()
    digits.workspace.edit("Delete", lambda: digits.document.remove_nodes([bias.node_id]))
    enter(digits, "variation_batch_size", "many")
    digits.click("sweep_start")
    assert "whole number" in digits.find("reason_batch_size").text()
    assert digits.session.sweeps.worker.pid is None


def test_every_setting_has_a_suggestion_that_reads_back():
    document = Document()
    hyperparameters = [Hyperparameter(None, name) for name in TRAINING_HYPERPARAMETERS]
    for name, kind in NODE_TYPES.items():
        if kind.settings and name != "Argument":
            node = document.graph.add_node(name)
            hyperparameters += [Hyperparameter(node.id, setting) for setting in kind.settings]
    for hyperparameter in hyperparameters:
        text = distribution_text(suggested_distribution(document, hyperparameter))
        assert distribution_text(parse_distribution(document, hyperparameter, text)) == text


def test_a_sweep_runs_continues_is_adopted_and_reopens(digits, tmp_path):
    sweeps, document = digits.session.sweeps, digits.document
    digits.select("hidden")
    digits.click("vary_units")
    enter(digits, "variation_hidden.units", "0,2,32")
    open_sweep(digits, trials=2, epochs=2)
    digits.click("sweep_start")
    digits.workspace.edit("Delete", lambda: document.remove_nodes([digits.node("scores").id]))
    digits.wait(lambda: not sweeps.is_running)
    assert "later edits" in digits.find("sweep_status").text()
    digits.workspace.undo_stack.undo()
    first = trials(digits)
    assert len(first) == 2
    enter(digits, "sweep_trials", "9")
    digits.click("sweep_continue")
    digits.wait(lambda: not sweeps.is_running)
    assert "every combination" in digits.find("sweep_status").text()
    assert [run.curves for run in trials(digits)[:2]] == [run.curves for run in first]
    by_units = {run.trial.values["hidden.units"]: run for run in trials(digits)}
    assert len(trials(digits)) == len(by_units) == 3
    assert by_units[0].trial.state == "failed"

    before = encode_document(document.without_history())
    digits.click("trials_adopt")
    assert digits.node("hidden").settings["units"] == 32
    assert document.values
    assert all(document.values[key] is array for key, array in by_units[32].setup.values.items())
    digits.workspace.undo_stack.undo()
    assert encode_document(document.without_history()) == before

    save_document(document, tmp_path / "swept.json")
    digits.open(str(tmp_path / "swept.json"))
    assert digits.document is not document
    sweep = digits.find("runs").topLevelItem(0)
    assert sweep.text(RunColumn.CHANGES) == "2 complete, 1 failed"
    rows = {sweep.child(n).text(RunColumn.RUN): sweep.child(n) for n in range(sweep.childCount())}
    assert "units" in rows[by_units[0].name].text(RunColumn.CHANGES)
    assert rows[by_units[32].name].text(RunColumn.RESULT).startswith("★")
    plot = digits.find("trials_by_hidden.units")
    assert list(plot.x_ticks().values()) == ["0", "2", "32"]
    highest = min(plot.pixels(plot.points).tolist(), key=lambda place: place[1])
    QTest.mouseClick(plot, LEFT, pos=QPoint(*map(round, highest)))
    assert digits.find("runs").selectedItems() == [rows[by_units[32].name]]
    digits.click("trials_adopt")
    assert digits.document.progress.epoch == 2


@pytest.mark.parametrize("ending", ["stop", "replace", "close"])
def test_no_process_or_running_trial_is_left(digits, tmp_path, ending):
    sweeps, document = digits.session.sweeps, digits.document
    open_sweep(digits, trials=4, epochs=10**7)
    digits.click("sweep_start")
    assert set(document.search_space) == {RATE}
    started, folder = processes(digits), Path(sweeps.search.folder.name)
    if ending == "stop":
        digits.wait(lambda: trials(digits, "running"))
        started = processes(digits)
        assert len(started) > 1
        save_document(document, tmp_path / "midway.json")
        assert not load_document(tmp_path / "midway.json").runs
        digits.click("trials_stop")
        assert digits.find("sweep_continue").isEnabled()
    elif ending == "replace":
        digits.open("example:xor")
    else:
        digits.workspace.undo_stack.setClean()
        digits.window.close()
    digits.wait(lambda: all(map(is_gone, started)))
    assert not trials(digits)
    assert not sweeps.is_running
    assert folder.exists() == (ending == "stop")


def test_only_a_typed_address_reaches_the_sweep(digits, monkeypatch):
    from gradloom.core.sweeps import sweep

    class Recorded:
        finished, total = True, 0

        def __init__(self, *_, ray, **__):
            addresses.append(ray)

        def close(self):
            pass

    def call(method, *arguments):
        method(Sweeper(), *arguments)
        return Reply()

    addresses = []
    monkeypatch.setattr(sweep, "Sweep", Recorded)
    monkeypatch.setattr(extras, "find_spec", lambda module: module)
    monkeypatch.setattr(digits.session.sweeps.worker, "call", call)
    digits.click("sweep")
    digits.choose("sweep_place", "Ray cluster")
    digits.click("sweep_start")
    assert "HOST:PORT" in digits.find("sweep_problem").text()
    enter(digits, "sweep_address", " 127.0.0.1:7001 ")
    digits.click("sweep_start")
    digits.click("sweep_stop")
    digits.choose("sweep_place", "This computer")
    digits.click("sweep_new")
    assert addresses == ["127.0.0.1:7001", None]


def test_a_missing_extra_shows_its_install_line(digits, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    digits.trigger("sweep")
    digits.click("sweep_start")
    QApplication.processEvents()
    assert extras.install_advice("sweep") in digits.find("sweep_problem").text()
    assert digits.session.sweeps.worker.pid is None


def test_the_window_imports_nothing_heavy():
    code = "import sys, gradloom.app.window.launch\n"
    code += "from gradloom.app.window.features import FEATURES\n"
    code += "list(map(__import__, FEATURES))\n"
    code += "print({'optuna', 'ray', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
