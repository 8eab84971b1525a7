from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

from gradloom.app.files.recent import recent_files

SAVED = """[{"type": "Input", "name": "x", "pre": [], "shape": [1, 2], "data": [1, -2]},
{"type": "ScalarMul", "name": "<b>y", "pre": [0], "shape": [1, 2], "data": [3, -6]}]"""


def test_a_dropped_model_opens_unsaved_with_its_notes_and_is_never_overwritten(launch, tmp_path):
    original, driver = tmp_path / "model.txt", launch()
    original.write_text(SAVED)
    driver.drop_files(original)
    driver.wait(lambda: driver.session.has_document)
    assert driver.item("x").x() < driver.item("<b>y").x()
    assert "'<b>y' has scalar = 3" in driver.find("exchange_notes").toPlainText()
    assert (driver.workspace.path, driver.workspace.is_modified) == (None, True)
    assert recent_files()[0] == original
    driver.files._save_to(original, lambda: None)
    assert "imported from" in driver.dialog(QMessageBox).informativeText()
    assert original.read_text() == SAVED


def test_a_truncated_model_leaves_the_document_alone(digits, tmp_path):
    (tmp_path / "cut.json").write_text(SAVED[:100])
    document = digits.document
    digits.open(tmp_path / "cut.json")
    digits.wait(lambda: "cut short" in digits.notice)
    assert digits.document is document


def test_an_export_reports_its_largest_difference(digits, tmp_path):
    digits.trigger("export_onnx")
    digits.accept_file()
    digits.wait(lambda: not digits.exchanging.is_exporting)
    assert "largest difference" in digits.find("exchange_summary").text()
    assert (tmp_path / "digits.onnx").exists()


def test_weights_beside_a_new_module_are_not_replaced_unasked(digits, tmp_path):
    (tmp_path / "digits.safetensors").write_text("other weights")
    digits.trigger("export_pytorch")
    digits.accept_file()
    digits.answer("Cancel")
    assert not digits.exchanging.is_exporting


def test_the_selected_layers_freeze_and_thaw_together(digits):
    def trainable():
        return [node.settings["trainable"] for node in digits.workspace.graph.of_type("Dense")]

    digits.workspace.select(digits.workspace.graph.nodes)
    for expected in ([False, False], [True, True]):
        digits.press(Qt.Key.Key_F, Qt.KeyboardModifier.ShiftModifier)
        assert trainable() == expected
        marked = [item.face.name for item in digits.scene.nodes.values() if item.face.is_frozen]
        assert len(marked) == expected.count(False)
    digits.click("undo")
    assert trainable() == [False, False]


def test_only_an_exports_own_weights_are_replaced_unasked(digits, tmp_path):
    def export():
        digits.exchanging._confirm(tmp_path / "digits.py", "pytorch")

    weights = tmp_path / "digits.safetensors"
    (tmp_path / "digits.py").write_text("theirs, which the file dialog has asked about")
    weights.write_text("other weights")
    export()
    digits.answer("Replace")
    digits.wait(lambda: not digits.exchanging.is_exporting)
    assert b"gradloom.weights" in weights.read_bytes()
    export()
    assert digits.exchanging.is_exporting
    digits.wait(lambda: not digits.exchanging.is_exporting)
