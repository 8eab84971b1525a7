"""The Results panel, over real workers."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QToolButton

from gradloom.app.results.cases import Gallery
from gradloom.app.results.confused import ConfusedView
from gradloom.app.results.confusion import ConfusionView
from gradloom.app.results.panel import ResultsPanel
from gradloom.app.results.verdict import remark
from gradloom.app.widgets.figures import as_svg
from gradloom.app.widgets.plots.plane import ticks
from gradloom.app.workers.scoring import evaluation as scoring
from gradloom.core import Adam
from gradloom.core.data import load_dataset
from gradloom.core.evaluation.results import AxisRange, Baseline, Case, Confusion, Evaluation, Score
from gradloom.core.tasks import METRICS
from gradloom.core.training.verdict import Verdict
from tests.app.driver import LEFT


@pytest.fixture
def editor(launch):
    """With a panel of its own, at the smallest usual size. The window's is closed."""
    driver = launch()
    driver.workspace.opened.connect(driver.window.docks["Results"].hide)
    driver.panel = ResultsPanel(driver.session)
    driver.panel.resize(300, 180)
    driver.panel.show()
    yield driver
    driver.training.pause()
    driver.panel.large_window.close()
    driver.panel.close()
    driver.settle()  # a reply may still be on its way to the panel
    driver.panel.deleteLater()


@pytest.fixture
def requests(editor, monkeypatch):
    """The part and the reply of each request for results. None may overtake another."""
    sent, call = [], editor.engine.call

    def noting(method, *arguments):
        reply = call(method, *arguments)
        if arguments and getattr(arguments[-1], "func", None) is scoring:
            assert not any(earlier in editor.engine._waiting for _, earlier in sent)
            sent.append((arguments[-1].keywords["part"], reply))
        return reply

    monkeypatch.setattr(editor.engine, "call", noting)
    return sent


def results(editor):
    evaluator = editor.panel.evaluator
    editor.wait(lambda: editor.training.is_settled and evaluator.is_current)
    return evaluator.outcome


def set_training(editor, **settings):
    document = editor.document
    changed = replace(document.training, **settings)
    editor.workspace.edit("Settings", lambda: setattr(document, "training", changed))


def press(editor, object_name):
    button = editor.panel.findChild(QToolButton, object_name)
    assert button.isVisible()
    QTest.mouseClick(button, LEFT)


def test_results_follow_training_reset_and_undo(editor, requests):
    editor.open("example:spirals")
    board, evaluator, untrained = editor.panel.board, editor.panel.evaluator, results(editor)
    assert board.summary.verdict.text() == "Not trained yet"
    set_training(editor, epochs=1_000_000)
    editor.training.train()
    editor.wait(lambda: evaluator.outcome.score > 0.9)
    editor.training.pause()
    trained = results(editor)
    assert board.summary.score.text() == f"Accuracy {trained.score:.1%}"
    assert board.summary.baseline.text() == f"{untrained.baseline.score:.1%}"
    assert board.summary.verdict.text() == "Far better than the baseline"
    editor.training.reset()
    assert results(editor).score == untrained.score
    editor.workspace.undo_stack.undo()
    assert results(editor).score == trained.score
    assert {part for part, _ in requests} == {None}


@pytest.mark.parametrize("name", ["digits", "autoencoder", "newton"])
def test_the_score_is_the_one_that_training_ends_with(editor, name):
    editor.open(f"example:{name}")
    set_training(editor, epochs=1)
    editor.training.train()
    assert results(editor).score == pytest.approx(
        editor.training.curves.validation_score.last, 1e-4
    )
    press(editor, "results_enlarge")
    assert not editor.panel.large_window.grab().isNull()  # a fault in painting fails the test


def test_a_hidden_panel_asks_for_nothing_until_it_is_shown(editor, requests):
    editor.panel.hide()
    editor.open("example:xor")
    set_training(editor, epochs=20)
    editor.training.train()
    editor.wait(lambda: editor.training.is_settled)
    assert not requests
    editor.panel.show()
    assert results(editor).score > 0.9
    assert len(requests) == 1
    editor.window.docks["Results"].bring_up()
    editor.wait(lambda: editor.results.evaluator.is_current)
    assert len(requests) == 2


def test_a_reply_about_another_document_is_dropped(editor):
    editor.open("example:xor")
    results(editor)
    evaluator, shown = editor.panel.evaluator, []
    evaluator.choose("training")
    evaluator._query._ask()
    evaluator.updated.connect(lambda: shown.append(evaluator.outcome))
    editor.open("example:autoencoder")
    results(editor)
    assert {outcome.metric for outcome in shown if isinstance(outcome, Evaluation)} == {"rmse"}


