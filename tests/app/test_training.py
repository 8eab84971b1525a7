import numpy as np
import psutil
import pytest
from PySide6.QtCore import Qt

from gradloom.app.session.training.controller import Phase
from gradloom.app.workers.serve import Remark
from gradloom.core.formats.document_file import load_document
from gradloom.core.graph.keys import LeafKey


def weight(editor, name="hidden"):
    return editor.document.values.get(LeafKey(editor.node(name).id, "weight"))


@pytest.fixture
def running(digits):
    """In the middle of a run that will not end, ahead of its document."""
    digits.type_into("epochs", "100000000")
    digits.click("train")
    digits.wait(lambda: digits.training.progress.step > 0)
    return digits


def test_steps_and_pauses_end_where_an_unbroken_run_does(digits):
    digits.type_into("epochs", "2")
    digits.run("train")
    unbroken, curve = weight(digits), digits.training.curves.batch_loss.values
    digits.click("reset")
    for _ in range(3):
        digits.click("step")
    digits.settle()
    assert digits.document.progress.step == 3

    def pause_once():
        if digits.training.progress.step > 50:
            digits.training.updated.disconnect(pause_once)
            digits.training.pause()

    digits.training.updated.connect(pause_once)
    digits.run("train")
    assert digits.training.phase is Phase.PAUSED
    assert 50 < digits.document.progress.step < len(curve)
    digits.run("train")
    assert "epoch 2/2" in digits.find("run_status").text()
    np.testing.assert_array_equal(weight(digits), unbroken)
    np.testing.assert_array_equal(digits.training.curves.batch_loss.values, curve)


def test_training_is_no_undo_step_but_reset_is(digits):
    digits.run("step")
    learned, curves = weight(digits), digits.training.curves
    assert digits.window.isWindowModified()
    assert not digits.find("undo").isEnabled()
    digits.click("reset")
    assert (weight(digits), digits.training.curves.step) == (None, 0)
    digits.click("undo")
    assert weight(digits) is learned
    assert digits.training.curves is curves


def test_reset_while_running_is_not_overwritten(running):
    running.run("reset")
    assert (dict(running.document.values), running.document.progress.step) == ({}, 0)


def test_weights_set_while_running_are_not_overwritten(running):
    running.select("hidden")
    fill = running.find("fill")
    running.training.pause()  # the run's weights are now on their way back
    fill.click()
    running.settle()
    assert not weight(running).any()
    assert weight(running, "scores") is not None


def test_a_new_init_while_running_starts_that_layer_afresh(running):
    running.training.pause()
    node_id = running.node("hidden").id
    running.workspace.edit("", lambda: running.document.set_settings(node_id, {"init": "he"}))
    running.settle()
    assert weight(running) is None
    assert weight(running, "scores") is not None


def test_a_run_follows_an_edit(running):
    running.select("hidden")
    running.type_into("setting_units", "7")
    running.wait(lambda: weight(running) is not None)
    edited_at = running.document.progress.step
    running.wait(lambda: running.training.progress.step > edited_at)
    running.run("pause")
    assert weight(running).shape == (64, 7)


def test_an_edit_that_breaks_the_graph_stops_the_run_and_keeps_its_weights(running):
    running.select("activation")
    running.press(Qt.Key.Key_Delete)
    running.settle()
    assert "no wire" in running.notice
    assert not running.training.is_training
    assert weight(running) is not None


def test_a_run_never_reaches_the_next_document(running):
    running.training.pause()
    running.open("example:spirals")
    assert not running.document.values
    assert not running.workspace.is_modified


def test_saving_while_running_saves_the_current_weights(running, tmp_path):
    seen = running.training.progress.step
    running.click("save")
    running.accept_file(tmp_path / "live.json")
    running.wait((tmp_path / "live.json").exists)
    assert load_document(tmp_path / "live.json").progress.step >= seen
    assert running.training.is_training


def test_the_window_survives_its_engine_and_trains_again(running):
    running.run("pause")
    kept, step = weight(running), running.document.progress.step
    running.click("train")
    running.wait(lambda: running.training.progress.step > step)
    psutil.Process(running.engine.pid).kill()
    running.wait(lambda: "stopped unexpectedly" in running.notice)
    assert weight(running) is kept
    assert running.training.curves.step == step
    running.run("step")
    assert running.document.progress.step == step + 1


def test_a_diverging_run_stops_with_its_last_good_weights(digits):
    digits.type_into("epochs", "1")
    digits.run("train")
    good, progress = weight(digits), digits.document.progress
    digits.choose("optimizer", "SGD")
    digits.type_into("learning_rate", "1e30")
    digits.run("train")
    assert "Training stopped at step" in digits.notice
    assert digits.document.progress == progress
    np.testing.assert_array_equal(weight(digits), good)
    digits.type_into("learning_rate", "30")
    digits.run("train")
    assert "Training diverged" in digits.notice
    np.testing.assert_array_equal(weight(digits), good)
    assert [run.outcome for run in digits.document.runs.by_age()][1:] == ["halted", "halted"]
    digits.type_into("learning_rate", "1e4")
    digits.run("step")
    assert "had diverged" in digits.notice
    np.testing.assert_array_equal(weight(digits), good)


def test_another_optimizer_trains_all_its_epochs_after_a_pause(running):
    running.wait(lambda: running.training.epochs_done > 0)
    running.run("pause")
    epochs = running.training.epochs_done + 1
    running.choose("optimizer", "SGD")
    running.type_into("epochs", str(epochs))
    running.run("train")
    assert running.document.progress.epoch == epochs


def test_without_data_training_repeats_the_stored_values(editor):
    editor.drop("Parameter", 150, 60)
    editor.run("train")
    assert "no loss" in editor.notice
    editor.drop("Input", 150, 250)
    editor.click("fill")
    editor.drop("MeanSquaredError", 500, 150)
    editor.wire("Parameter_1", "MeanSquaredError_1", 0)
    editor.wire("Input_1", "MeanSquaredError_1", 1)
    editor.run("train")
    losses = editor.training.curves.batch_loss.values
    assert len(losses) == 20
    assert losses[-1] < losses[0]

    # Undoing the Parameter's creation takes along the weights that it has gained since.
    learned = dict(editor.document.values)
    editor.workspace.undo_stack.setIndex(0)
    assert not editor.document.values
    editor.workspace.undo_stack.setIndex(editor.workspace.undo_stack.count())
    assert all(editor.document.values[key] is value for key, value in learned.items())


def test_compiling_shows_progress_and_warnings_become_notices(editor):
    editor.settle()
    editor.engine.remarked.emit(Remark(20, "Compiling", (1, 4)))
    assert "2 of 4" in editor.find("run_status").text()
    assert editor.find("run_progress").value() > 0
    editor.engine.remarked.emit(Remark(20, "Compiling", (4, 4)))
    assert editor.find("run_status").text() == ""
    editor.engine.remarked.emit(Remark(30, "Using the CPU.", None))
    assert editor.notice == "Using the CPU."
