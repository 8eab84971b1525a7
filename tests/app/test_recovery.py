"""Saving, autosaving and recovering, within one process."""

import errno
import os
import shutil

import numpy as np
import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QMessageBox

from gradloom.app.files import files
from gradloom.app.files.autosaves import abandoned, recovery_folder
from gradloom.core.document.document import Document
from gradloom.core.document.lesson import LessonProgress
from gradloom.core.document.sources import FileData
from gradloom.core.formats.document_file import encode_document, load_document, save_document
from gradloom.core.graph.keys import LeafKey


def add(editor, name):
    editor.workspace.edit("Add", lambda: editor.document.graph.add_node("ReLU", name))


def names(document):
    return set(document.graph.nodes.by_name)


def autosave(editor):
    for _ in range(2):  # one may have been under way
        editor.recovery.autosave()
        editor.wait(lambda: not editor.recovery.is_writing)


def left_by_a_dead_window():
    """A copy of the only autosave folder, without its lock."""
    (folder,) = [path for path in recovery_folder().iterdir() if path.is_dir()]
    return shutil.copytree(folder, recovery_folder() / "dead")


@pytest.fixture
def saved(editor, tmp_path):
    add(editor, "first")
    editor.click("save")
    editor.accept_file(tmp_path / "net.json")
    return editor


def test_a_live_windows_work_is_not_offered_and_goes_with_a_save(saved, launch):
    add(saved, "second")
    autosave(saved)
    assert list(recovery_folder().glob("*/[0-9]*.json"))
    assert not launch().recovery.offer()
    saved.files.save()
    saved.wait(lambda: not list(recovery_folder().iterdir()))


def test_progress_in_a_lesson_is_autosaved(saved):
    add(saved, "second")
    autosave(saved)
    before = set(recovery_folder().glob("*/[0-9]*.json"))
    saved.document.lesson_progress = LessonProgress(step=1)
    autosave(saved)
    assert len(set(recovery_folder().glob("*/[0-9]*.json")) - before) == 1


def test_opening_a_file_offers_its_work_and_falls_back_from_a_damaged_autosave(saved, launch):
    for name in ("second", "third", "fourth"):
        add(saved, name)
        autosave(saved)
    older, newest = sorted(left_by_a_dead_window().glob("[0-9]*.json"))
    newest.write_bytes(older.read_bytes()[:50])
    other = launch()
    other.files.open_path(saved.workspace.path)
    other.answer("Recover")
    assert names(other.document) == {"first", "second", "third"}
    assert "damaged" in other.notice
    assert (other.workspace.path, other.workspace.is_modified) == (saved.workspace.path, True)
    assert not abandoned()


@pytest.mark.parametrize(("answer", "left"), [("Later", 1), ("Discard", 0), ("Recover", 0)])
def test_untitled_work_is_offered_with_its_data_path(editor, launch, tmp_path, answer, left):
    source = FileData(tmp_path.resolve() / "rows.csv")
    editor.workspace.edit("Data", lambda: setattr(editor.document, "data_source", source))
    autosave(editor)
    left_by_a_dead_window()
    other = launch()
    assert other.recovery.offer()
    other.answer(answer)
    assert len(abandoned()) == left
    assert other.document.data_source == (source if answer == "Recover" else None)


def test_a_failing_autosave_warns_once(editor):
    recovery_folder().parent.mkdir(exist_ok=True)
    recovery_folder().write_text("a file is in the way")
    warnings = []
    editor.workspace.noticed.connect(lambda _, message: warnings.append(message))
    for name in ("first", "second"):
        add(editor, name)
        autosave(editor)
    (warning,) = warnings
    assert "Autosave is failing" in warning


