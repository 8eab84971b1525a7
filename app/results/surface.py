"""The decision surface over the plane of two features, with the rows on top."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen

from gradloom.app.widgets.plots.points import PointsView
from gradloom.app.widgets.theme import theme
from gradloom.core.base.formatting import amount_text
from gradloom.core.evaluation.results import AxisRange, Surface


class SurfaceView(PointsView):
    tried = Signal(float, float)
    """A point that is no row has been clicked."""

    spare_cursor = Qt.CursorShape.CrossCursor
    example: tuple[float, float] | None = None
    """Where the current example lies."""

    def show_surface(self, surface: Surface) -> None:
        self.surface, self.labels, self.values = surface, surface.labels, surface.actual
        self.update()

    def show_example(self, point: tuple[float, float] | None) -> None:
        self.example = point
        self.update()

    def spans(self) -> tuple[AxisRange, AxisRange]:
        return self.surface.x, self.surface.y

    def row_at(self, point: QPointF) -> int | None:
        index, rows = self.nearest(self.surface.points, point), self.surface.rows
        return None if index is None or rows is None else int(rows[index])

    def press_beside(self, point: QPointF) -> None:
        if self.area().contains(point):
            self.tried.emit(*self.point_at(point))

    def describe(self, point: QPointF) -> str:
        surface, area = self.surface, self.area()
        if not area.contains(point):
            return ""
        across = (point.x() - area.left()) / area.width()
        up = (area.bottom() - point.y()) / area.height()
        side = len(surface.predicted)
        cell = min(int(up * side), side - 1), min(int(across * side), side - 1)
        placed = zip(self.spans(), self.point_at(point), strict=True)
        lines = [f"{span.name}: {amount_text(value)}" for span, value in placed]
        sureness = "" if surface.confidence is None else f" ({surface.confidence[cell]:.0%})"
        lines.append(f"Predicted: {self.text_of(surface.predicted[cell])}{sureness}")
        if (index := self.nearest(surface.points, point)) is None:
            return "\n".join([*lines, "Click to try this point."])
        boxed = " (boxed, since the model gets it wrong)" if surface.is_wrong[index] else ""
        return "\n".join([*lines, f"Actual: {self.text_of(surface.actual[index])}{boxed}"])

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, surface = QPainter(self), self.surface
        self.paint_decisions(painter, surface.predicted, surface.confidence)
        self.paint_axes(painter)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        reach = 1.5 * self.radius(len(surface.points))
        painter.setPen(QPen(QColor(theme().text), reach / 6))
        for x, y in self.pixels(surface.points[surface.is_wrong]).tolist():
            painter.drawRect(QRectF(x - reach, y - reach, 2 * reach, 2 * reach))
        self.paint_points(painter, surface.points)
        if self.example is not None:
            self.paint_ring(painter, self.example)
