"""Cut, copy, paste and duplicate, within a window and between two."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

from gradloom.core.formats.document_file import encode_document
from gradloom.core.graph.keys import LeafKey

CTRL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture(autouse=True)
def _empty_clipboard(qapp):
    yield
    QGuiApplication.clipboard().clear()


def select_hidden_layer(driver):
    layer = driver.workspace.graph.of_type("Dense")[0]
    chosen = [layer.id, *driver.workspace.graph.children(layer.id)]
    driver.workspace.select(chosen)
    return [driver.workspace.graph.nodes[node_id].name for node_id in chosen]


def test_nodes_go_to_another_window_with_their_wire_and_weights(digits, launch):
    digits.run("step")
    layer, activation = select_hidden_layer(digits)
    digits.press(Qt.Key.Key_C, CTRL)
    other = launch()
    other.click("welcome_new")
    other.press(Qt.Key.Key_V, CTRL)
    assert (other.edges(), len(other.workspace.selection)) == ({(layer, activation, 0)}, 2)
    ours, theirs = (d.document.values[LeafKey(d.node(layer).id, "weight")] for d in (digits, other))
    np.testing.assert_array_equal(ours, theirs)


def test_cut_paste_and_duplicate_are_one_step_each_and_copies_lie_apart(digits):
    before, count = encode_document(digits.document), len(digits.scene.nodes)
    select_hidden_layer(digits)
    for key, change in zip("XVVD", (-2, 0, 2, 4), strict=True):
        digits.press(getattr(Qt.Key, f"Key_{key}"), CTRL)
        places = {(item.x(), item.y()) for item in digits.scene.nodes.values()}
        assert len(places) == len(digits.scene.nodes) == count + change
    for _ in range(4):
        digits.press(Qt.Key.Key_Z, CTRL)
    assert encode_document(digits.document) == before


@pytest.mark.parametrize(
    ("text", "said"), [("shopping", "holds no nodes"), ('{"format": "gradloom",', "Cannot paste")]
)
def test_other_text_changes_nothing(digits, text, said):
    QGuiApplication.clipboard().setText(text)
    digits.press(Qt.Key.Key_V, CTRL)
    assert (said in digits.notice, digits.workspace.is_modified) == (True, False)
