"""What the painted views share: hover text, labels that fit, and colours as arrays."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter
from PySide6.QtWidgets import QToolTip, QWidget

from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import shrink_font
from gradloom.core.base.dtypes import Array

LEFT, CENTER, RIGHT = (
    Qt.AlignmentFlag.AlignVCenter | across
    for across in (
        Qt.AlignmentFlag.AlignLeft,
        Qt.AlignmentFlag.AlignHCenter,
        Qt.AlignmentFlag.AlignRight,
    )
)


class PaintedView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        shrink_font(self)
        self.setMouseTracking(True)

    @property
    def line(self) -> int:
        """The height of a line of text."""
        return self.fontMetrics().height()

    def width_of(self, texts: Sequence[str]) -> int:
        return max(map(self.fontMetrics().horizontalAdvance, texts), default=0) + 1

    def describe(self, point: QPointF) -> str:
        """What lies under the pointer, if anything."""
        raise NotImplementedError

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        text = self.describe(event.position())
        QToolTip.showText(event.globalPosition().toPoint(), text and tooltip(text), self)


def write(
    painter: QPainter, box: QRectF, text: str, color: str, align: Qt.AlignmentFlag = CENTER
) -> None:
    """Draw text on one line, cut short if it is too long."""
    painter.setPen(color)
    mode, line = Qt.TextElideMode.ElideRight, " ".join(text.split())
    painter.drawText(box, align, painter.fontMetrics().elidedText(line, mode, int(box.width())))


def write_upward(
    painter: QPainter, box: QRectF, text: str, color: str, align: Qt.AlignmentFlag = CENTER
) -> None:
    painter.save()
    painter.translate(box.bottomLeft())
    painter.rotate(-90)
    write(painter, QRectF(0, 0, box.height(), box.width()), text, color, align)
    painter.restore()


def channels(colors: Sequence[str]) -> Array:
    """The red, green and blue of each colour."""
    return np.array([(c.red(), c.green(), c.blue()) for c in map(QColor, colors)], np.float32)


def tinted(ground: str, colors: Array, strength: Array) -> Array:
    """`colors` laid over a ground, each with a strength from 0 to 1."""
    base = channels([ground])[0]
    mixed: Array = base + (colors - base) * strength[..., None]
    return mixed


def ink_on(ground: Array) -> str:
    """Black or white, whichever is easier to read on a red, green and blue up to 255."""
    luminance = (ground / 255) ** 2.2 @ (0.2126, 0.7152, 0.0722)
    return "#000000" if luminance > 0.18 else "#ffffff"
