"""The scene's base class: what graphics items ask of it as they move."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QGraphicsScene

from gradloom.app.canvas.items.edge_item import EdgeItem


class BaseScene(QGraphicsScene):
    def __init__(self) -> None:
        super().__init__()
        self.snap: Callable[[QPointF], QPointF] | None = None
        """Where an item that the mouse drags to a point should lie."""
        self.is_dragging = False
        """Whether items are being moved by the mouse, at this very moment."""
        self.is_overview = False
        """Whether the scene draws all nodes and edges at once, from afar."""
        self._pending: set[EdgeItem] | None = None
        """The edges that have yet to follow their nodes, while several move."""

    def snapped(self, point: QPointF) -> QPointF:
        return point if self.snap is None else self.snap(point)

    def redraw_overview(self) -> None:
        """Repaint an overview, whose items draw nothing, so that Qt does not see them change."""
        if self.is_overview:
            self.update()

    def reroute(self, edges: Iterable[EdgeItem]) -> None:
        if self._pending is None:
            for edge in edges:
                edge.follow_nodes()
        else:
            self._pending.update(edges)

    @contextmanager
    def moving_together(self) -> Iterator[None]:
        """Batch moves, so that each edge follows its nodes just once, at the end."""
        pending = self._pending = set()
        try:
            yield
        finally:
            self._pending = None
            self.reroute(pending)
