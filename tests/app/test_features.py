"""A feature is one module, and one line in the list of features."""

import pytest
from PySide6.QtCore import Qt

from gradloom.app.window import features
from gradloom.app.window.menu_entries import menu_entries

COUNTER = """
from PySide6.QtWidgets import QLabel

from gradloom.app.widgets.contributions import Action, Menu, Panel, Place


def contribute(session, parent):
    workspace, count = session.workspace, QLabel(objectName="count")
    workspace.selection_changed.connect(lambda: count.setNum(len(workspace.selection)))
    yield Panel("Count", count, Place.RIGHT)
    yield Action(
        "select_none",
        "Select None",
        lambda: workspace.select([]),
        (Menu("Edit", "3_select"),),
        ("Ctrl+Shift+A",),
        help="Clear the selection",
        is_enabled=lambda: bool(workspace.selection),
    )
"""


@pytest.fixture
def editor(launch, tmp_path, monkeypatch):
    (tmp_path / "counter_feature.py").write_text(COUNTER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(features, "FEATURES", [*features.FEATURES, "counter_feature"])
    driver = launch()
    driver.open("example:xor")
    return driver


def test_one_file_and_one_line_add_a_panel_and_an_action(editor):
    window = editor.window
    entries = {entry.title: entry for entry in menu_entries(window.menuBar())}
    assert "Panels: Count" in entries
    assert window.docks["Count"] in window.tabifiedDockWidgets(window.docks["Inspector"])
    titles = list(entries)
    assert titles[titles.index("Select All") + 1] == "Select None"
    assert not entries["Select None"].action.isEnabled()

    window.docks["Count"].bring_up()
    editor.select("hidden")
    assert editor.find("count").text() == "1"
    editor.press(Qt.Key.Key_A, Qt.ControlModifier | Qt.ShiftModifier)
    assert editor.find("count").text() == "0"
