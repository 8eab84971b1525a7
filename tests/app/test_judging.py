"""Scores, curves, the threshold, new files and folds in the window, over real workers."""

import math
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from gradloom.app.results.calibration import CalibrationView
from gradloom.app.results.curves import PrecisionRecallView, RocView, TradeOffView
from gradloom.app.results.reports import FileReportWindow, FoldsWindow
from gradloom.app.results.wording import interval_text, score_text
from gradloom.app.widgets.figures import as_svg
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.evaluation.results import Calibration
from gradloom.core.tasks import METRICS
from gradloom.core.tasks.thresholds import ThresholdCurve
from gradloom.core.tasks.uncertainty import Interval
from tests.app.driver import LEFT

metrics = pytest.importorskip("sklearn.metrics")


def write_rows(path, seed, rows):
    """About one row in seven is ill, and the classes overlap."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(rows, 3)).round(4)
    is_ill = x[:, 0] + x[:, 1] + generator.normal(size=rows) > 1.9
    lines = [
        f"{a},{b},{c},{'ill' if y else 'well'}" for (a, b, c), y in zip(x, is_ill, strict=True)
    ]
    path.write_text("\n".join(["a,b,c,state", *lines]))
    return is_ill


def shown(editor):
    evaluator = editor.results.evaluator
    editor.wait(lambda: editor.training.is_settled and evaluator.is_current)
    editor.settle()
    return evaluator.outcome


def cells(table):
    return {row[0].text: [cell.text for cell in row[1:]] for row in table.cells.rows}


@pytest.fixture
def trained(launch, tmp_path):
    write_rows(tmp_path / "patients.csv", 0, 500)
    editor = launch()
    editor.drop_files(tmp_path / "patients.csv")
    editor.find("option_test").setValue(20)
    editor.settle()
    editor.click("build_and_train")
    editor.wait(lambda: editor.training.progress.step and not editor.training.is_training)
    editor.window.docks["Results"].bring_up()
    shown(editor)
    return editor


def test_a_user_tunes_the_threshold_that_a_rare_class_is_offered(trained):
    editor, stack, board = trained, trained.workspace.undo_stack, trained.results.board
    tuner, before, steps = editor.results.tuner, shown(editor), stack.count()
    assert board.offer.text() == f"{before.classes['ill'].recall:.0%} of the rare class is found."
    editor.click("results_accept_offer")
    view = editor.find("results_trade_off")

    QTest.mousePress(view, LEFT, pos=view.place_of((0.5, 0.5)).toPoint())
    for across in (0.4, 0.2, 0.1):
        QTest.mouseMove(view, view.place_of((across, 0.5)).toPoint())
        assert view.point.threshold == pytest.approx(across, abs=0.01)
    dragged = view.point
    assert dragged.recall > before.classes["ill"].recall
    assert editor.document.threshold is None
    QTest.mouseRelease(view, LEFT)
    assert (editor.document.threshold.positive, stack.count()) == ("ill", steps + 1)
    assert shown(editor).confusion.counts.ravel().tolist() == [dragged[n] for n in (1, 3, 2, 4)]

    QTest.mousePress(view, LEFT, pos=view.place_of((0.9, 0.5)).toPoint())
    editor.press(Qt.Key.Key_Escape)
    QTest.mouseRelease(view, LEFT)
    assert (view.point, stack.count()) == (dragged, steps + 1)
    editor.press(Qt.Key.Key_Right)
    assert editor.document.threshold.probability == pytest.approx(dragged.threshold + 0.01)

    editor.run("results_aim_recall")
    ill = shown(editor).classes["ill"]
    assert ill.recall == math.ceil(0.8 * ill.rows) / ill.rows == view.point.recall
    aimed, counts = editor.document.threshold, shown(editor).confusion.counts
    editor.type_into("results_probability", "80")
    assert "from 0 to 1" in editor.find("results_note").text()
    assert editor.document.threshold == aimed

    editor.find("results_positive").activated.emit(1)
    assert shown(editor).positive == editor.document.threshold.positive == "well"
    assert (shown(editor).confusion.counts == counts).all()
    editor.session.undo()

    board.summary.chooser.activated.emit(board.summary.chooser.findText("Test"))
    assert shown(editor).threshold == aimed.probability
    QTest.mouseClick(view, LEFT, pos=view.place_of((0.9, 0.5)).toPoint())
    assert not editor.find("results_aim_recall").isEnabled()
    assert editor.document.threshold == aimed
    editor.click("results_tuning_rows")
    assert shown(editor).part == "validation"

    document = editor.document
    document.training = replace(document.training, epochs=1_000_000, patience=None)
    editor.training.train()
    editor.wait(lambda: editor.training.is_ahead)
    trainer = editor.training._trainer_session
    tuner.set(0.25)
    editor.wait(lambda: editor.results.evaluator.outcome.threshold == 0.25)
    assert editor.training._trainer_session is trainer
    assert not trainer.is_ending
    step = editor.document.progress.step
    editor.wait(lambda: editor.training.progress.step > step)
    editor.training.pause()
    shown(editor)
    assert "weights have changed" in editor.find("results_note").text()
    assert tuner.offer == "The threshold is for earlier weights."
    editor.click("results_default_threshold")
    assert shown(editor).threshold is editor.document.threshold is None


def test_a_new_file_and_folds_are_scored_in_windows_of_their_own(trained, tmp_path):
    editor, path = trained, tmp_path / "new.csv"
    is_ill = write_rows(path, 1, 120)
    editor.click("results_scores_section")
    editor.click("results_metrics_evaluate_file")
    editor.accept_file(path)
    window = editor.dialog(FileReportWindow)
    editor.wait(lambda: window.source.evaluation)
    columns = predict_file(editor.document, path, probabilities=True).with_probabilities
    pages = window.board.pages
    auc = metrics.roc_auc_score(is_ill, columns["probability ill"])
    assert cells(pages.metrics)["AUC"][0] == f"{auc:.3f}"
    assert cells(pages.classes)["ill"][2] == str(is_ill.sum())
    assert b"120 rows of new.csv" in as_svg(pages.figure(pages.all[pages.roc]))
    path.write_text("a,b,c\n1,2,3\n4,5,6\n")
    window.evaluate(path)
    editor.wait(lambda: not window.job.is_waiting)
    assert "'state'" in editor.find("evaluation_message").text()

    document, progress = editor.document, editor.document.progress
    document.training = replace(document.training, epochs=2)
    editor.trigger("cross_validate")
    window = editor.dialog(FoldsWindow)
    editor.click("start_folds")
    editor.click("cancel_folds_progress")
    assert window.worker.pid is None
    window.count.setValue(2)
    editor.click("start_folds")
    editor.wait(lambda: window.source.evaluation)
    table = cells(window.table)
    assert list(table) == ["1", "2", "Mean", "Standard deviation"]
    assert sum(int(table[fold][-2]) for fold in "12") == window.source.evaluation.rows
    assert document.progress == progress
    document.training = replace(document.training, epochs=3)
    assert editor.find("folds_warnings").toPlainText().startswith("The model has changed")


@pytest.mark.parametrize(("name", "sections"), [("digits", "Curves"), ("autoencoder", "Residuals")])
def test_every_page_is_reached_and_drawn_in_the_dock(launch, name, sections):
    editor = launch()
    editor.open(f"example:{name}")
    editor.window.docks["Results"].bring_up()
    shown(editor)
    pages, seen = editor.results.board.pages, set()
    for section in ("Overview", "Scores", sections):
        editor.click(f"results_{section.lower()}_section")
        for page in pages.sections[section]:
            if page in pages.offered and page not in pages.shown:
                editor.click(f"{page.objectName()}_switch")
            seen |= set(pages.shown)
            assert not pages.grab().isNull()  # a fault in painting fails the test
    assert seen == set(pages.offered)
    if name == "digits":
        editor.click("results_roc_switch")
        editor.find("results_roc_class").textActivated.emit("7")
        assert pages.roc.curve.label == pages.precision_recall.curve.label == "7"


@pytest.mark.parametrize("kind", [RocView, PrecisionRecallView, TradeOffView])
def test_any_place_on_a_curve_gives_a_threshold_with_its_true_counts(qtbot, kind):
    generator, view = np.random.default_rng(0), kind()
    qtbot.addWidget(view)
    view.resize(330, 240)
    for _ in range(20):
        chances = generator.random(generator.integers(2, 60)).round(generator.integers(0, 4))
        actual = np.append([True, False], generator.random(len(chances) - 2) < chances[2:])
        view.show_curve(curve := ThresholdCurve.of(actual, chances, "yes"))
        threshold = view.threshold_at(QPointF(*generator.uniform(-50, 400, 2)))
        view.show_point(curve.at(threshold), True)
        assert not view.grab().isNull()
        assert 0 <= threshold <= 1
        recall = metrics.recall_score(actual, chances >= threshold)
        assert f"Recall: {recall:.1%}" in view.accessibleDescription()
    if kind is not TradeOffView:
        across, up = view.outline(curve).T
        oracle = metrics.roc_auc_score if kind is RocView else metrics.average_precision_score
        assert np.diff(across) @ (up[1:] + up[:-1]) / 2 == pytest.approx(oracle(actual, chances))


@pytest.mark.parametrize(("high", "last_tick"), [(0.04, "5%"), (0.3, "50%"), (0.9, "100%")])
def test_calibration_fills_its_axes_also_for_a_rare_class(qtbot, high, last_tick):
    view, shares = CalibrationView(), np.array([0.001, high / 2])
    qtbot.addWidget(view)
    view.resize(330, 260)
    view.show_calibration(Calibration("ill", shares, shares, np.array([9, 7]), shares, 2 * shares))
    assert not view.grab().isNull()
    assert list(view.x_ticks().values())[-1] == last_tick
    assert view.describe(view.place_of((high / 2, high / 2))).startswith("7 rows")


def test_scores_and_intervals_read_as_they_are():
    assert [score_text(METRICS["auc"], x) for x in (1, 0.99996, 0.5)] == ["1.000", "0.999", "0.500"]
    errors = [score_text(METRICS["rmse"], x) for x in (0, 0.4, 12, 99.97, 125_000)]
    assert errors == ["0", "0.400", "12.0", "100", "125,000"]
    assert score_text(METRICS["r2"], -1e-9) == "0.000"
    assert interval_text(METRICS["r2"], Interval(-0.2, -0.1)) == "-0.200 to -0.100"
    assert interval_text(METRICS["accuracy"], Interval(0.787, 0.828)) == "78.7–82.8%"