def test_a_full_disk_leaves_the_old_file_and_offers_save_as(saved, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.workspace.path.read_bytes()
    add(saved, "second")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        saved.click("save")
    assert "No space left" in saved.dialog(QMessageBox).informativeText()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    saved.answer("Save As…")
    field = saved.dialog(QFileDialog).findChild(QLineEdit, "fileNameEdit")
    field.selectAll()
    QTest.keyClicks(field, "other.json")
    saved.accept_file()
    assert names(load_document(tmp_path / "other.json")) == {"first", "second"}


@pytest.mark.parametrize(
    ("answer", "on_disk", "shown"),
    [("Cancel", "theirs", "ours"), ("Overwrite", "ours", "ours"), ("Reload", "theirs", "theirs")],
)
def test_a_file_changed_on_disk_is_noticed(saved, answer, on_disk, shown):
    path = saved.workspace.path
    theirs = load_document(path)
    theirs.graph.add_node("ReLU", "theirs")
    save_document(theirs, path)
    add(saved, "ours")
    saved.click("save")
    saved.answer(answer)
    assert names(load_document(path)) == {"first", on_disk}
    assert names(saved.document) == {"first", shown}


def test_a_large_save_runs_beside_the_window_and_later_edits_stay_unsaved(digits, tmp_path):
    digits.run("step")
    document, path, used = digits.document, tmp_path / "large.json", []
    key = LeafKey(digits.node("hidden").id, "weight")
    document.values.put(key, np.random.default_rng(0).random((64, 4000), np.float32))
    assert not files.is_quick_to_write(document)
    expected = encode_document(document, tmp_path)
    digits.files.used.connect(used.append)
    digits.click("save")
    digits.accept_file(path)
    assert digits.files.is_saving
    add(digits, "late")
    digits.wait(lambda: used)
    assert path.read_bytes() == expected
    assert digits.workspace.is_modified
    digits.files.save()
    digits.files.save()
    digits.wait(lambda: len(used) == 3)
    assert not digits.workspace.is_modified


@pytest.fixture
def large(tmp_path, monkeypatch):
    """A graph file with a tensor file, and the weights in it."""
    monkeypatch.setenv("GRADLOOM_CACHE_DIR", str(tmp_path / "cache"))
    document, weights = Document(), np.random.default_rng(0).random((2100, 2100), np.float32)
    table = document.graph.add_node("Parameter", "table", {"shape": weights.shape})
    document.values.put(LeafKey(table.id), weights)
    save_document(document, tmp_path / "large.json")
    return tmp_path / "large.json", weights


def test_large_weights_are_pasted_autosaved_and_recovered_without_a_copy(large, launch):
    (path, weights), editor, other = large, launch(), launch()
    (stored,) = path.parent.glob("*.safetensors")
    editor.files.open_path(path)
    editor.clipboard.select_all()
    editor.clipboard.copy()
    editor.clipboard.paste()
    autosave(editor)
    (kept,) = left_by_a_dead_window().glob("*.safetensors")
    assert kept.stat().st_mtime_ns == stored.stat().st_mtime_ns
    assert other.recovery.offer()
    other.answer("Recover")
    other.clipboard.paste()
    other.files.save()
    other.wait(lambda: not other.workspace.is_modified)
    values = load_document(path).values.values()
    assert [np.array_equal(value, weights) for value in values] == [True] * 3
    assert list(path.parent.glob("*.safetensors")) == [stored]


def test_a_graph_without_its_tensor_file_opens_and_is_not_saved_over(large, launch):
    path, editor = large[0], launch()
    (stored,), text = path.parent.glob("*.safetensors"), path.read_bytes()
    stored.unlink()
    editor.files.open_path(path)
    assert (names(editor.document), stored.name in editor.notice) == ({"table"}, True)
    editor.select("table")
    editor.click("save")
    editor.dialog(QFileDialog).fileSelected.emit(str(path))
    assert "without its weights" in editor.dialog(QMessageBox).informativeText()
    assert path.read_bytes() == text
    assert [finding.code for finding in editor.workspace.analysis.errors] == ["missing-weights"]
    editor.trigger("reset")
    assert not editor.workspace.analysis.errors


def test_an_autosave_whose_tensor_file_is_gone_still_gives_the_graph(large, launch):
    editor = launch()
    editor.files.open_path(large[0])
    add(editor, "late")
    editor.recovery.autosave_now()
    next(left_by_a_dead_window().glob("*.safetensors")).unlink()
    assert editor.recovery.offer()
    editor.answer("Recover")
    editor.answer("Discard")
    assert (names(editor.document), editor.workspace.path) == ({"table", "late"}, None)
    assert "not its weights" in editor.notice
