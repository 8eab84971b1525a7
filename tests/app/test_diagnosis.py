"""What the canvas and the Problems panel make of the analysis and of a run."""

import math
from itertools import combinations, pairwise

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QHelpEvent, QTextDocumentFragment
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QToolTip

from gradloom.app.canvas.items.edge_style import SHADES, GradientScale, edge_pen, fitted_scale
from gradloom.core.document.document import Document
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.layout.arrange import place_missing
from tests.app.driver import LEFT

CONTROL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def unstable(launch):
    driver = launch()
    driver.open("example:unstable")
    return driver


def open_chain(editor, *links):
    """An Input 'x', then a node for each name and type."""
    document = Document()
    graph = document.graph
    nodes = [graph.add_node("Input", "x", {"shape": ("batch", 4), "dtype": "float32"})]
    nodes += [graph.add_node(type_name, name) for name, type_name in links]
    for source, target in pairwise(nodes):
        graph.connect(source.id, target.id, 0)
    place_missing(document)
    save_document(document, "chain.json")
    editor.open("chain.json")


@pytest.fixture
def detached(editor):
    types = {"dead": "Dense", "bend": "Tanh", "stop": "Detach", "live": "Dense", "loss": "Loss"}
    open_chain(editor, *types.items())
    return editor


def edges_where(editor, quality):
    return {
        (wire.source.face.name, wire.target.face.name)
        for wire in editor.scene.edges.values()
        if getattr(wire.look, quality)
    }


def wire_into(editor, name):
    return editor.scene.edges[editor.workspace.graph.edges.into(editor.node(name).id)[0].id]


def codes(editor):
    return [row.finding.code for row in editor.problems.rows]


def row_of(editor, code):
    QApplication.processEvents()
    return editor.problems.rows[codes(editor).index(code)]


def click_finding(editor, code):
    QTest.mouseClick(row_of(editor, code).message, LEFT)


def hover(editor, wire):
    point = editor.canvas.mapFromScene(wire.path().pointAtPercent(0.5))
    viewport = editor.canvas.viewport()
    event = QHelpEvent(QEvent.Type.ToolTip, point, viewport.mapToGlobal(point))
    QApplication.sendEvent(viewport, event)
    text = QTextDocumentFragment.fromHtml(QToolTip.text()).toPlainText()
    QToolTip.hideText()
    return text


def test_hovering_a_wire_shows_its_shape_dtype_and_range(unstable):
    text = hover(unstable, wire_into(unstable, "log"))
    assert "batch × 10 · float32" in text
    assert "values from 0 to 1" in text


def test_a_hazard_lights_the_way_to_the_loss_until_another_node_is_selected(unstable):
    click_finding(unstable, "numeric-domain")
    way = ["probabilities", "log", "picked", "row sum", "surprise", "loss"]
    assert edges_where(unstable, "is_lit") == set(pairwise(way))
    assert unstable.scene.selected_nodes() == [unstable.item("log")]
    unstable.select("scores")
    assert not edges_where(unstable, "is_lit")


def test_a_cut_wire_is_dashed_and_a_dead_parameter_points_at_it(detached):
    assert edges_where(detached, "is_cut") == {("bend", "stop")}
    cut = wire_into(detached, "stop")
    assert edge_pen(cut.look, False, False).style() != Qt.PenStyle.SolidLine
    assert "passes no gradient" in hover(detached, cut)
    click_finding(detached, "dead-parameter")
    assert edges_where(detached, "is_lit") == {("dead", "bend"), ("bend", "stop")}
    assert edges_where(detached, "is_blocking") == {("bend", "stop")}


def test_a_layer_lights_its_paths_to_the_loss_or_to_the_cut(detached):
    detached.select("live")
    detached.press(Qt.Key.Key_L, CONTROL)
    assert edges_where(detached, "is_lit") == {("live", "loss")}
    assert not edges_where(detached, "is_blocking")
    detached.select("dead")
    detached.press(Qt.Key.Key_L, CONTROL)
    assert edges_where(detached, "is_blocking") == {("bend", "stop")}
    assert ("live", "loss") not in edges_where(detached, "is_lit")


def test_inference_fades_the_loss_and_silences_what_concerns_training(detached):
    detached.run("inference")
    assert codes(detached) == []
    assert [item.face.name for item in detached.scene.nodes.values() if item.opacity() < 1] == [
        "loss"
    ]
    detached.press(Qt.Key.Key_I, CONTROL)
    detached.settle()
    assert codes(detached) == ["dead-parameter"]
    assert detached.item("loss").opacity() == 1
    assert not detached.find("inference").isChecked()


