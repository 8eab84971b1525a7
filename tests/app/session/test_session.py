"""Opening, editing, undo, analysis and choosing data, with no window."""

import subprocess
import sys
from pathlib import Path

from gradloom.app.session.editing import edits
from gradloom.app.session.session import SaveGuard
from gradloom.core.document.sources import BundledData, FileData
from gradloom.core.formats.document_file import encode_document, save_document

WITHOUT_WIDGETS = """
import sys
from PySide6.QtCore import QCoreApplication
from gradloom.app.session.session import Session
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.engine import EngineWorker

application = QCoreApplication([])
session = Session(Worker(EngineWorker), Worker(DataReader), Worker(Analyst))
document = session.workspace.document
session.workspace.edit("Seed", lambda: document.reseed(7))
session.undo()
session.close()
print(document.training.seed, "PySide6.QtWidgets" in sys.modules)
"""


def test_a_session_needs_no_widgets():
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_WIDGETS], text=True)
    assert output.split() == ["0", "False"]


def test_an_edit_is_analysed_undone_and_redone(digits):
    session, before = digits.session, encode_document(digits.document)

    def has_errors():
        digits.settle()
        return any(finding.severity == "error" for finding in session.diagnosis.findings)

    digits.workspace.select([digits.node("activation").id])
    edits.delete(digits.workspace, digits.workspace.selection, [])
    assert has_errors()
    assert digits.workspace.is_modified
    assert not digits.workspace.selection
    session.undo()
    assert not has_errors()
    assert encode_document(digits.document) == before
    assert not digits.workspace.is_modified
    session.redo()
    assert has_errors()


def test_choosing_data_rebinds_the_inputs_in_one_undo_step(digits):
    def shapes():
        return {node.settings["shape"] for node in digits.document.graph.of_type("Input")}

    before = shapes()
    digits.do(lambda: digits.session.data.choose(BundledData("spirals")))
    assert ("batch", 2) in shapes() - before
    digits.do(digits.session.undo)
    assert shapes() == before
    assert digits.workspace.data.rows == 1797


def test_data_that_cannot_be_read_changes_nothing(digits, tmp_path):
    digits.do(lambda: digits.session.data.choose(FileData(tmp_path / "gone.csv")))
    assert "gone.csv" in digits.notice
    assert not digits.workspace.is_modified
    assert digits.workspace.data.rows == 1797


def test_models_are_opened_and_anything_else_is_imported(editor):
    opened, imported = [], []
    editor.session.open_requested.connect(opened.append)
    editor.session.import_requested.connect(imported.append)
    save_document(editor.document, "net.json")
    Path("rows.csv").write_text("a,b\n1,2\n")
    for spec in ("example:xor", "net.json", "rows.csv"):
        editor.session.open(spec)
    assert opened == ["example:xor", "net.json"]
    assert [path.name for path in imported] == ["rows.csv"]


def test_a_document_closes_only_once_the_guard_agrees(digits):
    session, waiting = digits.session, []
    session.guard = SaveGuard()
    session.guard.when_safe = waiting.append
    session.close_document()
    assert session.has_document
    assert session.can_run
    waiting.pop()()
    assert not session.has_document
    assert not session.can_run
