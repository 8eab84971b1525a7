"""The gesture of dragging an edge. The model judges it; this shows the answer."""

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPen
from PySide6.QtWidgets import QGraphicsPathItem

from gradloom.app.canvas.items.edge_item import edge_path
from gradloom.app.canvas.view.scene import GraphScene, Port
from gradloom.app.session.editing import edits
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.theme import theme

_SNAP_RING = 8.0


class EdgeDrag:
    """An edge being dragged from a port. From a connected input, it picks up that edge's end."""

    def __init__(self, workspace: Workspace, scene: GraphScene, port: Port, reach: float) -> None:
        self._workspace = workspace
        self._scene = scene
        self._reach = reach
        self._graph = graph = workspace.graph
        self._held = (
            None if port.number is None else graph.edges.into(port.node_id).get(port.number)
        )
        self.anchor = port if self._held is None else Port(self._held.source, None)
        self._preview = QGraphicsPathItem()
        self._preview.setZValue(1)
        scene.addItem(self._preview)
        if self._held is not None:
            scene.edges[self._held.id].hide()
        self.move_to(scene.position_of(port))

    def move_to(self, point: QPointF) -> str | None:
        """Move the loose end, and return the reason why it could not end here, if there is one."""
        port = self._port_at(point)
        refusal = None if port is None else self._refusal(port)
        loose_end = point if port is None or refusal else self._scene.position_of(port)
        ends = self._scene.position_of(self.anchor), loose_end
        path = edge_path(*(ends if self.anchor.number is None else ends[::-1]))
        if port is not None and not refusal:
            path.addEllipse(loose_end, _SNAP_RING, _SNAP_RING)
        self._preview.setPath(path)
        pen = QPen(QColor(theme().error if refusal else theme().accent), 2)
        pen.setStyle(Qt.PenStyle.DashLine if refusal else Qt.PenStyle.SolidLine)
        self._preview.setPen(pen)
        return refusal

    def ends_nowhere(self, point: QPointF) -> bool:
        """Whether a new edge would end on empty canvas."""
        is_empty = self._scene.node_at(point) is None and not self._scene.port_near(
            point, self._reach
        )
        return self._held is None and is_empty

    def drop_at(self, point: QPointF) -> None:
        self.cancel()
        port, held_id = self._port_at(point), None if self._held is None else self._held.id
        if port is None:
            if held_id is not None:
                edits.delete(self._workspace, (), [held_id])
        elif (refusal := self._refusal(port)) is not None:
            self._workspace.notify("warning", refusal)
        else:
            edits.connect(self._workspace, *self._edge_to(port), instead_of=held_id)

    def cancel(self) -> None:
        self._scene.removeItem(self._preview)
        if self._held is not None and self._held.id in self._scene.edges:
            self._scene.edges[self._held.id].show()

    def _port_at(self, point: QPointF) -> Port | None:
        """A port within reach, or else the likeliest one of the node under the point."""
        port = self._scene.port_near(point, self._reach)
        if port is not None:
            return None if port == self.anchor else port
        item = self._scene.node_at(point)
        if item is None or item.node_id == self.anchor.node_id:
            return None
        if self.anchor.number is not None:
            return Port(item.node_id, None)
        declared = self._graph.nodes[item.node_id].declaration
        is_weight = self._graph.nodes[self.anchor.node_id].type == "WeightOf"
        if is_weight and declared is not None and declared.takes_weight:
            return Port(item.node_id, len(declared.ports))  # which shows once it is wired
        ports = range(len(item.face.ports))
        free = [number for number in ports if number not in item.face.wired_ports]
        needed = [number for number in free if number < item.face.needed_ports]
        nearest = min(
            needed or free[:1] or ports,
            key=lambda n: abs(item.port_position(n).y() - point.y()),
            default=0,
        )
        return Port(item.node_id, nearest)

    def _refusal(self, port: Port) -> str | None:
        if (port.number is None) == (self.anchor.number is None):
            kind = "outputs" if port.number is None else "inputs"
            return f"A wire runs from an output to an input, and these are both {kind}."
        return self._graph.refusal(*self._edge_to(port))

    def _edge_to(self, port: Port) -> tuple[int, int, int]:
        source, target = (port, self.anchor) if port.number is None else (self.anchor, port)
        assert target.number is not None
        return source.node_id, target.node_id, target.number
