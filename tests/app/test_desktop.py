import os
import struct
from collections import Counter
from pathlib import Path

import pytest
from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtTest import QTest

from gradloom.app.files.recent import recent_files, remember_file
from gradloom.app.system.preferences import preferences
from gradloom.app.widgets.theme import choose_theme, theme
from gradloom.app.window import desktop
from gradloom.app.window.command_palette import CommandPalette
from gradloom.app.window.menu_entries import menu_entries
from gradloom.core.formats.document_file import save_document
from gradloom.core.formats.examples import open_document

CTRL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
LEFT = Qt.MouseButton.LeftButton


def command(editor, text):
    editor.press(Qt.Key.Key_P, CTRL | SHIFT)
    (palette,) = [p for p in editor.window.findChildren(CommandPalette) if p.isVisible()]
    QTest.keyClicks(palette.field, text)
    QTest.keyClick(palette.field, Qt.Key.Key_Return)
    editor.settle()


def test_no_two_shortcuts_collide(editor):
    window = editor.window
    bound = [keys for a in window.findChildren(QAction) for keys in a.shortcuts()]
    bound += [s.key() for s in window.findChildren(QShortcut) if s.parent().window() is window]
    bound += [QKeySequence.mnemonic(menu.text()) for menu in window.menuBar().actions()]
    counts = Counter(keys.toString() for keys in bound)
    assert [keys for keys, count in counts.items() if count > 1 or not keys] == []


def test_every_action_is_in_a_menu_and_has_help(editor):
    entries = list(menu_entries(editor.window.menuBar()))
    assert set(editor.window.menus.actions.values()) <= {entry.action for entry in entries}
    assert [entry.title for entry in entries if not entry.help] == []


def test_the_palette_reaches_examples_panels_and_themes(launch, qapp, monkeypatch):
    monkeypatch.delenv("GRADLOOM_THEME", raising=False)
    editor = launch()
    command(editor, "train")
    assert editor.notice == "'Train' cannot be used just now."
    command(editor, "xor")
    assert editor.workspace.name == "xor"
    command(editor, "panels inspector")
    assert editor.window.docks["Inspector"].isHidden()
    command(editor, "reset layuot")
    assert editor.window.docks["Inspector"].isVisible()
    command(editor, "theme light")
    choose_theme("dark")
    desktop.set_up(qapp)
    remembered = theme().name
    choose_theme("system")
    assert remembered == "light"


def test_shortcuts_are_found_by_key(editor):
    editor.press(Qt.Key.Key_Slash, Qt.KeyboardModifier.ControlModifier)
    QTest.keyClicks(editor.find("shortcut_search"), "ctrl+shift+z")
    rows = editor.find("shortcut_table").findItems("*", Qt.MatchWildcard | Qt.MatchRecursive)
    assert [row.text(0) for row in rows if not row.isHidden()] == ["Edit", "Redo"]


def test_a_dropped_graph_opens_and_is_offered_again_after_closing(launch, tmp_path):
    path = tmp_path / "R&D.gradloom.json"
    save_document(open_document("example:xor"), path)
    editor = launch()
    editor.drop_files(path)
    assert editor.workspace.path == path
    titles = [entry.title for entry in menu_entries(editor.window.menuBar())]
    assert "Open Recent: R&D.gradloom.json" in titles
    editor.press(Qt.Key.Key_W, CTRL)
    assert editor.window.windowTitle() == "[*]Gradloom"
    assert editor.window.docks["Nodes"].isHidden()
    editor.click("recent_0")
    assert editor.workspace.path == path
    assert editor.window.docks["Nodes"].isVisible()


def test_closing_asks_about_unsaved_work(editor):
    editor.drop("Dense", 200, 100)
    editor.press(Qt.Key.Key_W, CTRL)
    editor.answer("Cancel")
    assert editor.session.has_document
    assert editor.document.graph.nodes


def test_recent_files_are_few_distinct_and_there(tmp_path):
    paths = [tmp_path / f"{n}, é.json" for n in range(12)]
    for path in [*paths, paths[5]]:
        path.touch()
        remember_file(path)
    paths[11].unlink()
    assert recent_files() == [paths[n] for n in (5, 10, 9, 8, 7, 6, 4, 3, 2)]


