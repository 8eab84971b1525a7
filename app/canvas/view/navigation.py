"""Where an arrow key leads from a node: along an edge if one runs that way, or to a neighbour."""

from PySide6.QtCore import QPointF

from gradloom.app.session.editing.placement import box_of
from gradloom.app.session.workspace import Workspace

Direction = tuple[int, int]
LEFT, RIGHT, UP, DOWN = (-1, 0), (1, 0), (0, -1), (0, 1)
_SIDEWAYS_COST = 2.0


def nearest_node(workspace: Workspace, point: QPointF) -> int | None:
    def distance(node_id: int) -> float:
        return (box_of(workspace, node_id).center() - point).manhattanLength()

    return min(sorted(workspace.graph.nodes), key=distance, default=None)


def neighbour(workspace: Workspace, node_id: int, direction: Direction) -> int | None:
    graph, origin = workspace.graph, box_of(workspace, node_id).topLeft()

    def offset(other: int) -> tuple[float, float]:
        """How far ahead, and how far aside."""
        x, y = (box_of(workspace, other).topLeft() - origin).toTuple()
        across, down = direction
        return x * across + y * down, abs(x * down + y * across)

    def cost(other: int) -> float:
        ahead, aside = offset(other)
        return abs(ahead) + _SIDEWAYS_COST * aside

    wired = {LEFT: graph.parents(node_id), RIGHT: graph.children(node_id)}.get(direction)
    ahead = wired or [other for other in sorted(graph.nodes) if offset(other)[0] > 0]
    return min(ahead, key=cost, default=None)
