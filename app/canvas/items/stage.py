"""What the items on the canvas ask of their scene as they move."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QGraphicsScene

from gradloom.app.canvas.items.edge_item import EdgeItem


class Stage(QGraphicsScene):
    def __init__(self) -> None:
        super().__init__()
        self.snap: Callable[[QPointF], QPointF] | None = None
        """Where an item that the mouse drags to a point should lie."""
        self.is_dragging = False
        """Whether items are being moved by the mouse, at this very moment."""
        self.is_overview = False
        """Whether the scene draws all nodes and wires at once, from afar."""
        self._slack: set[EdgeItem] | None = None
        """The wires that have yet to follow their nodes, while several move."""

    def snapped(self, point: QPointF) -> QPointF:
        return point if self.snap is None else self.snap(point)

    def redraw_overview(self) -> None:
        """In an overview the items draw nothing themselves, so Qt does not see them change."""
        if self.is_overview:
            self.update()

    def stretch(self, edges: Iterable[EdgeItem]) -> None:
        if self._slack is None:
            for edge in edges:
                edge.follow_nodes()
        else:
            self._slack.update(edges)

    @contextmanager
    def moving_together(self) -> Iterator[None]:
        """Each wire follows the nodes that are moved meanwhile just once, at the end."""
        slack = self._slack = set()
        try:
            yield
        finally:
            self._slack = None
            self.stretch(slack)
