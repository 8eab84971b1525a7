"""The main job, by mouse alone."""

import numpy as np
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest

from gradloom.app.session.training.controller import Phase
from tests.app.driver import LEFT


def shown_scores(editor):
    editor.select("Dense_2")
    return editor.find("tensor_table").array.copy()


def test_build_train_save_quit_and_reopen(launch, tmp_path):
    editor = launch()
    editor.click("welcome_new")
    editor.choose("data", "Handwritten digits")
    editor.settle()
    editor.drop("Input", 100, 50)
    editor.drop("Input", 100, 330)
    editor.drop("Dense", 330, 50)
    editor.double_click_palette("ReLU")
    editor.drop("Dense", 480, 200)
    units = editor.find("setting_units")
    for _ in range(22):
        QTest.mouseClick(units, LEFT, pos=QPoint(units.width() - 8, units.height() - 4))
    editor.drop("CrossEntropy", 740, 310)
    editor.wire("Input_1", "Dense_1")
    editor.wire("Dense_1", "ReLU_1")
    editor.wire("ReLU_1", "Dense_2")
    editor.wire("Dense_2", "CrossEntropy_1", 0)
    editor.wire("Input_2", "CrossEntropy_1", 1)
    labels = sorted(wire.source.face.shape for wire in editor.scene.edges.values())
    assert labels == ["batch", "batch × 10", "batch × 32", "batch × 32", "batch × 64"]
    assert editor.workspace.analysis.findings == []
    untrained = shown_scores(editor)

    steps_seen = set()
    editor.training.updated.connect(lambda: steps_seen.add(editor.training.curves.step))
    editor.run("train")
    assert editor.training.phase is Phase.FINISHED
    assert len(steps_seen) > 20, "the curves grow bit by bit"
    plots, last_step = editor.plots, editor.document.progress.step
    editor.wait(lambda: plots.loss.curves and plots.loss.curves[0].xData[-1] == last_step)
    _, training_loss, validation_loss = (curve.yData for curve in plots.loss.curves)
    assert len(training_loss) == len(validation_loss) == editor.document.training.epochs
    assert validation_loss[-1] < validation_loss[0] / 4
    assert plots.score.curves[1].yData[-1] > 0.93
    assert len(plots.gradients.norms.curves) == 2
    trained = shown_scores(editor)
    assert not np.allclose(trained, untrained)

    editor.click("save")
    editor.accept_file()
    assert editor.window.close()

    reopened = launch()
    reopened.click("welcome_open")
    reopened.accept_file(tmp_path / "untitled.gradloom.json")
    reopened.settle()
    np.testing.assert_array_equal(shown_scores(reopened), trained)
    reopened.select("Input_2")
    assert trained.argmax() == reopened.find("tensor_table").array.item()
