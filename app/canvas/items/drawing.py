"""Text, icons and colours for the canvas. Sizes are in scene units, alike on every screen."""

from functools import lru_cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QIcon, QPaintEngine, QPainter
from PySide6.QtWidgets import QStyleOptionGraphicsItem

from gradloom.app.widgets.previews.sheet import canvas_font

# Below this zoom, text is too small to read and is not worth its time.
DETAIL_ZOOM = 0.35
_SMALL_ICON, _LARGE_ICON = 20, 48


def shows_detail(painter: QPainter) -> bool:
    zoom = QStyleOptionGraphicsItem.levelOfDetailFromTransform(painter.worldTransform())
    return zoom >= DETAIL_ZOOM


@lru_cache(maxsize=4096)
def text_width(text: str) -> float:
    return QFontMetricsF(canvas_font()).horizontalAdvance(text)


def mixed(ground: str, color: str, share: float) -> QColor:
    """A blend, from the ground at a share of 0 to the colour at 1."""
    channels = ((c.red(), c.green(), c.blue()) for c in (QColor(ground), QColor(color)))
    red, green, blue = (round(a + share * (b - a)) for a, b in zip(*channels, strict=True))
    return QColor(red, green, blue)


def draw_text(
    painter: QPainter,
    box: QRectF,
    text: str,
    color: str,
    align: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft,
    font: QFont | None = None,
    elide: Qt.TextElideMode = Qt.TextElideMode.ElideRight,
) -> None:
    """Draw one line, elided to fit."""
    font = font or canvas_font()
    painter.setFont(font)
    painter.setPen(QColor(color))
    fitted = QFontMetricsF(font).elidedText(text, elide, box.width())
    painter.drawText(box, align | Qt.AlignmentFlag.AlignVCenter, fitted)


def draw_icon(painter: QPainter, box: QRectF, icon: QIcon) -> None:
    """Draw an icon as pixels, since an SVG export could not carry the icon font."""
    is_raster = painter.paintEngine().type() == QPaintEngine.Type.Raster
    is_small = is_raster and painter.deviceTransform().mapRect(box).width() < _SMALL_ICON
    side = _SMALL_ICON if is_small else _LARGE_ICON  # shrinking it far would drop its thin lines
    pixmap = icon.pixmap(side, side)
    painter.drawPixmap(box, pixmap, QRectF(pixmap.rect()))
