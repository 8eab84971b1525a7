"""Adding, wiring and changing nodes, from the search over the canvas and from the keyboard."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, QPointF
from PySide6.QtWidgets import QWidget

from gradloom.app.canvas.tools import offers
from gradloom.app.canvas.tools.arranging import Arranging
from gradloom.app.canvas.tools.saved_blocks import SavedBlocks
from gradloom.app.canvas.tools.weight_offers import weight_offers
from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.canvas.view.navigation import Direction, nearest_node, neighbour
from gradloom.app.canvas.view.scene import Port
from gradloom.app.session.changes import alters_graph
from gradloom.app.session.editing import edits
from gradloom.app.session.editing.placement import beside, box_of, free_location, held_at, whole
from gradloom.app.session.session import Session
from gradloom.app.widgets.quick_search import Offer, QuickSearch
from gradloom.core.graph.journal import Change
from gradloom.core.layout.arrange import Position
from gradloom.core.layout.boxes import WIDTH
from gradloom.core.nodes import Family

_PORT_BELOW_CORNER = 58.0


class NodeTools(QObject):
    def __init__(
        self,
        session: Session,
        parent: QWidget,
        canvas: Canvas,
        arranging: Arranging,
        saved: SavedBlocks,
    ) -> None:
        super().__init__(canvas)
        self._data, self._arranging, self._saved = session.data, arranging, saved
        self._workspace = workspace = session.workspace
        self._canvas = canvas
        self._latest: int | None = None
        """Where the arrow keys go on from, when several nodes are selected."""
        self.search = QuickSearch(parent, canvas)
        self.search.closed.connect(canvas.drop_held_edge)
        canvas.search_requested.connect(self.add_at)
        canvas.edge_released.connect(self._offer_for_edge)
        workspace.changed.connect(self._on_changes)
        workspace.opened.connect(self.search.dismiss)
        workspace.scope_changed.connect(self.search.dismiss)

    @property
    def can_delete(self) -> bool:
        return bool(self._canvas.graph_scene.selectedItems())

    def add_next(self) -> None:
        """Offer a node to add after the selected node, on the selected edge, or at the cursor."""
        workspace, source = self._workspace, self._workspace.selected_node
        edges = self._canvas.graph_scene.selected_edges()
        is_for_edge = self._canvas.chosen_edge is not None
        if source is not None and not is_for_edge and workspace.graph.has_output(source.id):
            self._add_after(source.id)
        elif len(edges) == 1 and (is_for_edge or not workspace.selection):
            edge, middle = edges[0].edge, edges[0].path().pointAtPercent(0.5)
            take = partial(edits.add_on_edge, workspace, position=held_at(middle), edge_id=edge.id)
            self._offer("Insert a node", offers.types_between(workspace, edge.source, take), middle)
        else:
            self.add_at_cursor()

    def add_at_cursor(self) -> None:
        self.add_at(self._canvas.mouse_point(self._canvas.upper_left_point()))

    def add_at(self, point: QPointF) -> None:
        location = free_location(self._workspace, held_at(point))
        types = offers.any_type(self._workspace, partial(self._add_type, location))
        self._offer("Add a node", [*types, *self._saved_blocks(location)], point)

    def offer_connections(self) -> None:
        if (node := self._workspace.selected_node) is not None:
            self._offer_at(node.id, "Connect", offers.connections(self._workspace, node.id))

    def offer_kindred(self) -> None:
        if (node := self._workspace.selected_node) is not None:
            self._offer_at(node.id, "Change the type of", offers.kindred(self._workspace, node.id))

    def offer_weights(self) -> None:
        if (node := self._workspace.selected_node) is not None:
            listed = list(weight_offers(self._workspace, node))
            self._offer_at(node.id, "Wire the weights of", listed)

    def offer_data(self) -> None:
        listed = offers.data_sets(self._data.choose)
        self._offer("Choose the data", listed, self._canvas.upper_left_point())

    def step(self, direction: Direction, *, extend: bool = False) -> None:
        workspace, selection = self._workspace, self._workspace.selection
        if selection:
            start = self._latest if self._latest in selection else max(selection)
            reached = neighbour(workspace, start, direction)
        else:
            reached = nearest_node(workspace, self._canvas.visible_area().center())
        if reached is not None:
            self._latest = reached
            workspace.select({reached, *selection} if extend else {reached})
            self._canvas.reveal(reached)

    def delete_selection(self) -> None:
        if (chosen := self._canvas.chosen_edge) is not None:
            edits.delete(self._workspace, (), [chosen.edge.id])
            return
        edges = [edge.edge.id for edge in self._canvas.graph_scene.selected_edges()]
        notes = self._arranging.selected_notes()
        edits.delete(self._workspace, self._workspace.selection, edges, notes)

    def _add_after(self, source: int) -> None:
        workspace = self._workspace
        below = free_location(workspace, beside(workspace, source, 0))
        listed = [
            *offers.types_after(
                workspace, source, partial(edits.add_after, workspace, source=source)
            ),
            *offers.sources(workspace, partial(self._add_type, below)),
            *self._saved_blocks(free_location(workspace, beside(workspace, source)), source),
        ]
        self._offer_at(source, "Add after", listed)

    def _offer_for_edge(self, port: Port, point: QPointF) -> None:
        """Offer a node whose port will lie where the dragged edge was let go."""
        workspace, node_id = self._workspace, port.node_id
        name = workspace.graph.nodes[node_id].name
        if port.number is None:
            location = whole(point - QPointF(0, _PORT_BELOW_CORNER))
            take = partial(edits.add_from, workspace, position=location, source=node_id)
            listed = [
                *offers.types_after(workspace, node_id, take),
                *self._saved_blocks(location, node_id),
            ]
            self._offer(f"Add after {name}", listed, point)
        else:
            location = whole(point - QPointF(WIDTH, _PORT_BELOW_CORNER))
            take = partial(
                edits.add_into, workspace, position=location, target=node_id, port=port.number
            )
            listed = offers.types_before(workspace, node_id, port.number, take)
            self._offer(f"Add before {name}", listed, point, opens_left=True)

    def _offer_at(self, node_id: int, verb: str, listed: Sequence[Offer]) -> None:
        self._canvas.reveal(node_id)
        corner = box_of(self._workspace, node_id).topRight() + QPointF(16, 0)
        self._offer(f"{verb} {self._workspace.graph.nodes[node_id].name}", listed, corner)

    def _offer(
        self, heading: str, listed: Sequence[Offer], point: QPointF, *, opens_left: bool = False
    ) -> None:
        at = self._canvas.viewport().mapToGlobal(self._canvas.mapFromScene(point))
        if opens_left:
            at.setX(at.x() - self.search.width())
        self.search.offer(heading, listed, at)

    def _add_type(self, position: Position, type_name: str) -> None:
        edits.add_node(self._workspace, type_name, position)

    def _saved_blocks(self, position: Position, source: int | None = None) -> list[Offer]:
        return [
            Offer(
                name,
                partial(self._saved.add, name, position, source),
                "A block that you saved.",
                Family.STRUCTURE,
                "My blocks",
            )
            for name in self._saved.listed
        ]

    def _on_changes(self, changes: Sequence[Change]) -> None:
        if alters_graph(changes):
            self.search.dismiss()  # its offers may name nodes that are gone
