import pytest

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


def test_weights_set_while_running_are_not_overwritten(running):
    running.select("hidden")
    running.choose("tensor_part", "weight")
    fill = running.find("fill")
    running.training.pause()  # the run's weights are now on their way back
    fill.click()
    running.settle()
    assert not weight(running).any()
    assert weight(running, "scores") is not None


def test_saving_while_running_saves_the_current_weights(running, tmp_path):
    seen = running.training.progress.step
    running.click("save")
    running.accept_file(tmp_path / "live.json")
    running.wait((tmp_path / "live.json").exists)
    assert load_document(tmp_path / "live.json").progress.step >= seen
    assert running.training.is_training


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
    shown = []
    for total in (12, 30, 1):
        for done in range(total + 1):
            editor.engine.remarked.emit(Remark(20, "Compiling", (done, total)))
            assert "Compiling kernels" in editor.find("run_status").text()
            shown.append(editor.find("run_progress").value())
    assert shown == sorted(shown)
    assert shown[0] < shown[12] < shown[-1] < editor.find("run_progress").maximum()
    editor.engine.answered.emit()
    assert editor.find("run_status").text() == ""
    editor.engine.remarked.emit(Remark(30, "Using the CPU.", None))
    assert editor.notice == "Using the CPU."
