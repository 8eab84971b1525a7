"""A node on the canvas: one cached picture with its ports drawn in."""

from typing import Any

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen
from PySide6.QtWidgets import QGraphicsItem, QStyleOptionGraphicsItem, QWidget

from gradloom.app.canvas.drawing import canvas_font, draw_icon, draw_text, shows_detail, text_width
from gradloom.app.canvas.face import HEADER, INSET, ROW, WIDTH, Face, row_top
from gradloom.app.canvas.wire_item import WireItem
from gradloom.app.theme import ENTER_ICON, family_icon, icon, severity_icon, theme

_CORNER = 6.0
_PORT_RADIUS = 4.5
_OPTIONAL_PORT_RADIUS = 3.0
_BADGE_RADIUS = 10.0
_READOUT_ROW = 15.0
_RIGHT = Qt.AlignmentFlag.AlignRight


class NodeItem(QGraphicsItem):
    def __init__(self, node_id: int, face: Face) -> None:
        super().__init__()
        self.node_id = node_id
        self.face = face
        self.wires: set[WireItem] = set()
        flag = QGraphicsItem.GraphicsItemFlag
        self.setFlags(flag.ItemIsMovable | flag.ItemIsSelectable | flag.ItemSendsGeometryChanges)
        self.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)

    def show_face(self, face: Face) -> None:
        if face != self.face:
            self.prepareGeometryChange()
            self.face = face
            self.update()

    def port_position(self, port: int | None) -> QPointF:
        """In the scene. None is the output."""
        return self.pos() + self.face.port_center(port)

    def boundingRect(self) -> QRectF:
        below = 2 * _READOUT_ROW + 6 if self.face.readout else 3
        return self.face.box.adjusted(-7, -_BADGE_RADIUS - 1, _BADGE_RADIUS + 1, below)

    def shape(self) -> QPainterPath:
        path = QPainterPath()
        path.addRect(self.face.box)
        return path

    def itemChange(self, change: QGraphicsItem.GraphicsItemChange, value: Any) -> Any:
        if change == QGraphicsItem.GraphicsItemChange.ItemPositionChange:
            scene: Any = self.scene()
            if scene is not None and scene.is_dragging and scene.snap is not None:
                return scene.snap(value)
        if change == QGraphicsItem.GraphicsItemChange.ItemPositionHasChanged:
            for wire in self.wires:
                wire.follow_nodes()
        return value

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        colors, face = theme(), self.face
        if not shows_detail(painter):
            fill = colors.of_severity(face.badge) if face.badge else colors.of_family(face.family)
            painter.fillRect(face.box, QColor(colors.accent if self.isSelected() else fill))
            return
        self._paint_body(painter)
        self._paint_text(painter)
        self._paint_ports(painter)
        if face.badge is not None:
            self._paint_badge(painter)
        if face.readout is not None:
            self._paint_readout(painter, face.readout)

    def _paint_body(self, painter: QPainter) -> None:
        colors, face = theme(), self.face
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colors.raised))
        painter.drawRoundedRect(face.box, _CORNER, _CORNER)
        painter.setBrush(QColor(colors.of_family(face.family)))
        painter.drawRoundedRect(QRectF(0, 0, WIDTH, HEADER), _CORNER, _CORNER)
        painter.drawRect(QRectF(0, HEADER / 2, WIDTH, HEADER / 2))
        if self.isSelected():
            painter.setPen(QPen(QColor(colors.accent), 2))
        elif face.badge in ("error", "warning"):
            painter.setPen(QPen(QColor(colors.of_severity(face.badge)), 1))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(face.box, _CORNER, _CORNER)

    def _paint_text(self, painter: QPainter) -> None:
        colors, face = theme(), self.face
        draw_icon(painter, QRectF(7, 5, 16, 16), family_icon(face.family, colors.text))
        title = QRectF(28, 0, WIDTH - 34, HEADER)
        if face.can_enter:
            title.adjust(0, 0, -18, 0)
            draw_icon(painter, QRectF(WIDTH - 24, 6, 14, 14), icon(ENTER_ICON))
        draw_text(painter, title, face.name, colors.text, font=canvas_font(12, bold=True))
        draw_text(painter, _row(0), face.subtitle, colors.text)
        names = face.ports if len(face.ports) > 1 else ()
        # The shape shares a row with the first port's name, and leaves it a few letters.
        kept = min(text_width(names[0]) + 5, 36) if names else 0
        shape_box = _row(1).adjusted(kept, 0, 0, 0)
        draw_text(painter, shape_box, face.brief_shape, colors.muted, _RIGHT)
        for port, name in enumerate(names):
            taken = min(text_width(face.brief_shape), shape_box.width()) + 4 if port == 0 else 0
            color = colors.muted if port < face.needed_ports else colors.faint
            draw_text(painter, _row(1 + port).adjusted(0, 0, -taken, 0), name, color)

    def _paint_ports(self, painter: QPainter) -> None:
        """An input without a wire is hollow, and smaller if it needs none."""
        colors, face = theme(), self.face
        painter.setPen(QPen(QColor(colors.muted), 1.5))
        for port in [*range(len(face.ports)), *[None] * face.has_output]:
            is_filled = port is None or port in face.wired_ports
            is_optional = port is not None and port >= face.needed_ports
            radius = _OPTIONAL_PORT_RADIUS if is_optional else _PORT_RADIUS
            painter.setBrush(QColor(colors.muted if is_filled else colors.canvas))
            painter.drawEllipse(face.port_center(port), radius, radius)

    def _paint_badge(self, painter: QPainter) -> None:
        assert self.face.badge is not None
        disc = QRectF(WIDTH - _BADGE_RADIUS, -_BADGE_RADIUS, 2 * _BADGE_RADIUS, 2 * _BADGE_RADIUS)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme().canvas))
        painter.drawEllipse(disc)
        draw_icon(painter, disc.adjusted(1, 1, -1, -1), severity_icon(self.face.badge))

    def _paint_readout(self, painter: QPainter, readout: tuple[str, str]) -> None:
        row = QRectF(2, self.face.box.bottom() + 4, WIDTH - 4, _READOUT_ROW)
        for label, text in zip(("value", "grad"), readout, strict=True):
            if text:
                painter.fillRect(row, QColor(theme().canvas))  # wires may pass behind
                draw_text(painter, row, label, theme().muted)
                draw_text(painter, row.adjusted(30, 0, 0, 0), text, theme().accent, _RIGHT)
            row.translate(0, _READOUT_ROW)


def _row(index: int) -> QRectF:
    return QRectF(INSET, row_top(index), WIDTH - 2 * INSET, ROW)
