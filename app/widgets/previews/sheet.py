"""A sheet is what a preview is drawn on: a painter, a size of text, and the marks all kinds use."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QImage, QPaintEngine, QPainter, QPen

from gradloom.app.widgets.plots.painted_view import CENTER
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array

NODE_TEXT = 12
"""The height of a node preview's text, in canvas units."""
# Viewers of SVG and PDF blur an image that they enlarge, so it is stored at least this wide.
_VECTOR_PIXELS = 256


class Region(NamedTuple):
    """A part of a preview that is a grid of cells, each of which can be put into words."""

    box: QRectF
    rows: int
    columns: int
    describe: Callable[[int, int], str]

    def text_at(self, point: QPointF) -> str:
        row = (point.y() - self.box.top()) / self.box.height() * self.rows
        column = (point.x() - self.box.left()) / self.box.width() * self.columns
        return self.describe(min(int(row), self.rows - 1), min(int(column), self.columns - 1))


class Sheet:
    def __init__(self, painter: QPainter, text_size: int, *, is_large: bool) -> None:
        self.painter = painter
        self.text_size = text_size
        self.is_large = is_large
        self.line = 1.3 * text_size
        self.gap = 8 if is_large else 3
        self.regions: list[Region] = []
        self._is_raster = painter.paintEngine().type() == QPaintEngine.Type.Raster

    def width_of(self, texts: Sequence[str], *, size: int = 0, bold: bool = False) -> float:
        size = size or self.text_size
        return max((_width(text, size, bold) for text in texts), default=0)

    def write(
        self,
        box: QRectF,
        text: str,
        color: str,
        align: Qt.AlignmentFlag = CENTER,
        *,
        size: int = 0,
        bold: bool = False,
    ) -> None:
        """Draw text on one line, cut short if it is too long."""
        size = size or self.text_size
        self.painter.setFont(canvas_font(size, bold))
        self.painter.setPen(color)
        fitted = _elided(text, size, bold, box.width())
        self.painter.drawText(box, align | Qt.TextFlag.TextDontClip, fitted)

    def write_upward(
        self, box: QRectF, text: str, color: str, align: Qt.AlignmentFlag = CENTER, size: int = 0
    ) -> None:
        self.painter.save()
        self.painter.translate(box.bottomLeft())
        self.painter.rotate(-90)
        self.write(QRectF(0, 0, box.height(), box.width()), text, color, align, size=size)
        self.painter.restore()

    def image(self, box: QRectF, image: QImage, *, is_smooth: bool = False) -> None:
        """Draw an image in a thin frame. Its pixels stay squares unless it has to shrink."""
        painter = self.painter
        if self._is_raster:
            shown = painter.deviceTransform().mapRect(box)
            is_smooth |= shown.width() < image.width() and shown.height() < image.height()
        elif not is_smooth:
            across, down = (n * math.ceil(_VECTOR_PIXELS / n) for n in image.size().toTuple())
            image = image.scaled(across, down)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, is_smooth)
        painter.drawImage(box, image)
        if theme().name == "light":  # where zero is nearly the colour of the node
            painter.setPen(QPen(QColor(theme().border), 0 if self._is_raster else 0.6))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(box)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def stroke(self, color: str, width: float) -> None:
        """Draw outlines from now on."""
        cap, join = Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin
        self.painter.setPen(QPen(QColor(color), width, c=cap, j=join))
        self.painter.setBrush(Qt.BrushStyle.NoBrush)

    def pill(self, box: QRectF, color: str | QColor) -> None:
        self.painter.setPen(Qt.PenStyle.NoPen)
        self.painter.setBrush(QColor(color))
        self.painter.drawRoundedRect(box, 3, 3)

    def cross_out(self, centres: Sequence[QPointF], reach: float) -> None:
        """Mark dead units."""
        self.stroke(theme().muted, min(0.6 + reach / 5, 1.6))
        slants = QPointF(reach, reach), QPointF(reach, -reach)
        if centres:
            self.painter.drawLines([QLineF(c - s, c + s) for c in centres for s in slants])

    def mark_example(self, place: QPointF, radius: float) -> None:
        """A dot in a ring, which shows on any colour."""
        self.painter.setPen(QPen(QColor(theme().field), radius / 2))
        self.painter.setBrush(QColor(theme().text))
        self.painter.drawEllipse(place, radius, radius)

    def flag_non_finite(self, box: QRectF, values: Array) -> None:
        """Say in words what the error colour means."""
        if np.isfinite(values).all():
            return
        text = "NaN" if np.isnan(values).any() else "infinite"
        tag = QRectF(0, 0, self.width_of([text], bold=True) + 12, self.line + 2)
        tag.moveCenter(box.center())
        self.pill(tag, theme().field)
        self.write(tag, text, theme().error, bold=True)

    def explain(
        self, box: QRectF, shape: tuple[int, ...], describe: Callable[[int, int], str]
    ) -> None:
        """Give the cells of a box something to say under the pointer. The last two axes count."""
        if self.is_large and not box.isEmpty():
            rows, columns = shape[-2:]
            self.regions.append(Region(box, rows, columns, describe))


def tiles(
    rect: QRectF, count: int, aspect: float, gap: float, *, above: float = 0, below: float = 0
) -> list[QRectF]:
    """The centred grid that makes `count` tiles largest, with room for words by each.

    `aspect` is a tile's width over its height.
    """
    words = above + below

    def width_with(across: int) -> float:
        high = (rect.height() + gap) / math.ceil(count / across) - gap - words
        return min((rect.width() + gap) / across - gap, high * aspect)

    across = max(range(1, count + 1), key=width_with)
    width = max(width_with(across), 1)
    step_x, step_y = width + gap, width / aspect + words + gap
    left = rect.center().x() - (across * step_x - gap) / 2
    top = rect.center().y() - (math.ceil(count / across) * step_y - gap) / 2 + above
    places = (divmod(index, across) for index in range(count))
    return [QRectF(left + x * step_x, top + y * step_y, width, width / aspect) for y, x in places]


def place_in(box: QRectF, shares: tuple[float, float]) -> QPointF:
    """A point from its shares of the width and height, counted upward. It stays in the box."""
    across, up = (min(max(share, 0), 1) if share == share else 0.5 for share in shares)
    return QPointF(box.left() + across * box.width(), box.bottom() - up * box.height())


@lru_cache(64)
def canvas_font(size: int = 11, bold: bool = False) -> QFont:
    """The font of nodes, notes and previews. Its size is in pixels."""
    font = QFont()
    font.setPixelSize(size)
    font.setBold(bold)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)  # so text scales evenly
    return font


@lru_cache(1024)
def _width(text: str, size: int, bold: bool) -> float:
    return QFontMetricsF(canvas_font(size, bold)).horizontalAdvance(" ".join(text.split())) + 1


@lru_cache(1024)
def _elided(text: str, size: int, bold: bool, width: float) -> str:
    line = " ".join(text.split())
    return QFontMetricsF(canvas_font(size, bold)).elidedText(
        line, Qt.TextElideMode.ElideRight, width
    )
