"""Finding one's way about a graph: by a node's name, by the selection, or on the minimap."""

import re
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject, QRectF

from gradloom.app.canvas.minimap import Minimap
from gradloom.app.levels import Level, Spot, follow, routes_into
from gradloom.app.panels.find_bar import FindBar
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow

_READABLE_ZOOM = 0.7


class Match(NamedTuple):
    spot: Spot
    node: NodeRecord
    name: str
    """With the Calls that lead to it, like 'block/hidden'."""


def find_nodes(root: GraphModel, query: str) -> list[Match]:
    """The best first. A subgraph that several Calls share is searched once."""
    wanted = query.strip().casefold()
    if not wanted:
        return []
    ranked = []
    for level in (Level(root), *(follow(root, route) for route in routes_into(root).values())):
        prefix = "".join(f"{caller.name}/" for caller in level.callers)
        for node in level.graph.by_age():
            if (rank := _rank(wanted, node, prefix)) is not None:
                ranked.append((rank, Match(Spot(level, node.id), node, prefix + node.name)))
    return [match for _, match in sorted(ranked, key=lambda pair: pair[0])]


def _rank(wanted: str, node: NodeRecord, prefix: str) -> int | None:
    name = node.name.casefold()
    path = prefix.casefold() + name
    letters = iter(path if "/" in wanted else name)
    ways = (
        wanted in (name, path),
        name.startswith(wanted),
        wanted in name,
        wanted in node.type.casefold(),
        all(letter in letters for letter in re.sub(r"\s", "", wanted)),
    )
    return ways.index(True) if any(ways) else None


class NodeFinder(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._workspace, self._canvas = workspace, canvas = window.workspace, window.canvas
        self.minimap = Minimap(canvas, canvas.graph_scene)
        self.bar = FindBar(canvas)
        self._matches: list[Match] = []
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
        if not self._matches:
            workspace.notify("info", f"No node is named like '{query}'.")
            return
        rows = (
            r for r, match in enumerate(self._matches) if workspace.selection == {match.node.id}
        )
        row = (next(rows, -1 if direction > 0 else 0) + direction) % len(self._matches)
        self._jump(self._matches[row])
        self.bar.point_at(row)

    def fit_selection(self) -> None:
        """With nothing selected, fit everything."""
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
        self._matches = find_nodes(self._workspace.document.graph, self.bar.field.text())
        self.bar.offer([(match.name, match.node) for match in self._matches])

    def _choose(self, row: int) -> None:
        self.bar.dismiss()
        self._jump(self._matches[row])

    def _jump(self, match: Match) -> None:
        workspace, canvas = self._workspace, self._canvas
        if workspace.graph is not match.spot.level.graph:
            workspace.go_to(match.spot.level.route)
        workspace.select([match.node.id])
        zoom = canvas.zoom if canvas.zoom >= _READABLE_ZOOM else 1.0
        canvas.look_at(zoom, canvas.graph_scene.nodes[match.node.id].area.center())
