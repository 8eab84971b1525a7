import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt
from PySide6.QtGui import QDragEnterEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gradloom.core.formats.document_file import save_document
from gradloom.core.nodes import NODE_TYPES
from tests.app.driver import LEFT, NO_KEY

CHAIN = {("Input_1", "Dense_1", 0), ("Dense_1", "Add_1", 0)}


@pytest.fixture
def chain(editor):
    for x, type_name in ((100, "Input"), (350, "Dense"), (600, "Add")):
        editor.drop(type_name, x, 120)
    editor.wire("Input_1", "Dense_1")
    editor.drag(editor.port("Add_1", 0), editor.port("Dense_1"))  # from the input's end
    assert editor.edges() == CHAIN
    return editor


@pytest.mark.parametrize(
    ("start", "end", "reason"),
    [
        (("Add_1",), ("Dense_1", 0), "cycle"),
        (("Add_1",), ("Add_1", 1), "cannot feed itself"),
        (("Input_1",), ("Dense_1",), "both outputs"),
        (("Add_1", 1), ("Dense_1", 0), "both inputs"),
    ],
)
def test_an_illegal_wire_is_refused_with_its_reason(chain, start, end, reason):
    chain.hold(chain.port(*start), chain.port(*end))
    assert reason in chain.find("callout").text.text()
    chain.release(chain.port(*end))
    assert reason in chain.notice
    assert chain.edges() == CHAIN


def test_a_wire_can_be_moved_put_back_or_pulled_off(chain):
    steps = chain.workspace.undo_stack.count()
    chain.drag(chain.port("Add_1", 0), chain.port("Add_1", 0))
    assert (chain.edges(), chain.workspace.undo_stack.count()) == (CHAIN, steps)
    chain.drag(chain.port("Add_1", 0), chain.port("Add_1", 1))
    assert chain.edges() == {("Input_1", "Dense_1", 0), ("Dense_1", "Add_1", 1)}
    chain.drag(chain.port("Add_1", 1), QPoint(500, 350))
    assert chain.edges() == {("Input_1", "Dense_1", 0)}


def test_a_wire_dropped_on_a_node_takes_its_free_port(chain):
    chain.drag(chain.port("Input_1"), chain.header("Add_1"))
    assert chain.edges() == CHAIN | {("Input_1", "Add_1", 1)}


@pytest.mark.parametrize(
    "keys", [(Qt.Key.Key_Escape,), (Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)]
)
def test_escape_or_undo_lets_go_of_a_held_wire(chain, keys):
    chain.hold(chain.port("Dense_1", 0), QPoint(300, 350))
    chain.press(*keys)
    chain.release(QPoint(300, 350))
    assert ("Input_1", "Dense_1", 0) in chain.edges()


def test_a_rubber_band_selects_nodes_that_move_as_one_step(chain):
    before = dict(chain.document.positions)
    chain.drag(QPoint(5, 60), QPoint(450, 260))
    assert chain.workspace.selection == {chain.node("Input_1").id, chain.node("Dense_1").id}
    chain.drag(chain.header("Dense_1"), chain.header("Dense_1") + QPoint(10, 150))
    shifts = [chain.document.positions[key][1] - y for key, (_, y) in before.items()]
    assert shifts == [150, 150, 0]
    wire = next(w for w in chain.scene.edges.values() if w.target is chain.item("Add_1"))
    assert wire.path().pointAtPercent(0) == chain.item("Dense_1").port_position(None)
    chain.click("undo")
    assert {key: item.pos().toTuple() for key, item in chain.scene.nodes.items()} == before


def test_undoing_and_redoing_every_kind_of_edit_gives_the_same_files(chain, tmp_path):
    def saved():
        save_document(chain.document, tmp_path / "state.json")
        return (tmp_path / "state.json").read_bytes(), chain.edges()

    def delete_edge():
        middle = (chain.port("hidden") + chain.port("Add_1", 0)) / 2
        QTest.mouseClick(chain.canvas.viewport(), LEFT, pos=middle)
        chain.press(Qt.Key.Key_Delete)

    def delete_node():
        chain.select("hidden")
        chain.press(Qt.Key.Key_Delete)

    chain.select("Dense_1")
    states = [saved()]
    for edit in (
        lambda: chain.type_into("node_name", "hidden"),
        lambda: chain.type_into("setting_units", "3"),
        lambda: chain.choose("setting_init", "he"),
        lambda: chain.click("randomize"),
        lambda: chain.choose("optimizer", "SGD"),
        lambda: chain.type_into("learning_rate", "0.25"),
        lambda: chain.type_into("seed", "7"),
        lambda: (chain.choose("data", "XOR"), chain.settle()),
        lambda: chain.drop("ReLU", 300, 330),
        delete_edge,
        delete_node,
    ):
        edit()
        states.append(saved())
        assert states[-1] != states[-2]
    for state in reversed(states[:-1]):
        chain.click("undo")
        assert saved() == state
    for state in states[1:]:
        chain.click("redo")
        assert saved() == state


def test_the_view_pans_and_zooms_about_the_mouse(chain):
    start = chain.header("Dense_1")
    chain.drag(QPoint(400, 300), QPoint(440, 330), Qt.MouseButton.MiddleButton)
    location = chain.header("Dense_1")
    assert location == start + QPoint(40, 30)
    wheel = QWheelEvent(
        *(QPointF(location), QPointF(), QPoint(), QPoint(0, 360)),
        *(Qt.MouseButton.NoButton, NO_KEY, Qt.ScrollPhase.NoScrollPhase, False),
    )
    QApplication.sendEvent(chain.canvas.viewport(), wheel)
    assert chain.canvas.zoom > 1.4
    assert (chain.header("Dense_1") - location).manhattanLength() <= 3


def test_the_right_button_offers_to_delete_a_node(chain):
    QTest.mouseClick(
        chain.canvas.viewport(), Qt.MouseButton.RightButton, pos=chain.header("Input_1")
    )
    menu = chain.find("canvas_menu")
    (delete,) = [action for action in menu.actions() if action.text() == "Delete"]
    QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(delete).center())
    assert set(chain.document.graph.nodes.by_name) == {"Dense_1", "Add_1"}


def test_a_foreign_drag_is_not_accepted(editor):
    mime = QMimeData()
    mime.setText("Dense")
    event = QDragEnterEvent(QPointF(99, 99), Qt.DropAction.CopyAction, mime, LEFT, NO_KEY)
    QApplication.sendEvent(editor.canvas.viewport(), event)
    assert not event.isAccepted()


def test_every_node_type_can_be_added_and_inspected_without_overlap(editor):
    offered = {name: kind for name, kind in NODE_TYPES.items() if name != "Argument"}
    inspector = editor.inspector
    for name, declaration in offered.items():
        editor.double_click_palette(name)
        for setting in declaration.settings.keys() - {"group"}:  # hidden until there are groups
            assert editor.find(f"setting_{setting}").toolTip()
        assert inspector.widget().width() <= inspector.width(), name
    assert len(editor.scene.nodes) == len(offered)
    for item in editor.scene.nodes.values():
        assert editor.scene.nodes_in(item.sceneBoundingRect()) == [item]


@pytest.mark.parametrize(("query", "best"), [("relu", "ReLU"), ("mse", "MeanSquaredError")])
def test_search_narrows_the_palette_and_return_adds_the_best_match(editor, query, best):
    editor.type_into("palette_search", query)
    assert editor.node_palette.items["Input"].isHidden()
    assert [node.type for node in editor.document.graph.nodes.values()] == [best]
