import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QToolButton

from gradloom.core.base.optimizers import Momentum
from gradloom.core.base.schedules import CosineDecay


def type_option(editor, name, text, key=Qt.Key.Key_Return):
    field = editor.find(f"option_{name}")
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, key)


def close(editor):
    QTest.keyClick(editor.find("training_options"), Qt.Key.Key_Escape)


def test_each_option_is_one_undo_step(editor):
    before = editor.document.training
    editor.click("more_settings")
    type_option(editor, "weight_decay", "0.02")
    editor.choose("option_schedule", "CosineDecay")
    type_option(editor, "factor", "0.1")
    type_option(editor, "warmup_steps", "50")
    type_option(editor, "clip_norm", "2", Qt.Key.Key_Escape)  # closing keeps what was typed
    editor.choose("optimizer", "Momentum")
    settings = editor.document.training
    assert settings.optimizer == Momentum(weight_decay=0.02)
    assert (settings.schedule, settings.warmup_steps, settings.clip_norm) == (
        CosineDecay(20, 0.1),
        50,
        2,
    )
    for _ in range(6):
        assert editor.document.training != before
        editor.click("undo")
    assert editor.document.training == before


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [("beta1", "1", "below 1"), ("patience", "0", "at least 1"), ("clip_norm", "x", "or empty")],
)
def test_a_bad_option_is_explained_in_the_popover(editor, name, text, reason):
    editor.click("more_settings")
    type_option(editor, name, text)
    assert reason in editor.find("option_refusal").text()
    assert editor.find(f"option_{name}").text() != text
    assert not editor.workspace.is_modified
    close(editor)


def test_a_click_on_a_tool_keeps_what_was_typed_and_presses_the_tool(editor):
    editor.click("more_settings")
    popover, train = editor.find("training_options"), editor.find("train", QToolButton)
    patience_at_click = []
    train.clicked.connect(lambda: patience_at_click.append(editor.document.training.patience))
    train.setEnabled(True)
    QTest.keyClicks(editor.find("option_patience"), "20")
    place = popover.mapFromGlobal(train.mapToGlobal(train.rect().center()))
    QTest.mouseClick(popover, Qt.MouseButton.LeftButton, pos=place)
    assert patience_at_click == [20]
    assert not popover.isVisible()


def test_an_early_stop_names_the_epoch_that_it_keeps(digits):
    digits.type_into("learning_rate", "0")  # so no epoch beats the first
    digits.click("more_settings")
    type_option(digits, "patience", "2")
    close(digits)
    digits.run("train")
    assert digits.find("run_status").text() == "Stopped early at epoch 3 · kept epoch 1"
    assert digits.document.progress.epoch == 1


def test_many_parameters_are_plotted_by_top_level_node(launch):
    editor = launch()
    editor.run("example_vae")
    editor.run("step")
    assert set(editor.training.curves.gradient_norms) == {"encode", "decode"}


def test_the_chosen_metric_leads_the_plot_the_verdict_and_the_run(digits):
    digits.type_into("epochs", "1")
    digits.click("more_settings")
    choice = digits.find("option_metric")
    assert (choice.findText("RMSE"), choice.currentText()) == (-1, "Automatic")
    digits.choose("option_metric", "AUC")
    close(digits)
    digits.run("train")
    (run,) = digits.document.runs.values()
    assert run.headline.metric == "auc"
    assert run.headline.score == pytest.approx(run.figures.validation_headline)
    assert "its AUC is" in digits.workspace.verdict.message
    assert digits.find("accuracy_plot").windowTitle() == "AUC"
