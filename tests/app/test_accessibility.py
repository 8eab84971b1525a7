"""Everything that can be worked has a name to speak, and every setting explains itself."""

from dataclasses import fields, replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QGraphicsView,
    QHeaderView,
    QLineEdit,
    QPlainTextEdit,
    QSlider,
    QTabBar,
    QWidget,
)

from gradloom.core.base.optimizers import OPTIMIZERS
from gradloom.core.base.schedules import SCHEDULES
from gradloom.core.edits.optimizer_groups import add_group
from gradloom.core.nodes import NODE_TYPES

COMPOUND = QComboBox | QAbstractSpinBox | QLineEdit | QTabBar
INTERACTIVE = (
    COMPOUND | QAbstractButton | QAbstractItemView | QGraphicsView | QPlainTextEdit | QSlider
)


def unnamed(window):
    found = set()
    for widget in window.findChildren(QWidget):
        line = [widget]
        while (parent := line[-1].parentWidget()) is not None:
            line.append(parent)
        is_qts_own = (
            widget.objectName().startswith("qt_")
            or isinstance(widget, QHeaderView)
            or any(isinstance(parent, COMPOUND) for parent in line[1:])
        )
        caption = isinstance(widget, QAbstractButton) and widget.text()
        if isinstance(widget, INTERACTIVE) and not (
            is_qts_own or caption or widget.accessibleName()
        ):
            found.add(" in ".join(type(part).__name__ for part in line[:4]))
    return found


def test_every_interactive_widget_has_a_name(digits, tmp_path):
    window = digits.window
    for action_id in ("summary", "shortcuts", "about", "commands"):
        digits.trigger(action_id)
    digits.run("step")
    digits.run("backward")
    found = set()
    for node_id in digits.workspace.graph.nodes:
        digits.workspace.select([node_id])
        found |= unnamed(window)
    digits.click("more_settings")
    digits.find("training_options").hide()
    table = tmp_path / "table.csv"
    table.write_text("a,y\n" + "\n".join(f"{n}.5,{n % 2}" for n in range(40)))
    digits.importing.import_path(table)
    digits.settle()
    assert found | unnamed(window) == set()


def test_every_node_setting_has_help():
    settings = [(t.name, s) for t in NODE_TYPES.values() for s in t.settings.values()]
    assert [(name, s.name) for name, s in settings if len(s.help.split()) < 2] == []


def test_help_follows_the_focus(digits):
    dense = digits.workspace.graph.of_type("Dense")[0]
    digits.workspace.select([dense.id])
    add_group(digits.document)  # or the inspector would hide that setting
    for name, setting in reversed(NODE_TYPES["Dense"].settings.items()):
        digits.find(f"setting_{name}").setFocus(Qt.FocusReason.TabFocusReason)
        assert digits.find("setting_help").text() == f"{name}: {setting.help}"
    for name in ("data", "optimizer", "learning_rate", "batch", "epochs", "validation", "seed"):
        field = digits.find(name)
        field.setFocus(Qt.FocusReason.TabFocusReason)
        assert field.accessibleDescription()
        assert field.accessibleDescription() in digits.window.statusBar().currentMessage()


def test_every_training_option_is_offered_with_help(editor):
    editor.click("more_settings")
    document = editor.document
    records = [("optimizer", kind()) for kind in OPTIMIZERS.values()]
    records += [("schedule", kind(3)) for kind in SCHEDULES.values()]
    for holder, record in records:
        document.training = replace(document.training, **{holder: record})
        QApplication.processEvents()
        own = {field.name for field in fields(record)} - {"lr"}
        for name in own | {"schedule", "warmup_steps", "clip_norm", "patience"}:
            assert editor.find(f"option_{name}").accessibleDescription(), (record, name)
    editor.find("training_options").hide()


def test_help_that_came_before_the_status_bar_is_not_written_over(launch):
    editor = launch()
    bar = editor.window.statusBar()
    description = bar.findChild(QWidget, "data_description")
    bar.showMessage("The size of each update.")
    editor.open("example:xor")
    assert bar.currentMessage()
    assert not description.isVisible()
    bar.clearMessage()
    assert description.isVisible()
