"""Optimizer groups are set up in their window, and each change is one undo step."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from gradloom.core import Adam
from gradloom.core.document.state import Group
from tests.core.training.gans import gan, groups_by_node, ungrouped


def enter(editor, name, text):
    field = editor.find(name)
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


def test_groups_are_made_tuned_and_undone(editor, tmp_path):
    ungrouped(gan()).save(path := tmp_path / "gan.gradloom.json")
    editor.open(path)
    editor.trigger("optimizer_groups")
    editor.click("add_group")
    expected = groups_by_node(gan()._document)
    assert groups_by_node(editor.document) == expected

    enter(editor, "group_2_lr", "0.5")
    enter(editor, "group_2_name", "discriminator")
    assert "already a group" in editor.notice
    editor.click("group_2_move")
    assert editor.document.training.optimizer == Adam(0.5)
    assert editor.document.training.groups == (Group("generator"), Group("discriminator", Adam()))

    editor.find("group_members").topLevelItem(4).setCheckState(1, Qt.CheckState.Checked)
    editor.qtbot.waitUntil(lambda: groups_by_node(editor.document) != expected)
    assert groups_by_node(editor.document)["on fake"] == "generator"  # it shares its weights
    for _ in range(4):
        editor.trigger("undo")
    assert not groups_by_node(editor.document)
    assert not editor.document.training.groups
