import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from gradloom.core.document.sources import BundledData
from tests.app.driver import LEFT

Key, Modifier = Qt.Key, Qt.KeyboardModifier
CHAIN = {("Input_1", "Dense_1", 0), ("Dense_1", "ReLU_1", 0)}


def choose(editor, text):
    QTest.keyClicks(editor.window.focusWidget(), text)
    editor.press(Key.Key_Return)


def add(editor, *texts):
    for text in texts:
        editor.press(Key.Key_Tab)
        choose(editor, text)


def offered(editor):
    return [offer.title for offer in editor.node_tools.search.shown]


def selected(editor):
    return {editor.workspace.graph.nodes[n].name for n in editor.workspace.selection}


def assert_one_undo_restores(editor):
    assert editor.edges() != CHAIN
    editor.workspace.undo_stack.undo()
    assert editor.edges() == CHAIN


def assert_no_overlap(editor):
    for item in editor.scene.nodes.values():
        assert editor.scene.nodes_in(item.sceneBoundingRect()) == [item]


@pytest.fixture
def chain(editor):
    editor.drop("Input", 100, 80)
    add(editor, "linear", "relu")
    assert editor.edges() == CHAIN
    return editor


def test_a_digits_model_is_built_and_trained_with_keys_alone(editor):
    editor.press(Key.Key_D)
    choose(editor, "digits")
    editor.settle()
    add(editor, "input", "flaten", "fc", "silu", "dense")
    editor.press(Key.Key_Return)
    QTest.keyClicks(editor.window.focusWidget(), "10")
    editor.press(Key.Key_Escape)
    assert editor.canvas.hasFocus()
    assert editor.node("Dense_2").settings["units"] == 10
    add(editor, "nll")
    assert {("Dense_2", "CrossEntropy_1", 0), ("Input_2", "CrossEntropy_1", 1)} < editor.edges()
    assert_no_overlap(editor)
    editor.settle()
    editor.press(Key.Key_F5)
    editor.wait(lambda: editor.document.progress.epoch == editor.document.training.epochs)


def test_a_double_click_searches_and_escape_changes_nothing(chain):
    steps = chain.workspace.undo_stack.count()
    QTest.mouseDClick(chain.canvas.viewport(), LEFT, pos=QPoint(200, 260))
    QTest.keyClicks(chain.window.focusWidget(), "mse")
    assert offered(chain)[0] == "MeanSquaredError"
    assert "square" in chain.node_tools.search.help.text()
    chain.press(Key.Key_Escape)
    assert chain.canvas.hasFocus()
    assert chain.workspace.undo_stack.count() == steps


def test_a_wire_let_go_offers_what_fits_and_connects_it(chain):
    items = len(chain.scene.items())
    chain.drag(chain.port("Dense_1"), QPoint(450, 280))
    assert offered(chain)[0] == "ReLU"
    assert {"Conv2D", "Embedding", "Input"}.isdisjoint(offered(chain))
    choose(chain, "add")
    assert chain.edges() == CHAIN | {("Dense_1", "Add_1", 0)}
    assert_one_undo_restores(chain)
    assert len(chain.scene.items()) == items


def test_a_loss_added_before_the_data_gets_its_target_with_it(chain):
    chain.session.data.choose(None)
    chain.select("ReLU_1")
    add(chain, "crossentropy")
    before = chain.edges()
    chain.session.data.choose(BundledData("spirals"))
    chain.settle()
    assert chain.edges() - before == {("Input_2", "CrossEntropy_1", 1)}
    assert chain.node("Input_2").settings["feed"] == "target"
    assert not chain.workspace.analysis.errors
    chain.workspace.undo_stack.undo()
    assert (chain.edges(), chain.document.data_source) == (before, None)


def test_a_wire_from_the_labels_port_offers_integers(chain):
    chain.select("Dense_1")
    add(chain, "crossentropy")
    chain.drag(chain.port("CrossEntropy_1", 1), QPoint(300, 300))
    assert offered(chain)[0] == "Input"
    assert "ArgMax" in offered(chain)
    assert {"Sigmoid", "Dense"}.isdisjoint(offered(chain))
    choose(chain, "")
    assert ("Input_2", "CrossEntropy_1", 1) in chain.edges()


@pytest.mark.parametrize("way", ["palette", "drag", "tab"])
def test_a_node_is_spliced_in_and_dissolved_again(chain, way):
    middle = (chain.port("Dense_1") + chain.port("ReLU_1", 0)) / 2
    if way == "drag":
        chain.drop("Tanh", 300, 260)
    before = dict(chain.document.positions)
    if way == "palette":
        chain.drop("Tanh", middle.x(), middle.y())
    elif way == "drag":
        chain.drag(chain.header("Tanh_1"), middle - QPoint(0, 30))
    else:
        chain.press(Key.Key_Left)
        add(chain, "tanh")
    assert chain.edges() - CHAIN == {("Dense_1", "Tanh_1", 0), ("Tanh_1", "ReLU_1", 0)}
    assert_no_overlap(chain)
    chain.press(Key.Key_Delete, Modifier.ControlModifier)
    assert (chain.edges(), selected(chain)) == (CHAIN, {"Dense_1"})
    chain.workspace.undo_stack.undo()
    assert_one_undo_restores(chain)
    assert dict(chain.document.positions) == before


def test_keys_walk_bypass_retype_and_connect(chain):
    chain.press(Key.Key_M)
    assert chain.node("ReLU_1").is_bypassed
    chain.press(Key.Key_M)
    chain.press(Key.Key_T)
    choose(chain, "gelu")
    assert not chain.node("GELU_1").is_bypassed
    assert_one_undo_restores(chain)
    add(chain, "+")
    for _ in range(2):
        chain.press(Key.Key_Left)
    chain.press(Key.Key_C)
    choose(chain, "add right")
    assert ("Dense_1", "Add_1", 1) in chain.edges()
    chain.press(Key.Key_C)
    choose(chain, "disconnect add")
    assert ("Dense_1", "Add_1", 1) not in chain.edges()
    chain.press(Key.Key_Left, Modifier.ShiftModifier)
    assert selected(chain) == {"Input_1", "Dense_1"}


def test_a_saved_block_is_listed_and_wired_in_as_one_step(chain):
    chain.blocks.saved.save("Gate")
    assert "Gate" in chain.node_palette.block_names
    add(chain, "gate")
    assert {source for source, *_ in chain.edges() - CHAIN} == {"ReLU_1"}
    assert_one_undo_restores(chain)
    assert len(chain.scene.nodes) == 3
    chain.node_palette.removal_requested.emit("Gate")
    assert "Gate" not in chain.node_palette.block_names