def test_the_layout_is_remembered_and_can_be_reset(editor, launch):
    window = editor.window
    window.docks["Gradients"].close()
    window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, window.docks["Inspector"])
    window.close()
    launch().window.close()  # at the welcome view, which has no panels to remember
    again = launch()
    again.click("welcome_new")
    window, docks = again.window, again.window.docks
    assert [title for title in docks.applying if docks[title].isHidden()] == ["Gradients"]
    assert window.dockWidgetArea(docks["Inspector"]) == Qt.DockWidgetArea.LeftDockWidgetArea
    window.window_layout.reset()
    assert docks["Gradients"].isVisible()
    assert window.dockWidgetArea(docks["Inspector"]) == Qt.DockWidgetArea.RightDockWidgetArea
    beside = {dock.windowTitle() for dock in window.tabifiedDockWidgets(docks["Accuracy"])}
    assert beside == {"Loss", "Gradients", "Problems"}


def test_a_window_whose_screen_has_gone_comes_back(launch):
    window = launch().window
    window.setGeometry(9000, 9000, 700, 600)
    window.close()
    window = launch().window
    window.window_layout.show_window()
    assert window.height() == 600
    assert window.screen().geometry().contains(window.geometry().center())


@pytest.mark.parametrize("damage", ["bytes", "types", "old layout", "unwritable"])
def test_damaged_preferences_are_harmless(launch, monkeypatch, damage):
    file = Path(os.environ["GRADLOOM_CONFIG_DIR"]) / "preferences.ini"
    file.parent.mkdir()
    if damage == "bytes":
        file.write_bytes(bytes(range(256)))
    elif damage == "types":
        file.write_text("recent_files=7\ntheme=a,b\n[window]\npanels=x\ngeometry=@ByteArray(x)\n")
    elif damage == "old layout":
        preferences().setValue("window/panels", QByteArray(struct.pack(">ii", 0xFF, 1)))
    else:
        file.touch()
        monkeypatch.setenv("GRADLOOM_CONFIG_DIR", str(file))
    editor = launch()
    editor.window.window_layout.show_window()
    editor.click("welcome_new")
    docks = editor.window.docks
    assert not any(docks[title].isHidden() for title in docks.applying)
    assert editor.window.close()


def test_the_summary_sorts_selects_and_follows_edits(launch):
    editor = launch()
    editor.open("example:resnet")
    command(editor, "summary")
    table = editor.find("summary_table")
    before = int(table.topLevelItem(0).text(3).replace(",", ""))
    table.header().setSortIndicator(3, Qt.SortOrder.AscendingOrder)
    names = [table.topLevelItem(row).text(0) for row in range(6)]
    assert names == ["Total", "block 1", "block 2", "block 3", "stem", "scores"]
    editor.workspace.edit(
        "Set", lambda: editor.document.set_settings(editor.node("stem").id, {"bias": False})
    )
    editor.settle()
    assert table.topLevelItem(0).text(3) == f"{before - 12:,}"
    block = table.topLevelItem(2)
    block.setExpanded(True)
    QTest.mouseClick(table.viewport(), LEFT, pos=table.visualItemRect(block.child(0)).center())
    assert [caller.name for caller in editor.workspace.scope.callers] == ["block 2"]
    assert editor.workspace.selection == {editor.node("convolution 1").id}


def test_a_notice_covers_no_node_of_a_fitted_graph(digits):
    digits.workspace.notify("warning", "A message that takes a good part of the width. " * 2)
    notice = digits.window.pages.notice
    corner = digits.canvas.mapFromGlobal(notice.mapToGlobal(notice.rect().topLeft()))
    assert not set(digits.canvas.items(notice.rect().translated(corner))) & {
        *digits.scene.nodes.values()
    }


def test_the_feed_counts_the_chosen_columns(launch, tmp_path):
    table = tmp_path / "table.csv"
    rows = (f"{n * 7 % 11}.5,{n % 5}.25,{n * 3 % 13}.5,{n % 7}.5,{n * n % 17}.1" for n in range(60))
    table.write_text("a,b,c,d,y\n" + "\n".join(rows))
    editor = launch()
    editor.drop_files(table)
    editor.run("build_and_train")
    editor.training.pause()
    editor.settle()
    (node,) = [
        n for n in editor.document.graph.of_type("Input") if n.settings["feed"] == "features"
    ]
    editor.workspace.select([node.id])
    assert editor.find("setting_feed").currentText() == "Features (4)"
    narrowed = editor.workspace.data.bound("features", ("a", "c"))
    editor.workspace.edit("Bind", lambda: editor.document.set_settings(node.id, narrowed))
    assert editor.find("setting_feed").currentText() == "Features (2 of 4 columns)"