def test_a_fix_makes_room_for_its_node_and_is_one_undo_step(editor):
    open_chain(editor, ("rectify", "ReLU"), ("log", "Log"), ("loss", "Loss"))
    edges, places = editor.edges(), dict(editor.document.positions)
    QTest.mouseClick(row_of(editor, "numeric-domain").fix, LEFT)
    assert "numeric-domain" not in codes(editor)  # at once, or it could be clicked twice
    editor.settle()
    assert "numeric-domain" not in codes(editor)
    assert editor.item("rectify").x() < editor.item("Clip_1").x() < editor.item("log").x()
    boxes = [item.sceneBoundingRect() for item in editor.scene.nodes.values()]
    assert not any(one.intersects(other) for one, other in combinations(boxes, 2))
    editor.run("undo")
    assert (editor.edges(), dict(editor.document.positions)) == (edges, places)
    assert "numeric-domain" in codes(editor)


def test_a_note_moves_aside_with_the_nodes_that_a_fix_pushes(launch):
    editor = launch()
    editor.run("example_broken")
    (before,) = editor.document.notes.values()
    QTest.mouseClick(row_of(editor, "dtype-conflict").fix, LEFT)
    editor.settle()
    (after,) = editor.document.notes.values()
    assert after.x > editor.item("activation").sceneBoundingRect().right() > before.x
    editor.run("undo")
    assert list(editor.document.notes.values()) == [before]


def test_a_warning_is_muted_saved_and_unmuted(detached):
    QTest.mouseClick(row_of(detached, "dead-parameter").mute, LEFT)
    assert detached.item("dead").face.badge is None
    assert detached.window.docks["Problems"].windowTitle() == "Problems (1 muted)"
    detached.run("save")
    assert dict(load_document("chain.json").muted) == {
        detached.node("dead").id: ("dead-parameter",)
    }
    detached.open("chain.json")
    QTest.mouseClick(row_of(detached, "dead-parameter").mute, LEFT)
    assert detached.item("dead").face.badge == "warning"


def test_findings_stay_while_an_edit_is_analysed_and_only_the_last_edit_counts(detached):
    row, stop = row_of(detached, "dead-parameter"), detached.node("stop").id
    document, workspace = detached.document, detached.workspace
    workspace.edit("Widen", lambda: document.set_settings(detached.node("live").id, {"units": 3}))
    assert detached.problems.rows == [row]
    assert detached.item("live").face.shape == "batch × 3"
    with document.journal.transaction():
        document.remove_nodes([stop])
        document.graph.connect(detached.node("bend").id, detached.node("live").id, 0)
    detached.settle()
    assert codes(detached) == []


def test_a_large_graph_gets_its_shapes_and_errors_from_the_worker(editor):
    open_chain(
        editor, ("layer", "Dense"), *((f"n{n}", "Sin") for n in range(300)), ("loss", "Loss")
    )
    before, layer = editor.item("n299").face.shape, editor.node("layer").id
    editor.workspace.edit("Narrow", lambda: editor.document.set_settings(layer, {"units": 3}))
    assert editor.item("n299").face.shape == before
    editor.settle()
    assert editor.item("n299").face.shape == "batch × 3"
    editor.workspace.edit("Delete", lambda: editor.document.remove_nodes([layer]))
    editor.settle()
    assert editor.item("n0").face.badge == "error"


def test_a_halt_selects_its_node_and_is_mended_in_one_click(unstable):
    unstable.run("train")
    halt = row_of(unstable, "non-finite")
    assert unstable.scene.selected_nodes() == [unstable.item("log")]
    assert unstable.item("log").face.badge == "error"
    assert ("surprise", "loss") in edges_where(unstable, "is_lit")
    assert halt.message.height() >= halt.message.heightForWidth(halt.message.width())
    assert halt.mute.isHidden()
    assert "Training halted" in unstable.find("verdict").text()
    assert (unstable.find("ask_doctor").isEnabled(), unstable.notice) == (True, "")
    QTest.mouseClick(halt.fix, LEFT)
    unstable.run("train")
    assert unstable.training.phase.value == "Finished"
    assert not {"non-finite", "numeric-domain", "zero-times-infinity"} & set(codes(unstable))


def test_a_vanishing_gradient_thins_the_wires_towards_the_input(editor):
    editor.open("example:vanishing")
    editor.type_into("epochs", "5")
    editor.run("train")
    edges = [wire_into(editor, f"sigmoid {n}") for n in (1, 5, 8)]
    editor.wait(lambda: edges[0].look.shade is not None)
    first, middle, last = (edge_pen(wire.look, False, False).widthF() for wire in edges)
    assert first < middle < last
    assert last > 3 * first
    assert wire_into(editor, "prediction").look.shade is None
    assert "vanishing-gradient" in codes(editor)
    assert editor.item("layer 1").face.badge == "warning"
    editor.find("gradient_scale")


def test_the_gradient_scale_is_steady_and_takes_any_number():
    scale = fitted_scale([0.05, 0.0, math.nan, math.inf], None)
    assert scale == GradientScale(-1) == fitted_scale([0.15], scale) == fitted_scale([0.005], scale)
    assert [scale.shade_of(size) for size in (0, 1e-30, 1e-4, 5, math.nan)] == [
        0,
        0,
        SHADES // 2,
        SHADES,
        SHADES,
    ]
    assert fitted_scale([1e10, 0.01], scale).shade_of(0.01) >= SHADES // 2
