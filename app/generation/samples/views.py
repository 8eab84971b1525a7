"""Painted views of samples: a grid of pictures, and points over the real rows."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen, QPolygonF

from gradloom.app.widgets.images import image_of_channels
from gradloom.app.widgets.plots.painted_view import LEFT, PaintedView, write
from gradloom.app.widgets.plots.plane import PlaneView
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.evaluation.results import AxisRange
from gradloom.core.previews.samples.records import SamplePictures, SamplePoints

_GAP, _DOT = 3, 4.0
_NO_SPAN = AxisRange("", 0, 1)


class PictureGrid(PaintedView):
    """The pictures in rows, as large as fits."""

    def __init__(self) -> None:
        super().__init__()
        self.images: list[QImage] = []
        self._captions: tuple[str, ...] = ()

    def show_pictures(self, pictures: SamplePictures) -> None:
        self.images = list(map(image_of_channels, pictures.images))
        self._captions = pictures.captions
        self.update()

    def boxes(self) -> list[QRectF]:
        if not (count := len(self.images)):
            return []
        wide, tall = self.images[0].width(), self.images[0].height()

        def zoom(across: int) -> float:
            down = math.ceil(count / across)
            return min((self.width() / across - _GAP) / wide, (self.height() / down - _GAP) / tall)

        # A full last row is worth slightly smaller pictures.
        across = max(range(1, count + 1), key=lambda n: zoom(n) * (0.88 if count % n else 1))
        width, height = (max(int(zoom(across) * side), 1) for side in (wide, tall))
        left = (self.width() - across * (width + _GAP) + _GAP) // 2
        places = (divmod(number, across) for number in range(count))
        return [
            QRectF(left + column * (width + _GAP), row * (height + _GAP), width, height)
            for row, column in places
        ]

    def describe(self, point: QPointF) -> str:
        for number, box in enumerate(self.boxes()):
            if box.contains(point):
                return ": ".join([f"Sample {number + 1}", *self._captions[number : number + 1]])
        return ""

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for image, box in zip(self.images, self.boxes(), strict=True):
                is_shrunk = box.width() < image.width()
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, is_shrunk)
                painter.drawImage(box, image)


class PointsOverData(PlaneView):
    """Samples of two numbers, over the real rows."""

    is_square = True
    points: SamplePoints | None = None

    def show_points(self, points: SamplePoints) -> None:
        self.points = points
        self.update()

    def spans(self) -> tuple[AxisRange, AxisRange]:
        return (_NO_SPAN, _NO_SPAN) if self.points is None else (self.points.x, self.points.y)

    def headroom(self) -> float:
        return self.line + 4

    def describe(self, point: QPointF) -> str:
        if self.points is None or (near := self.nearest(self.points.made, point)) is None:
            return ""
        x, y = self.points.made[near].tolist()
        return f"Sample {near + 1}: {x:.4g}, {y:.4g}"

    def paintEvent(self, event: QPaintEvent) -> None:
        if (points := self.points) is None:
            return
        area, colors = self.area(), theme()
        beyond = int((~self._are_inside(points.made)).sum())
        layers = [
            ("real rows", points.real, colors.faint),
            (
                "samples" + f" ({beyond:,} beyond the axes)" * bool(beyond),
                points.made,
                colors.accent,
            ),
        ]
        with QPainter(self) as painter:
            self.paint_axes(painter)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            left = area.left()
            for name, rows, color in (layer for layer in layers if len(layer[1])):
                painter.setPen(QPen(QColor(color), _DOT, c=Qt.PenCapStyle.RoundCap))
                places = self.pixels(rows[self._are_inside(rows)]).tolist()
                painter.drawPoints(QPolygonF([QPointF(*place) for place in places]))
                painter.drawPoint(QPointF(left + _DOT, self.line / 2))
                width = self.width_of([name])
                write(
                    painter, QRectF(left + 3 * _DOT, 0, width, self.line), name, colors.muted, LEFT
                )
                left += width + 6 * _DOT

    def _are_inside(self, rows: Array) -> Array:
        x, y = self.spans()
        return np.asarray(((rows >= (x.low, y.low)) & (rows <= (x.high, y.high))).all(1))
