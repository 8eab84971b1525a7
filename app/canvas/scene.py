"""Keeps one item for each node and wire of one level of a document. It only reads the document."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtWidgets import QGraphicsScene, QGraphicsSceneMouseEvent

from gradloom.app.canvas.face import face_of
from gradloom.app.canvas.node_item import NodeItem
from gradloom.app.canvas.wire_item import WireItem
from gradloom.app.levels import Level, locate
from gradloom.app.wording import tooltip
from gradloom.core.analysis import Finding, Outline
from gradloom.core.graph.document import Document
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.state import Path

# Their faces also depend on their subgraph, or on their peers.
_DRAWN_FROM_OTHERS = frozenset({"Call", "While", "Argument", "Output"})


class Port(NamedTuple):
    node_id: int
    number: int | None
    """None is the output."""


class GraphScene(QGraphicsScene):
    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[int, NodeItem] = {}
        self.wires: dict[int, WireItem] = {}
        self.level: Level | None = None
        self.snap: Callable[[QPointF], QPointF] | None = None
        """Where a node that the mouse drags to a point should lie."""
        self.is_dragging = False
        """Whether items are being moved by the mouse, at this very moment."""
        self._highlighted: int | None = None
        self._shown_from: dict[int, object] = {}
        """What each node's face was made from, to tell cheaply that it still holds."""
        # The spatial index is rebuilt as items move, which costs more than it saves.
        self.setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)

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
        for wire in [w for w in self.wires.values() if graph.edges.get(w.edge.id) != w.edge]:
            self._remove_wire(wire)
        for node_id in self.nodes.keys() - graph.nodes.keys():
            self.removeItem(self.nodes.pop(node_id))
            del self._shown_from[node_id]
        blamed = _blamed(level, analysis, findings)
        self._mirror_nodes(document, level, analysis, blamed, readouts or {})
        self._mirror_wires(graph)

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

    def mouseMoveEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        self.is_dragging = True
        try:
            super().mouseMoveEvent(event)
        finally:
            self.is_dragging = False

    def port_near(self, point: QPointF, reach: float) -> Port | None:
        area = QRectF(point.x() - reach, point.y() - reach, 2 * reach, 2 * reach)
        distances = {
            Port(item.node_id, port): QLineF(point, item.port_position(port)).length()
            for item in self.nodes_in(area)
            for port in [*range(len(item.face.ports)), *[None] * item.face.has_output]
        }
        nearest = min(distances, key=distances.__getitem__, default=None)
        return nearest if nearest is not None and distances[nearest] <= reach else None

    def position_of(self, port: Port) -> QPointF:
        return self.nodes[port.node_id].port_position(port.number)

    def _mirror_nodes(
        self,
        document: Document,
        level: Level,
        analysis: Outline,
        blamed: Mapping[int, list[Finding]],
        readouts: Mapping[Path, tuple[str, str]],
    ) -> None:
        calls, edges = level.path, level.graph.edges
        for node in level.graph.by_age():
            path = (*calls, node.id)
            findings = blamed.get(node.id, ())  # the gravest come first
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
                self.addItem(self.nodes[node.id])
            item = self.nodes[node.id]
            item.show_face(face)
            lines = [finding.message for finding in findings]
            lines = lines or [f"{node.name}: {face.subtitle}", face.shape]
            lines += ["Double-click to go inside."] * face.can_enter
            item.setToolTip(tooltip("\n".join(filter(None, lines))))

    def _mirror_wires(self, graph: GraphModel) -> None:
        for edge in graph.edges.values():
            if edge.id not in self.wires:
                wire = WireItem(edge, self.nodes[edge.source], self.nodes[edge.target])
                self.wires[edge.id] = wire
                wire.source.wires.add(wire)
                wire.target.wires.add(wire)
                self.addItem(wire)
            self.wires[edge.id].show_label(self.nodes[edge.source].face.shape)

    def _remove_wire(self, wire: WireItem) -> None:
        wire.source.wires.discard(wire)
        wire.target.wires.discard(wire)
        self.removeItem(self.wires.pop(wire.edge.id))


def _blamed(
    level: Level, analysis: Outline, findings: Sequence[Finding]
) -> dict[int, list[Finding]]:
    """The findings by node of this level. A Call answers for all that lies inside it."""
    blamed: dict[int, list[Finding]] = defaultdict(list)
    depth = len(level.route)
    for finding in findings:
        if finding.nodes and (spot := locate(level.graph.root, finding.nodes[0])):
            path = spot.level.path_to(spot.node_id)
            if spot.level.route[:depth] == level.route:
                blamed[path[depth]].append(finding)
            elif analysis.type_at(level.path_to(spot.node_id)) is None:
                # A fault that several Calls meet is reported for the first of them alone.
                blamed[spot.node_id].append(finding)
    return blamed
