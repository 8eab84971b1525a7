import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocumentFragment
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QTabBar

from gradloom.app.widgets.plots.line_plot import Line, Plot
from gradloom.core.document.curves import Series
from gradloom.core.graph.keys import LeafKey
from tests.app.driver import LEFT


def test_a_leaf_is_filled_edited_and_randomized(editor):
    editor.drop("Parameter", 200, 100)
    key = LeafKey(editor.node("Parameter_1").id)
    editor.type_into("fill_value", "1.5", enter=False)
    editor.click("fill")
    table = editor.find("tensor_table")
    cell = table.visualRect(table.model().index(1, 0)).center()
    QTest.mouseClick(table.viewport(), LEFT, pos=cell)
    QTest.mouseDClick(table.viewport(), LEFT, pos=cell)
    QTest.keyClicks(QApplication.focusWidget(), "-4")
    editor.press(Qt.Key.Key_Return)
    editor.wait(lambda: table.array[1, 0] == -4)
    assert editor.document.values[key].tolist() == [[1.5, 1.5], [-4, 1.5]]
    editor.click("randomize")
    assert len(np.unique(editor.document.values[key])) == 4


@pytest.mark.parametrize(
    ("field", "text", "reason"),
    [
        ("node_name", "Input_1", "already a node named"),
        ("setting_shape", "2, 3.5", "must be a list of whole numbers"),
        ("fill_value", "lots", "not a number"),
        ("learning_rate", "-1", "not negative"),
        ("learning_rate", "fast", "must be a number"),
    ],
)
def test_a_bad_entry_is_explained_and_changes_nothing(editor, field, text, reason):
    editor.drop("Input", 200, 100)
    editor.drop("Parameter", 200, 250)
    revision = editor.document.journal.revision
    editor.type_into(field, text)
    assert reason in editor.notice
    assert editor.document.journal.revision == revision


@pytest.mark.parametrize("number", ["-8.88e30", "-8.88e-30", "-0.000888"])
def test_a_cell_has_room_for_its_whole_number(editor, number):
    editor.drop("Parameter", 200, 100)
    editor.type_into("fill_value", number)
    table = editor.find("tensor_table")
    assert table.columnWidth(0) >= table.sizeHintForColumn(0)


@pytest.mark.parametrize(
    ("losses", "is_logarithmic"),
    [([2, 1, 1e-9], False), ([2, 1e34, 1], True), ([2, 1e308, 0], True), ([2, 1e9, -1], False)],
)
def test_a_spike_does_not_flatten_the_rest_of_a_curve(qtbot, losses, is_logarithmic):
    plot = Plot("loss_plot", "")
    qtbot.addWidget(plot)
    plot.show_lines([Line(Series().extended([1, 2, 3], losses), "red", "training")])
    plot.grab()
    assert plot.is_logarithmic == is_logarithmic


def test_a_lone_point_gets_no_negative_steps(qtbot):
    plot = Plot("loss_plot", "")
    qtbot.addWidget(plot)
    plot.show_lines([Line(Series().extended([0], [1]), "red", "training")])
    plot.grab()
    assert plot.curves[0].getViewBox().viewRange()[0][0] >= 0


@pytest.mark.parametrize(
    ("steps", "labels"),
    [
        ([0, 0.5, 5000], ["0", "", "5,000"]),
        ([0, 2500, 800_000], ["0", "2.5k", "800k"]),
        ([500_000, 1_500_000], ["0.5M", "1.5M"]),
    ],
)
def test_the_steps_of_a_long_run_are_short_enough_not_to_touch(qtbot, steps, labels):
    plot = Plot("loss_plot", "")
    qtbot.addWidget(plot)
    plot.show_lines([Line(Series().extended([0], [1]), "red", "training")])
    axis = plot.curves[0].getViewBox().parentItem().getAxis("bottom")
    assert axis.tickStrings(steps, 1, 1) == labels


def test_a_name_that_looks_like_markup_stays_text(editor):
    editor.drop("ReLU", 200, 100)
    editor.type_into("node_name", "<b>x</b>")
    shown = QTextDocumentFragment.fromHtml(editor.item("<b>x</b>").toolTip()).toPlainText()
    assert "'<b>x</b>'" in shown


def test_passes_show_values_and_gradients_until_the_next_edit(editor):
    for y, type_name, number in ((60, "Parameter", "3"), (250, "Input", "1")):
        editor.drop(type_name, 150, y)
        editor.type_into("fill_value", number)
    editor.drop("MeanSquaredError", 500, 150)
    editor.wire("Parameter_1", "MeanSquaredError_1", 0)
    editor.wire("Input_1", "MeanSquaredError_1", 1)
    editor.run("forward")
    assert editor.item("MeanSquaredError_1").face.readout == ("4", "")
    editor.run("backward")
    editor.select("Parameter_1")
    editor.click("show_gradient")
    assert editor.find("tensor_table").array.tolist() == [[1, 1], [1, 1]]
    assert editor.item("Parameter_1").face.readout == ("3", "1")
    editor.click("undo")
    assert editor.item("Parameter_1").face.readout is None


def test_a_pass_that_an_edit_overtakes_is_never_shown(digits):
    digits.select("hidden")
    digits.session.passes.run(backward=False)
    digits.workspace.edit("", lambda: digits.document.reseed(5))
    digits.settle()
    assert digits.item("hidden").face.readout is None


def test_problems_have_badges_select_their_node_and_follow_edits(launch):
    editor = launch()
    editor.run("example_broken")
    badges = {item.face.name: item.face.badge for item in editor.scene.nodes.values()}
    assert {n: b for n, b in badges.items() if b} == {"loss": "error", "forgotten": "warning"}
    problems = editor.find("problems")
    QTest.mouseClick(
        problems.viewport(), LEFT, pos=problems.visualItemRect(problems.item(1)).center()
    )
    assert editor.scene.selected_nodes() == [editor.item("forgotten")]
    editor.run("train")
    assert "do not mix" in editor.notice
    assert editor.scene.selected_nodes() == [editor.item("loss")]
    editor.select("answer")
    editor.choose("setting_dtype", "float32")
    assert editor.item("loss").face.badge is None
    assert editor.window.docks["Problems"].windowTitle() == "Problems (1)"


def test_the_inspector_rebinds_an_input(digits):
    digits.select("digit")
    assert digits.find("setting_feed").currentText() == "Target, as class labels"
    digits.choose("setting_feed", "Target, as numbers")
    assert digits.item("digit").face.shape == "batch × 1"
    assert digits.find("setting_dtype").currentText() == "float32"


def test_a_further_tab_widens_the_column_and_cuts_no_name(launch, qtbot):
    editor = launch()
    editor.window.resize(1440, 900)
    editor.open("example:vae")
    bars = editor.window.findChildren(QTabBar)
    (tabs,) = (t for t in bars if t.isVisible() and t.tabText(0) == "Inspector")
    qtbot.waitUntil(lambda: tabs.count() > 7 and tabs.width() >= tabs.sizeHint().width())
