"""The obvious nodes on an empty canvas, and painting points in the Data panel."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from gradloom.app.session.editing import edits
from gradloom.core.base.optimizers import Adam
from gradloom.core.document.sources import PAINTED, BundledData


def choose(editor, name):
    editor.session.data.choose(BundledData(name))
    editor.wait(lambda: editor.session.data.chosen is None)


def units(editor):
    return [node.settings["units"] for node in editor.workspace.graph.of_type("Dense")]


def draw(editor, *kinds):
    for kind in kinds:
        edits.add_after(editor.workspace, kind, editor.workspace.selected_node.id)


def test_the_last_layer_and_the_settings_follow_the_data_in_any_order(editor):
    workspace = editor.workspace
    edits.add_node(workspace, "Input", (0, 0))
    draw(editor, "Dense", "CrossEntropy")
    choose(editor, "spirals")
    assert units(editor) == [3]
    assert (editor.document.training.optimizer, editor.document.training.epochs) == (
        Adam(0.02),
        400,
    )
    workspace.select([editor.node("Dense_1").id])
    draw(editor, "ReLU", "Dense")
    assert units(editor) == [32, 3]
    workspace.undo_stack.undo()
    assert units(editor) == [3]
    workspace.select([editor.node("ReLU_1").id])
    draw(editor, "Dense")
    assert units(editor) == [32, 3]
    choose(editor, "digits")
    assert (units(editor), editor.document.training.optimizer) == ([32, 10], Adam(0.003))
    editor.set_node(workspace.graph.of_type("Dense")[1].name, units=7)
    choose(editor, "moons")
    assert units(editor) == [32, 7]


def test_painting_from_nothing_trains_and_each_stroke_is_one_undo(editor):
    workspace, stack = editor.workspace, editor.workspace.undo_stack
    for place, kind in enumerate(("Input", "Dense", "CrossEntropy")):
        edits.add_node(workspace, kind, (250 * place, 0))
    edits.connect(workspace, editor.node("Input_1").id, editor.node("Dense_1").id, 0)
    edits.connect(workspace, editor.node("Dense_1").id, editor.node("CrossEntropy_1").id, 0)
    editor.set_training(epochs=1)
    editor.trigger("paint_points")
    view, steps = editor.find("paint_map"), stack.count()

    def stroke(height, button=Qt.MouseButton.LeftButton):
        start = view.area().center().toPoint() + QPoint(-50, height)
        QTest.mousePress(view, button, pos=start)
        QTest.mouseMove(view, start + QPoint(100, 0))
        QTest.mouseRelease(view, button, pos=start + QPoint(100, 0))
        editor.wait(lambda: editor.session.data.chosen is None)
        return editor.document.data_source.points

    first = stroke(-40)
    editor.training.train()
    assert "of one class" in editor.notice
    editor.click("paint_class_1")
    both = stroke(40)
    assert (len(first), len(both), stack.count() - steps) == (15, 30, 2)
    assert all((point.y < 0) == point.label for point in both)
    editor.wait(lambda: editor.document.is_trained and view.decisions is not None)
    assert units(editor) == [2]
    assert len(stroke(40, Qt.MouseButton.RightButton)) < 18
    stack.undo()
    assert editor.document.data_source == BundledData(PAINTED, points=both)
    assert view.points == both

    choose(editor, "moons")
    editor.find("data_rows").setValue(2)
    assert len(view.points) == 30
    editor.wait(lambda: editor.document.data_source == BundledData("moons", rows=30))
