"""Navigation in a graph: by a node's name, by the selection, or on the minimap."""

from typing import NamedTuple

from PySide6.QtCore import QObject, QRectF

from gradloom.app.canvas.tools.find_bar import FindBar
from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.canvas.view.minimap import Minimap
from gradloom.app.session.workspace import Workspace
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import NodeLocation, Scope, follow, routes_into
from gradloom.core.nodes.search import match, without_guesses

_READABLE_ZOOM = 0.7


class Hit(NamedTuple):
    location: NodeLocation
    node: NodeRecord
    name: str
    """With the Calls that lead to it, like 'block/hidden'."""


def find_nodes(root: GraphModel, query: str) -> list[Hit]:
    """The matching nodes, best first. A subgraph that several Calls share is searched once."""
    if not query.strip():
        return []
    hits, ranks = {}, {}
    for scope in (Scope(root), *(follow(root, route) for route in routes_into(root).values())):
        prefix = "".join(f"{caller.name}/" for caller in scope.callers)
        for node in scope.graph.by_age():
            path = prefix + node.name
            if rank := match(query, path if "/" in query else node.name, words=node.type):
                hits[node.id], ranks[node.id] = Hit(NodeLocation(scope, node.id), node, path), rank
    return [hits[node_id] for node_id in sorted(without_guesses(ranks), key=ranks.__getitem__)]


class NodeFinder(QObject):
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        super().__init__(canvas)
        self._workspace, self._canvas = workspace, canvas
        self.minimap = Minimap(canvas, canvas.graph_scene)
        self.bar = FindBar(canvas)
        self._hits: list[Hit] = []
        self.bar.field.textChanged.connect(self._search)
        self.bar.chosen.connect(self._choose)
        workspace.opened.connect(self.bar.hide)
        workspace.changed.connect(self._on_changes)
        for signal in (workspace.changed, workspace.selection_changed, canvas.mirrored):
            signal.connect(self.minimap.refresh_soon)

    def open(self) -> None:
        self._search()
        self.bar.open()

    def step(self, direction: int) -> None:
        """Jump to the match after, or before, the selected one."""
        workspace = self._workspace
        if not (query := self.bar.field.text().strip()):
            self.open()
            return
        self._search()
        if not self._hits:
            workspace.notify("info", f"No node is named like '{query}'.")
            return
        rows = (r for r, hit in enumerate(self._hits) if workspace.selection == {hit.node.id})
        row = (next(rows, -1 if direction > 0 else 0) + direction) % len(self._hits)
        self._jump(self._hits[row])
        self.bar.point_at(row)

    def fit_selection(self) -> None:
        """Fit the view to the selection, or to everything if nothing is selected."""
        area = QRectF()
        for item in self._canvas.graph_scene.selectedItems():
            area |= item.sceneBoundingRect()
        if area.isEmpty():
            self._canvas.fit_all()
        else:
            self._canvas.fit(area)

    def _on_changes(self) -> None:
        if self.bar.isVisible():
            row = self.bar.row
            self._search()
            self.bar.point_at(row)

    def _search(self) -> None:
        self._hits = find_nodes(self._workspace.document.graph, self.bar.field.text())
        self.bar.offer([(hit.name, hit.node) for hit in self._hits])

    def _choose(self, row: int) -> None:
        self.bar.dismiss()
        self._jump(self._hits[row])

    def _jump(self, hit: Hit) -> None:
        workspace, canvas = self._workspace, self._canvas
        if workspace.graph is not hit.location.scope.graph:
            workspace.go_to(hit.location.scope.route)
        workspace.select([hit.node.id])
        zoom = canvas.zoom if canvas.zoom >= _READABLE_ZOOM else 1.0
        canvas.look_at(zoom, canvas.graph_scene.nodes[hit.node.id].area.center())