def test_the_chooser_takes_other_rows_and_leaves_the_test_rows_after_an_edit(editor):
    editor.open("example:xor")
    board = editor.panel.board
    assert (results(editor).rows, board.summary.chooser.currentText()) == (80, "Validation")
    board.summary.chooser.activated.emit(board.summary.chooser.findText("Training"))
    assert results(editor).rows == 320
    board.summary.chooser.activated.emit(board.summary.chooser.findText("Test"))
    assert results(editor).startswith("There are no test rows")
    assert board.summary.chooser.isVisible()
    assert board.message.isVisible()
    set_training(editor, validation=0.0)
    assert (results(editor).rows, board.summary.chooser.currentText()) == (400, "Training")


def test_training_never_scores_the_test_rows_unasked(editor, requests):
    editor.open("example:xor")
    set_training(editor, epochs=1_000_000)
    editor.training.train()
    editor.wait(lambda: requests)
    editor.panel.evaluator.choose("test")
    asked = len(requests)
    editor.wait(lambda: len(requests) > asked + 1)
    assert [part for part, _ in requests[asked : asked + 2]] == ["test", None]


def test_a_small_panel_switches_views_and_a_large_one_shows_all(editor):
    editor.open("example:spirals")
    results(editor)
    pages, large = editor.panel.board.pages, editor.panel.large_board.pages
    assert pages.surface.isVisible()
    assert not pages.confusion.isVisible()
    press(editor, "results_mistakes_switch")
    assert pages.table.isVisible()
    assert not pages.surface.isVisible()
    assert editor.panel.size().toTuple() == (300, 180)
    press(editor, "results_enlarge")
    assert all(view.isVisible() for view in (large.surface, large.confusion, large.table))


def test_a_click_makes_a_row_the_example_and_every_view_marks_it(editor):
    editor.open("example:spirals")
    shown, dataset = results(editor), load_dataset(editor.document)
    press(editor, "results_enlarge")
    pages, current = editor.panel.large_board.pages, editor.session.example
    matrix, surface, picked = pages.confusion, pages.surface, []
    cell = max(shown.confusion.rows, key=lambda cell: shown.confusion.counts[cell])
    for _ in range(shown.confusion.counts[cell] + 1):
        QTest.mouseClick(matrix, LEFT, pos=matrix.cell(*cell).center().toPoint())
        picked.append(current.example.index)
    assert picked[0] == picked[-1]
    assert len(set(picked)) == shown.confusion.counts[cell]
    assert set(dataset.target[picked]) == {cell[0]}
    assert matrix.marked_cell() == cell

    pages.table.selectRow(0)
    QTest.keyClick(pages.table, Qt.Key.Key_Down)
    assert dataset.name_of(current.example.index) == shown.mistakes[1].row
    editor.wait(lambda: editor.panel.location.is_current)
    assert surface.example == pytest.approx(dataset.features[current.example.index])

    row = int(shown.surface.rows[shown.surface.points[:, 0].argmax()])
    QTest.mouseClick(surface, LEFT, pos=surface.place_of(dataset.features[row]).toPoint())
    assert current.example.index == row
    corner = surface.area().topLeft().toPoint() + QPoint(3, 3)
    QTest.mouseClick(surface, LEFT, pos=corner)
    editor.wait(lambda: current.example.own)
    assert current.example.own["features"] == pytest.approx(surface.point_at(QPointF(corner)))
    assert not pages.table.selectedIndexes()

    editor.wait(lambda: not isinstance(pages.importance.importance, str))
    assert set(pages.importance.importance.names) == {"x", "y"}
    for page in pages.offered:
        if page.title not in ("Worst mistakes", "Metrics", "By class"):
            assert b"180 validation rows" in as_svg(pages.figure(page))


def test_results_are_of_the_epoch_that_early_stopping_keeps(editor):
    editor.open("example:xor")
    set_training(editor, epochs=200, patience=2, optimizer=Adam(0.3), validation=0.05, seed=3)
    editor.training.train()
    kept = results(editor).progress.epoch
    assert editor.training.outcome.endswith(f"kept epoch {kept}")
    assert editor.panel.board.summary.epoch.text() == f"kept epoch {kept}"
    assert editor.panel.importance.answer is None  # which is out of view


