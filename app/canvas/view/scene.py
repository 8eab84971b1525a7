"""The scene: one item for each node and edge of one scope. It only reads the document."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRect, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QPainter, QTransform
from PySide6.QtWidgets import QGraphicsItem, QGraphicsScene, QGraphicsSceneMouseEvent, QGraphicsView

from gradloom.app.canvas.items.base_scene import BaseScene
from gradloom.app.canvas.items.edge_item import EdgeItem
from gradloom.app.canvas.items.face import NodeAppearance, face_of
from gradloom.app.canvas.items.node_item import NodeItem
from gradloom.app.canvas.items.overview import Overview
from gradloom.app.canvas.view.group_drag import GroupDrag
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.theme import theme_events
from gradloom.core.analysis import Finding, Outline
from gradloom.core.document.document import Document
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import Scope, locate
from gradloom.core.layout.boxes import WIDTH, Box, Boxes, Piece, node_height, note_boxes
from gradloom.core.layout.previews import Heights, fitted_heights, has_values

if TYPE_CHECKING:
    from gradloom.core.data import DataSummary

# Their faces also depend on their subgraph, their peers or the data.
_DRAWN_FROM_OTHERS = frozenset({"Call", "While", "Argument", "Output", "Input"})
# With more nodes than this, below this zoom, the scene draws them all at once.
_RENEWAL_MILLISECONDS = 200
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


class GraphScene(BaseScene):
    settled = Signal()
    """Nodes may have other places or sizes."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[int, NodeItem] = {}
        self.scope: Scope | None = None
        self.data: DataSummary | None = None
        """What the Inputs are fed from."""
        self.has_previews = False
        self.blank: Collection[int] = ()
        """The nodes that are known to have no preview, and so get no room for one."""
        self.cramped = 0
        """How many previews are shrunk or folded for lack of room."""
        self._fitted_to: tuple[Boxes, Heights] | None = None
        self._highlighted: int | None = None
        self._mirrored: tuple[Scope, int, Outline, object] | None = None
        self._blamed: dict[int, list[Finding]] = {}
        self._zoom = 1.0
        self._carrier: GroupDrag | None = None
        self._overview: Overview | None = None
        self._overview_view = QTransform()
        self._renewal = QTimer(self, singleShot=True, interval=_RENEWAL_MILLISECONDS)
        self._renewal.timeout.connect(self._renew_overview)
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
        scope: Scope | None = None,
    ) -> None:
        """Match a scope, or the top. Items that already do are left alone, and so stay cached."""
        scope = self.scope = scope or Scope(document.graph)
        graph = scope.graph
        was_blamed, self._blamed = self._blamed, _blamed(scope, analysis, findings)
        last, self._mirrored = self._mirrored, (scope, graph.revision, analysis, readouts)
        if (
            last
            and last[:2] == (scope, graph.revision)
            and last[2] is analysis
            and last[3] is readouts
        ):
            # Training changes only the findings, and does so often.
            nodes = [graph.nodes[node_id] for node_id in was_blamed.keys() | self._blamed.keys()]
            self._mirror_nodes(document, scope, nodes, analysis, readouts or {})
            self.redraw_overview()
            return
        if self._carrier is not None and not self._shows(graph):
            self._set_down()
        for edge in [w for w in self.edges.values() if graph.edges.get(w.edge.id) != w.edge]:
            self._remove_edge(edge)
        for node_id in self.nodes.keys() - graph.nodes.keys():
            self.removeItem(self.nodes.pop(node_id))
            del self._shown_from[node_id]
        self._mirror_nodes(document, scope, graph.by_age(), analysis, readouts or {})
        self._mirror_edges(graph)
        self.settle(document)
        self.show_at_zoom(self._zoom)
        self.redraw_overview()

    def previewable(self) -> list[int]:
        """The nodes that are to have a preview, whether or not there is room for it."""
        wanted = {} if self._fitted_to is None else self._fitted_to[1]
        return [piece.id for piece, height in wanted.items() if height]

    def settle(self, document: Document) -> None:
        """Fit the previews and the wires to where the nodes and notes now lie."""
        if (scope := self.scope) is None:
            return
        boxes, wanted, hidden = {}, {}, document.hidden_previews
        is_on = self.has_previews and has_values(document, scope)
        for node_id, item in self.nodes.items():
            piece, face = Piece("node", node_id), item.face
            boxes[piece] = Box(*item.area.topLeft().toTuple(), WIDTH, node_height(len(face.ports)))
            if is_on and node_id not in hidden and node_id not in self.blank:
                wanted[piece] = face.preview_height
        boxes |= note_boxes(document, scope.graph)
        if (boxes, wanted) != self._fitted_to:  # most edits move nothing
            self._fitted_to = boxes, wanted
            self._fit_previews(boxes, wanted)
        self.clear_the_way()
        self.redraw_overview()
        self.settled.emit()

    def _fit_previews(self, boxes: Boxes, wanted: Heights) -> None:
        heights, obstacles = fitted_heights(boxes, wanted), {}
        self.cramped = sum(height < wanted[piece] for piece, height in heights.items())
        for piece, (x, y, width, height) in boxes.items():
            preview = heights.get(piece, 0.0)
            if piece.kind == "node":
                self.nodes[piece.id].fit_preview(preview)
            if piece.kind != "frame":
                obstacles[piece] = Box(x, y, width, height + preview)
        self.router.is_thorough = len(self.nodes) <= _CROWD
        self.router.put_only(obstacles)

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
            for item in (*self.nodes.values(), *self.edges.values()):
                item.setFlag(_NO_CONTENTS, is_overview)

    def follow_position(self, document: Document, node_id: int) -> None:
        if node_id in self.nodes:
            self.nodes[node_id].setPos(*document.positions.get(node_id, (0.0, 0.0)))

    def selected_nodes(self) -> list[NodeItem]:
        return [item for item in self.selectedItems() if isinstance(item, NodeItem)]

    def selected_edges(self) -> list[EdgeItem]:
        return [item for item in self.selectedItems() if isinstance(item, EdgeItem)]

    def nodes_in(self, area: QRectF) -> list[NodeItem]:
        """The node items in an area, topmost first."""
        return [item for item in self.items(area) if isinstance(item, NodeItem)]

    def node_at(self, point: QPointF) -> NodeItem | None:
        return next((item for item in self.items(point) if isinstance(item, NodeItem)), None)

    def edge_at(self, where: QPointF | QRectF) -> EdgeItem | None:
        """The edge nearest the middle of an area, of those that touch it."""
        area = where if isinstance(where, QRectF) else QRectF(where, where).adjusted(-1, -1, 1, 1)
        touching = (item for item in self.items(area) if isinstance(item, EdgeItem))
        return min(touching, key=lambda edge: edge.distance_to(area.center()), default=None)

    def highlight_edge(self, edge_id: int | None) -> None:
        """Mark the one edge that a gesture is about to act on."""
        for wire_id in {self._highlighted, edge_id}:
            if wire_id is not None and wire_id in self.edges:
                self.edges[wire_id].highlight(wire_id == edge_id)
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
            self._carrier = GroupDrag(self, nodes) if len(nodes) > _MOST_DRAGGED_SINGLY else None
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
        nodes, edges = self.nodes.values(), self.edges.values()
        if (carrier := self._carrier) is not None:
            resting = (node for node in nodes if node not in carrier.nodes)
            Overview(resting, (edge for edge in edges if edge not in carrier.edges)).draw(painter)
            painter.translate(carrier.offset)
            Overview(carrier.nodes, carrier.edges).draw(painter)
            return
        # While the view pans, the last frame's overview serves, and is renewed now and then.
        view, last = painter.worldTransform(), self._overview_view
        is_panning = view != last and view.m11() == last.m11()
        if self._overview is None or not is_panning:
            self._overview = Overview(nodes, edges)
        elif not self._renewal.isActive():
            self._renewal.start()
        self._overview_view = view
        self._overview.draw(painter)

    def _renew_overview(self) -> None:
        self._overview = None
        self.update()

    def _shows(self, graph: GraphModel) -> bool:
        return self.nodes.keys() == graph.nodes.keys() and all(
            graph.edges.get(edge_id) == edge.edge for edge_id, edge in self.edges.items()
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
            item.redraw()

    def _add(self, item: QGraphicsItem) -> None:
        if self.is_overview:
            item.setFlag(_NO_CONTENTS)
        self.addItem(item)

    def _mirror_nodes(
        self,
        document: Document,
        scope: Scope,
        nodes: Iterable[NodeRecord],
        analysis: Outline,
        readouts: Mapping[Path, tuple[str, str]],
    ) -> None:
        calls, edges = scope.path, scope.graph.edges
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
            face = face_of(scope, node, analysis, badge, readouts.get(path), self.data)
            if node.id not in self.nodes:
                self.nodes[node.id], self._fitted_to = NodeItem(node.id, face), None
                self.follow_position(document, node.id)
                self._add(self.nodes[node.id])
            item = self.nodes[node.id]
            item.show_face(face)
            item.setToolTip(tooltip(_description(face, findings)))

    def _mirror_edges(self, graph: GraphModel) -> None:
        is_crowd = len(self.nodes) > _CROWD and bool(self.views())  # a picture has time
        for edge in graph.edges.values():
            if edge.id not in self.edges:
                source, target = self.nodes[edge.source], self.nodes[edge.target]
                wire = self.edges[edge.id] = EdgeItem(edge, source, target, self.router)
                source.edges.add(wire)
                target.edges.add(wire)
                self._add(wire)
            self.edges[edge.id].is_in_crowd = is_crowd

    def _remove_edge(self, edge: EdgeItem) -> None:
        self.nodes[edge.edge.source].edges.discard(edge)
        self.nodes[edge.edge.target].edges.discard(edge)
        self.router.release(edge.edge.id)
        self.removeItem(self.edges.pop(edge.edge.id))


def _description(face: NodeAppearance, findings: Sequence[Finding]) -> str:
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
    scope: Scope, analysis: Outline, findings: Sequence[Finding]
) -> dict[int, list[Finding]]:
    """The findings by node of this scope. A Call answers for all that lies inside it."""
    blamed: dict[int, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.nodes and (location := locate(scope.graph.root, finding.nodes[0])):
            if (node_id := scope.stand_in(location)) is not None:
                blamed[node_id].append(finding)
            elif (
                location.scope.graph is scope.graph
                and analysis.type_at(scope.path_to(location.node_id)) is None
            ):
                # A fault that several Calls meet is reported for the first of them alone.
                blamed[location.node_id].append(finding)
    return blamed
