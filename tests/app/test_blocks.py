import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog

from gradloom.app.canvas.tools.anatomy_window import AnatomyWindow
from gradloom.app.session.editing import edits
from gradloom.core.document.search_space import CategoricalDistribution, Hyperparameter
from gradloom.core.formats.document_file import encode_document

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def select_all(editor):
    editor.canvas.setFocus()
    editor.workspace.select(editor.workspace.graph.nodes)


def first_dense(editor):
    return editor.workspace.graph.of_type("Dense")[0]


def test_grouping_and_ungrouping_by_keys_leave_the_nodes_where_they_were(digits):
    places, edges = dict(digits.document.positions), digits.edges()
    select_all(digits)
    digits.press(Qt.Key.Key_G, CONTROL)
    assert digits.workspace.selection == {digits.node("block").id}
    assert digits.edges() != edges
    digits.press(Qt.Key.Key_G, CONTROL | SHIFT)
    assert (dict(digits.document.positions), digits.edges()) == (places, edges)


def test_grouping_during_a_run_gives_the_losses_of_an_undisturbed_one(launch):
    weights = []
    for is_grouped in (False, True):
        editor = launch()
        editor.open("example:digits")
        editor.training.train()
        if is_grouped:
            editor.wait(lambda e=editor: e.training.progress.step)
            select_all(editor)
            editor.blocks.group()
        editor.wait(lambda e=editor: e.training.phase.name == "FINISHED" and e.training.is_settled)
        assert bool(editor.document.graph.subgraphs) == is_grouped
        weights.append({key[:2]: value for key, value in editor.document.values.items()})
    for key, value in weights[0].items():
        np.testing.assert_allclose(weights[1][key], value, atol=1e-5)


def test_a_block_that_takes_the_target_warns_about_predicting(launch):
    editor = launch()
    editor.open("example:unstable")
    select_all(editor)
    editor.blocks.group()
    assert "Predicting now needs" in editor.notice


def test_looking_inside_changes_nothing_until_the_layer_is_expanded(digits):
    layer = first_dense(digits)
    digits.document.search_space.put(
        Hyperparameter(layer.id, "units"), CategoricalDistribution((4, 8))
    )
    before = encode_document(digits.document)
    digits.select(layer.name)
    digits.press(Qt.Key.Key_I)
    shown = {item.face.name for item in digits.dialog(AnatomyWindow).image.nodes.values()}
    assert shown == {"x", "weight", "MatMul_1", "bias", "Add_1", "output"}
    assert encode_document(digits.document) == before
    digits.click("anatomy_expand")
    assert f"no longer varies the units of '{layer.name}'" in digits.notice
    assert digits.node(f"{layer.name}_weight").type == "Parameter"
    assert digits.edges()
    assert not digits.workspace.analysis.errors
    digits.workspace.undo_stack.undo()
    assert encode_document(digits.document) == before


def test_a_saved_block_reaches_another_window_and_can_be_removed(digits, launch):
    before, name = encode_document(digits.document), "../my <b>net"
    select_all(digits)
    digits.blocks.saved.ask_to_save()
    dialog = digits.dialog(QInputDialog)
    dialog.setTextValue(name)
    dialog.accept()
    assert encode_document(digits.document) == before
    (Path(os.environ["GRADLOOM_DATA_DIR"]) / "blocks" / "torn.gradloom.json").write_text("{")
    other = launch()
    other.click("welcome_new")
    palette = other.node_palette
    other.wait(lambda: "'torn' is skipped" in other.notice)
    assert palette.block_names == [name]
    palette.block_chosen.emit(name)
    assert other.node(name).type == "Call"
    assert len(other.document.graph.subgraphs[name].of_type("Dense")) == 2
    palette.removal_requested.emit(name)
    assert palette.block_names == []


def test_a_block_that_is_undone_during_a_run_comes_back_with_what_it_learned(digits):
    document, workspace = digits.document, digits.workspace
    document.training = replace(document.training, epochs=1_000_000)
    source = first_dense(digits)
    (reader,) = workspace.graph.children(source.id)
    edits.add_after(workspace, "LayerNorm", source.id)
    digits.blocks.saved.save("Norm")
    workspace.undo_stack.undo()
    digits.select(source.name)
    digits.press(Qt.Key.Key_Tab)
    QTest.keyClicks(digits.window.focusWidget(), "Norm")
    digits.press(Qt.Key.Key_Return)
    call = digits.node("Norm").id
    edits.connect(workspace, call, reader, 0)
    digits.training.train()
    digits.wait(lambda: digits.training.is_ahead)
    digits.training.pause()
    for _ in range(2):
        workspace.undo_stack.undo()
    digits.wait(lambda: digits.training.is_settled)
    workspace.undo_stack.redo()
    assert any(call in key.calls for key in document.moments)


def test_another_call_of_a_tall_block_does_not_cover_it(editor):
    graph = editor.workspace.graph
    for row in range(8):
        edits.add_node(editor.workspace, "Input", (0, 130 * row))
        edits.add_from(editor.workspace, "ReLU", (230, 130 * row), *editor.workspace.selection)
    editor.workspace.select(node.id for node in graph.of_type("ReLU"))
    editor.blocks.group()
    editor.blocks.reuse(share=True)
    first, second = (editor.scene.nodes[call.id].area for call in graph.of_type("Call"))
    assert not first.intersects(second)