def test_the_arrow_keys_walk_through_a_gallery(qtbot):
    picture, gallery = np.zeros((1, 8, 8), np.uint8), Gallery()
    qtbot.addWidget(gallery)
    gallery.show_cases([Case(10 * n, "", 1, "a", "b", picture) for n in range(12)], True)
    gallery.resize(300, 250)
    gallery.picked.connect(gallery.mark)
    QTest.mouseClick(gallery, LEFT, pos=gallery.tiles()[1].center().toPoint())
    QTest.keyClick(gallery, Qt.Key.Key_Right)
    assert gallery.current == 20
    QTest.keyClick(gallery, Qt.Key.Key_Down)
    assert gallery.tiles()[gallery.current // 10].left() == gallery.tiles()[2].left()
    assert gallery.current > 20


@pytest.mark.parametrize(
    ("share", "text"),
    [(1, "100.0%"), (0.99999, "99.9%"), (0.5, "50.0%"), (1e-5, "0.1%"), (0, "0.0%")],
)
def test_an_accuracy_is_never_rounded_to_all_or_nothing(share, text):
    assert METRICS["accuracy"].text(share, str) == text


def test_an_empty_panel_says_what_it_waits_for(editor):
    editor.click("welcome_new")
    assert "appear here once the graph has" in results(editor)
    editor.open("example:broken")
    editor.wait(lambda: "errors in Problems" in editor.panel.board.message.text())


@pytest.mark.parametrize("classes", [2, 100])
def test_hovering_over_the_matrix_gives_the_count_and_recall(qtbot, classes):
    counts = np.eye(classes, dtype=int) * 3
    counts[1, 0] = 1
    view = ConfusionView()
    qtbot.addWidget(view)
    view.show_confusion(Confusion(tuple(f"<b>{n}" for n in range(classes)), counts, counts.sum(1)))
    view.resize(260, 130)
    assert view.describe(view.cell(1, 0).center()).splitlines() == [
        "Actual: <b>1",
        "Predicted: <b>0",
        "Count: 1",
        "Recall of <b>1: 75.0% (3 of 4)",
    ]
    assert view.describe(QPointF(130, 129)) == ""


@pytest.mark.parametrize(
    ("metric", "score", "usual", "rows", "start"),
    [
        ("accuracy", 0.95, 0.4, 100, "Far better"),
        ("accuracy", 0.44, 0.4, 10_000, "Better"),
        ("accuracy", 0.44, 0.4, 100, "No better"),
        ("accuracy", 0.9, 0.99, 1000, "Worse"),
        ("accuracy", 1.0, 1.0, 10, "No better"),
        ("rmse", 0.65, 0.8, 100, "Better"),
        ("rmse", 900, 800, 100, "Worse"),
        ("rmse", 1.13, 1.16, 55, "No better"),
        ("rmse", 1.13, 1.16, 5500, "Better"),
    ],
)
def test_verdicts(metric, score, usual, rows, start):
    task, scores = METRICS[metric].tasks[0].name, {metric: Score(score, Baseline(usual, ""))}
    evaluation = Evaluation("validation", task, scores, False, 8 * rows, 8 * rows, rows)
    text, tone = remark(evaluation, True, None)
    assert text.startswith(start)
    failed, learned = Verdict("did not learn", ""), Verdict("learned", "")
    assert remark(evaluation, True, failed) == ("Did not learn" if tone == "good" else text, "bad")
    assert remark(evaluation, True, learned)[1] != "bad"


def test_any_values_get_distinct_ticks_within_their_span():
    generator = np.random.default_rng(0)
    for _ in range(300):
        middle, size = generator.normal(size=2) * 10.0 ** generator.integers(-8, 9, 2)
        span = AxisRange.around("", middle + size * generator.integers(0, 2, 2))
        marks = ticks(span, generator.integers(20, 900))
        assert 1 <= len(set(marks.values())) == len(marks) <= 30
        assert all(span.low <= value <= span.high for value in marks)


def test_the_forecast_of_a_chosen_series_and_step_is_plotted_by_date(launch, tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(60)
    rows = [
        f"{day},{store},{n * n % 5},{level + n}"
        for n, day in enumerate(days)
        for store, level in (("a", 0), ("b", 1000))
    ]
    (path := tmp_path / "stores.csv").write_text("\n".join(["day,store,heat,sales", *rows]))
    driver = launch()
    driver.drop_files(path)
    driver.find("option_horizon").setValue(3)
    driver.settle()
    assert driver.find("option_series_id").currentText() == "Auto (store)"
    driver.find("option_known_ahead").item(0).setCheckState(Qt.CheckState.Checked)
    driver.settle()
    driver.run("build_and_train")
    assert driver.document.preprocessing.known_ahead == ("heat",)
    view = driver.find("results_forecast_view")
    driver.wait(view.isVisible)
    driver.choose("results_forecast_series", "b")
    driver.choose("results_forecast_step", "3 steps ahead")
    assert view.actual == pytest.approx(1000 + view.times - days[0].astype(int), abs=0.01)
    assert view.describe(view.area().center()).startswith("2024-02-")
    assert view.times[-1] == days[-1].astype(int)


def test_many_classes_get_a_list_of_those_confused_most(qtbot):
    counts = np.eye(20, dtype=int) * 9
    counts[3, 7], counts[5, 1] = 1, 2
    rows = {(3, 7): np.array([40]), (5, 1): np.array([11, 12])}
    view = ConfusedView()
    qtbot.addWidget(view)
    view.show_confusion(Confusion(tuple("abcdefghijklmnopqrst"), counts, counts.sum(1), 0, rows))
    first, second = (box.center() for box in view.boxes().values())
    assert view.describe(first) == "Actual: f\nPredicted: b\nCount: 2 of 11"
    view.mark(11)
    assert (view.row_at(first), view.row_at(second)) == (12, 40)
    assert not view.grab().isNull()
