"""Keeps one item for each node and wire of one level of a document. It only reads the document."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QGraphicsItem, QGraphicsScene, QGraphicsSceneMouseEvent, QGraphicsView

from gradloom.app.canvas.items.edge_item import WireItem
from gradloom.app.canvas.items.face import Face, face_of
from gradloom.app.canvas.items.node_item import NodeItem
from gradloom.app.canvas.items.overview import draw_nodes, draw_wires
from gradloom.app.canvas.items.stage import Stage
from gradloom.app.canvas.view.group_drag import NodeCarrier
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.theme import theme_events
from gradloom.core.analysis import Finding, Outline
from gradloom.core.document.document import Document
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import Level, locate

# Their faces also depend on their subgraph, or on their peers.
_DRAWN_FROM_OTHERS = frozenset({"Call", "While", "Argument", "Output"})
# With more nodes than this, below this zoom, the scene draws them all at once.
_CROWD = 150
_OVERVIEW_ZOOM = 0.45
_SMOOTH_ZOOM = 0.2
_MOST_DRAGGED_SINGLY = 24
_UPDATE = QGraphicsView.ViewportUpdateMode
_NO_CONTENTS = QGraphicsItem.GraphicsItemFlag.ItemHasNoContents


class Port(NamedTuple):
    node_id: int
    number: int | None
    """None is the output."""


class GraphScene(Stage):
    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[int, NodeItem] = {}
        self.wires: dict[int, WireItem] = {}
        self.level: Level | None = None
        self._highlighted: int | None = None
        self._mirrored: tuple[Level, int, Outline, object] | None = None
        self._blamed: dict[int, list[Finding]] = {}
        self._zoom = 1.0
        self._carrier: NodeCarrier | None = None
        self._shown_from: dict[int, object] = {}
        """What each node's face was made from, to tell cheaply that it still holds."""
        # The spatial index is rebuilt as items move, which costs more than it saves.
        self.setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)
        self.selectionChanged.connect(self.redraw_overview)
        theme_events().changed.connect(self._redraw)

    def mirror(
        self,
        document: Document,
        analysis: Outline,
        findings: Sequence[Finding],
        readouts: Mapping[Path, tuple[str, str]] | None = None,
        level: Level | None = None,
    ) -> None:
        """Match a level, or the top. Items that already do are left alone, and so stay cached."""
        level = self.level = level or Level(document.graph)
        graph = level.graph
        was_blamed, self._blamed = self._blamed, _blamed(level, analysis, findings)
        last, self._mirrored = self._mirrored, (level, graph.revision, analysis, readouts)
        if (
            last
            and last[:2] == (level, graph.revision)
            and last[2] is analysis
            and last[3] is readouts
        ):
            # Training changes only the findings, and does so often.
            nodes = [graph.nodes[node_id] for node_id in was_blamed.keys() | self._blamed.keys()]
            self._mirror_nodes(document, level, nodes, analysis, readouts or {})
            self.redraw_overview()
            return
        if self._carrier is not None and not self._shows(graph):
            self._set_down()
        for wire in [w for w in self.wires.values() if graph.edges.get(w.edge.id) != w.edge]:
            self._remove_wire(wire)
        for node_id in self.nodes.keys() - graph.nodes.keys():
            self.removeItem(self.nodes.pop(node_id))
            del self._shown_from[node_id]
        self._mirror_nodes(document, level, graph.by_age(), analysis, readouts or {})
        self._mirror_wires(graph)
        self.show_at_zoom(self._zoom)
        self.redraw_overview()

    def show_at_zoom(self, zoom: float) -> None:
        self._zoom = zoom
        is_overview = zoom < _OVERVIEW_ZOOM and len(self.nodes) > _CROWD
        if is_overview != self.is_overview:
            self.is_overview = is_overview
            for view in self.views():  # clipping an overview to what has changed only slows it
                view.setViewportUpdateMode(
                    _UPDATE.FullViewportUpdate if is_overview else _UPDATE.MinimalViewportUpdate
                )
            self.update()
            for item in (*self.nodes.values(), *self.wires.values()):
                item.setFlag(_NO_CONTENTS, is_overview)

    def follow_position(self, document: Document, node_id: int) -> None:
        if node_id in self.nodes:
            self.nodes[node_id].setPos(*document.positions.get(node_id, (0.0, 0.0)))

    def selected_nodes(self) -> list[NodeItem]:
        return [item for item in self.selectedItems() if isinstance(item, NodeItem)]

    def selected_wires(self) -> list[WireItem]:
        return [item for item in self.selectedItems() if isinstance(item, WireItem)]

    def nodes_in(self, area: QRectF) -> list[NodeItem]:
        """The topmost first."""
        return [item for item in self.items(area) if isinstance(item, NodeItem)]

    def node_at(self, point: QPointF) -> NodeItem | None:
        return next((item for item in self.items(point) if isinstance(item, NodeItem)), None)

    def wire_at(self, where: QPointF | QRectF, ignoring: Collection[int] = ()) -> WireItem | None:
        """The wire nearest the middle of an area, of those that touch it and no ignored node."""
        area = where if isinstance(where, QRectF) else QRectF(where, where).adjusted(-1, -1, 1, 1)
        touching = (
            item
            for item in self.items(area)
            if isinstance(item, WireItem)
            and item.edge.source not in ignoring
            and item.edge.target not in ignoring
        )
        return min(touching, key=lambda wire: wire.distance_to(area.center()), default=None)

    def highlight_wire(self, edge_id: int | None) -> None:
        """Mark the one wire that a gesture is about to act on."""
        for wire_id in {self._highlighted, edge_id}:
            if wire_id is not None and wire_id in self.wires:
                self.wires[wire_id].highlight(wire_id == edge_id)
        self._highlighted = edge_id

    def port_near(self, point: QPointF, reach: float) -> Port | None:
        area = QRectF(point.x() - reach, point.y() - reach, 2 * reach, 2 * reach)
        distances = {
            Port(item.node_id, port): QLineF(point, item.port_position(port)).length()
            for item in self.nodes_in(area)
            for port in item.face.port_numbers
        }
        nearest = min(distances, key=distances.__getitem__, default=None)
        return nearest if nearest is not None and distances[nearest] <= reach else None

    def position_of(self, port: Port) -> QPointF:
        return self.nodes[port.node_id].port_position(port.number)

    def mouseMoveEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        held, left = self.mouseGrabberItem(), Qt.MouseButton.LeftButton
        is_moving = isinstance(held, NodeItem) and held.isSelected() and event.buttons() & left
        if is_moving and self._carrier is None:
            nodes = self.selected_nodes()
            self._carrier = NodeCarrier(self, nodes) if len(nodes) > _MOST_DRAGGED_SINGLY else None
        if is_moving and self._carrier is not None:
            goal = held.pos() + event.scenePos() - event.buttonDownScenePos(left)
            offset = self.snapped(goal) - held.pos()
            self._carrier.move_to(QPointF(offset.toPoint()))
            return
        self.is_dragging = True
        try:
            with self.moving_together():
                super().mouseMoveEvent(event)
        finally:
            self.is_dragging = False

    def mouseReleaseEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        self._set_down()
        super().mouseReleaseEvent(event)

    def drawForeground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        if not self.is_overview:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, self._zoom >= _SMOOTH_ZOOM)
        nodes: Iterable[NodeItem] = self.nodes.values()
        wires: Iterable[WireItem] = self.wires.values()
        if (carrier := self._carrier) is not None:
            draw_wires(painter, (wire for wire in wires if wire not in carrier.wires))
            draw_nodes(painter, (node for node in nodes if node not in carrier.nodes))
            painter.translate(carrier.offset)
            nodes, wires = carrier.nodes, carrier.wires
        draw_wires(painter, wires)
        draw_nodes(painter, nodes)

    def _shows(self, graph: GraphModel) -> bool:
        return self.nodes.keys() == graph.nodes.keys() and all(
            graph.edges.get(edge_id) == wire.edge for edge_id, wire in self.wires.items()
        )

    def _set_down(self) -> None:
        carrier, self._carrier = self._carrier, None
        if carrier is not None:
            carrier.let_go()
            with self.moving_together():
                for node in carrier.nodes:
                    node.setPos(self.snapped(node.pos() + carrier.offset))

    def _redraw(self) -> None:
        self.update()
        for item in self.nodes.values():
            item.update()  # drops its cached picture

    def _add(self, item: QGraphicsItem) -> None:
        if self.is_overview:
            item.setFlag(_NO_CONTENTS)
        self.addItem(item)

    def _mirror_nodes(
        self,
        document: Document,
        level: Level,
        nodes: Iterable[NodeRecord],
        analysis: Outline,
        readouts: Mapping[Path, tuple[str, str]],
    ) -> None:
        calls, edges = level.path, level.graph.edges
        for node in nodes:
            path = (*calls, node.id)
            findings = self._blamed.get(node.id, ())  # the gravest come first
            source = (
                node,
                analysis.type_at(path),
                [*edges.into(node.id)],
                findings,
                readouts.get(path),
            )
            if source == self._shown_from.get(node.id) and node.type not in _DRAWN_FROM_OTHERS:
                continue
            self._shown_from[node.id] = source
            badge = findings[0].severity if findings else None
            face = face_of(level, node, analysis, badge, readouts.get(path))
            if node.id not in self.nodes:
                self.nodes[node.id] = NodeItem(node.id, face)
                self.follow_position(document, node.id)
                self._add(self.nodes[node.id])
            item = self.nodes[node.id]
            item.show_face(face)
            item.setToolTip(tooltip(_description(face, findings)))

    def _mirror_wires(self, graph: GraphModel) -> None:
        is_crowd = len(self.nodes) > _CROWD and bool(self.views())  # a picture has time
        for edge in graph.edges.values():
            if edge.id not in self.wires:
                source, target = self.nodes[edge.source], self.nodes[edge.target]
                wire = self.wires[edge.id] = WireItem(edge, source, target)
                source.wires.add(wire)
                target.wires.add(wire)
                self._add(wire)
            self.wires[edge.id].is_in_crowd = is_crowd
            self.wires[edge.id].show_label(self.nodes[edge.source].face.shape)

    def _remove_wire(self, wire: WireItem) -> None:
        self.nodes[wire.edge.source].wires.discard(wire)
        self.nodes[wire.edge.target].wires.discard(wire)
        self.removeItem(self.wires.pop(wire.edge.id))


def _description(face: Face, findings: Sequence[Finding]) -> str:
    lines = [finding.message for finding in findings]
    lines = lines or [f"{face.name}: {face.subtitle}", face.shape]
    if face.is_bypassed:
        lines.append("Bypassed: it hands on its first input untouched.")
    if face.is_frozen:
        lines.append("Frozen: training leaves its weights alone.")
    if face.can_enter:
        lines.append("Double-click to go inside.")
    return "\n".join(filter(None, lines))


def _blamed(
    level: Level, analysis: Outline, findings: Sequence[Finding]
) -> dict[int, list[Finding]]:
    """The findings by node of this level. A Call answers for all that lies inside it."""
    blamed: dict[int, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.nodes and (spot := locate(level.graph.root, finding.nodes[0])):
            if (node_id := level.stand_in(spot)) is not None:
                blamed[node_id].append(finding)
            elif (
                spot.level.graph is level.graph
                and analysis.type_at(level.path_to(spot.node_id)) is None
            ):
                # A fault that several Calls meet is reported for the first of them alone.
                blamed[spot.node_id].append(finding)
    return blamed
