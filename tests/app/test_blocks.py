import os
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QInputDialog

from gradloom.app.panels.anatomy_window import AnatomyWindow
from gradloom.core.formats.document_file import encode_document

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def select_all(editor):
    editor.canvas.setFocus()
    editor.workspace.select(editor.workspace.graph.nodes)


def first_dense(editor):
    return editor.workspace.graph.of_type("Dense")[0]


def test_grouping_and_ungrouping_by_keys_leave_the_nodes_where_they_were(digits):
    places, wires = dict(digits.document.positions), digits.wires()
    select_all(digits)
    digits.press(Qt.Key.Key_G, CONTROL)
    assert digits.workspace.selection == {digits.node("block").id}
    assert digits.wires() != wires
    digits.press(Qt.Key.Key_G, CONTROL | SHIFT)
    assert (dict(digits.document.positions), digits.wires()) == (places, wires)


def test_grouping_during_a_run_gives_the_losses_of_an_undisturbed_one(launch):
    weights = []
    for is_grouped in (False, True):
        editor = launch()
        editor.open("example:digits")
        editor.training.train()
        if is_grouped:
            editor.wait(lambda e=editor: e.training.progress.step)
            select_all(editor)
            editor.window.blocks.group()
        editor.wait(lambda e=editor: e.training.phase.name == "FINISHED" and e.training.is_settled)
        assert bool(editor.document.graph.subgraphs) == is_grouped
        weights.append({key[:2]: value for key, value in editor.document.values.items()})
    for key, value in weights[0].items():
        np.testing.assert_allclose(weights[1][key], value, atol=1e-5)


def test_a_block_that_takes_the_target_warns_about_predicting(launch):
    editor = launch()
    editor.open("example:unstable")
    select_all(editor)
    editor.window.blocks.group()
    assert "Predicting now needs" in editor.notice


def test_looking_inside_changes_nothing_until_the_layer_is_expanded(digits):
    before, layer = encode_document(digits.document), first_dense(digits)
    digits.select(layer.name)
    digits.press(Qt.Key.Key_I)
    shown = {item.face.name for item in digits.dialog(AnatomyWindow).picture.nodes.values()}
    assert shown == {"x", "weight", "MatMul_1", "bias", "Add_1", "output"}
    assert encode_document(digits.document) == before
    digits.click("anatomy_expand")
    assert digits.node(f"{layer.name}_weight").type == "Parameter"
    assert digits.wires()
    assert not digits.workspace.analysis.errors
    digits.workspace.undo_stack.undo()
    assert encode_document(digits.document) == before


def test_a_saved_block_reaches_another_window_and_can_be_removed(digits, launch):
    before, name = encode_document(digits.document), "../my <b>net"
    select_all(digits)
    digits.window.blocks.ask_to_save()
    dialog = digits.dialog(QInputDialog)
    dialog.setTextValue(name)
    dialog.accept()
    assert encode_document(digits.document) == before
    (Path(os.environ["GRADLOOM_DATA_DIR"]) / "blocks" / "torn.gradloom.json").write_text("{")
    other = launch()
    other.click("welcome_new")
    blocks = other.window.blocks
    assert blocks.saved_names() == [name]
    other.wait(lambda: "'torn' is skipped" in other.notice)
    blocks.add_saved(name, (0, 0))
    assert other.node(name).type == "Call"
    assert len(other.document.graph.subgraphs[name].of_type("Dense")) == 2
    blocks.remove_saved(name)
    assert blocks.saved_names() == []
