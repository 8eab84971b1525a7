import json

import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QListView, QMessageBox

from gradloom.core.document.document import Document
from gradloom.core.formats.document_file import load_document, save_document


@pytest.fixture
def unsaved(editor):
    editor.drop("ReLU", 200, 100)
    return editor


@pytest.mark.parametrize(("answer", "nodes_left"), [("Cancel", 1), ("Discard", 0)])
def test_new_asks_about_unsaved_changes(unsaved, answer, nodes_left):
    unsaved.click("new")
    unsaved.answer(answer)
    assert len(unsaved.document.graph.nodes) == len(unsaved.scene.nodes) == nodes_left


def test_closing_can_save_first(unsaved, tmp_path):
    assert not unsaved.window.close()
    unsaved.answer("Save")
    unsaved.accept_file(tmp_path / "net")
    unsaved.wait(unsaved.window.isHidden)
    assert "ReLU_1" in load_document(tmp_path / "net.gradloom.json").graph.nodes.by_name


def test_a_failed_save_keeps_the_window_and_its_changes(unsaved, tmp_path):
    unsaved.workspace.path = tmp_path / "gone" / "net.json"
    unsaved.window.close()
    unsaved.answer("Save")
    unsaved.settle()
    assert "net.json" in unsaved.notice
    assert unsaved.window.isVisible()
    assert unsaved.window.isWindowModified()


def test_the_title_follows_saving_editing_and_undoing(unsaved):
    unsaved.click("save")
    unsaved.accept_file()
    assert unsaved.window.windowTitle().startswith("untitled.gradloom.json")
    unsaved.drop("Tanh", 200, 300)
    assert unsaved.window.isWindowModified()
    unsaved.click("undo")
    assert not unsaved.window.isWindowModified()


def test_a_broken_file_is_explained_and_the_document_stays(digits, tmp_path):
    (tmp_path / "cut.json").write_text('{"format": "gradloom", "version": 1, "nodes": [')
    document = digits.document
    digits.click("open")
    digits.accept_file(tmp_path / "cut.json")
    assert "cut.json" in digits.notice
    assert digits.document is document


def test_a_hand_written_file_replaces_the_scene_and_is_laid_out(digits, tmp_path):
    nodes = [{"name": "x", "type": "Input"}, {"name": "odd", "type": "FromTheFuture"}]
    edges = [{"source": "x", "target": "odd", "port": 1}]
    contents = {"format": "gradloom", "version": 1, "nodes": nodes, "edges": edges}
    (tmp_path / "hand.json").write_text(json.dumps(contents))
    digits.select("hidden")
    digits.open(tmp_path / "hand.json")
    assert digits.edges() == {("x", "odd", 1)}
    assert digits.scene.selectedItems() == []
    assert digits.item("x").sceneBoundingRect().right() < digits.item("odd").x()
    (wire,) = digits.scene.edges.values()
    assert wire.path().currentPosition() == digits.item("odd").port_position(1)
    digits.select("odd")
    assert digits.find("node_name").text() == "odd"
    assert not digits.workspace.is_modified


def test_a_typed_path_into_the_shown_folder_opens_its_file(digits, tmp_path):
    path = tmp_path / "typed.json"
    save_document(digits.document, path)
    digits.files.load(path)
    before = digits.document
    digits.click("open")
    dialog = digits.dialog(QFileDialog)
    field = dialog.findChild(QLineEdit, "fileNameEdit")
    dialog.activateWindow()
    field.setFocus()
    digits.wait(field.hasFocus)
    view = dialog.findChild(QListView, "listView")
    digits.wait(lambda: view.model().rowCount(view.rootIndex()) > 0)
    for letter in str(path):
        QTest.keyClick(field, letter)
        QTest.qWait(10)  # Qt lists each folder in the background
    assert len(view.selectionModel().selection()) == 1  # the file, and no folder on the way
    assert dialog.selectedFiles() == [str(path)]
    dialog.accept()
    assert digits.document is not before


@pytest.mark.parametrize(("answer", "is_opened"), [("Cancel", False), ("Discard", True)])
def test_open_asks_about_unsaved_changes_once_a_file_is_chosen(
    unsaved, tmp_path, answer, is_opened
):
    save_document(Document(), tmp_path / "other.json")
    unsaved.click("open")
    assert not unsaved.window.findChildren(QMessageBox)
    unsaved.accept_file(tmp_path / "other.json")
    unsaved.answer(answer)
    assert (unsaved.workspace.name == "other.json") == is_opened
    assert ("ReLU_1" in unsaved.document.graph.nodes.by_name) != is_opened


def test_open_can_save_first(unsaved, tmp_path):
    save_document(Document(), tmp_path / "other.json")
    unsaved.click("open")
    unsaved.accept_file(tmp_path / "other.json")
    unsaved.answer("Save")
    unsaved.accept_file(tmp_path / "net")
    unsaved.wait(lambda: unsaved.workspace.name == "other.json")
    assert "ReLU_1" in load_document(tmp_path / "net.gradloom.json").graph.nodes.by_name


def test_a_document_opens_unmodified_after_one_that_was_trained_but_never_edited(editor):
    workspace = editor.workspace
    workspace.open(Document(), "trained")
    workspace.mark_modified()
    workspace.open(Document(), "next")
    assert not workspace.is_modified
    assert not editor.window.isWindowModified()
