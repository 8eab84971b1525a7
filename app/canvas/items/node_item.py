"""A node on the canvas: one cached image with its ports drawn in."""

from typing import Any

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen
from PySide6.QtWidgets import QGraphicsItem, QGraphicsRectItem, QStyleOptionGraphicsItem, QWidget

from gradloom.app.canvas.items.base_scene import BaseScene
from gradloom.app.canvas.items.drawing import (
    draw_icon,
    draw_text,
    shows_detail,
    text_width,
)
from gradloom.app.canvas.items.edge_item import EdgeItem
from gradloom.app.canvas.items.face import INSET, NodeAppearance
from gradloom.app.canvas.items.heat import Heat, heat_color, paint_tag
from gradloom.app.canvas.items.preview_item import PreviewItem
from gradloom.app.widgets.icons import ENTER_ICON, family_icon, icon, severity_icon
from gradloom.app.widgets.previews.sheet import canvas_font
from gradloom.app.widgets.theme import theme
from gradloom.core.layout.boxes import HEADER, ROW, WIDTH, row_top
from gradloom.core.layout.previews import LINE_PREVIEW
from gradloom.core.previews.records import Preview

_CORNER = 6.0
_PORT_RADIUS = 4.0
_OPTIONAL_PORT_RADIUS = 3.0
_BADGE_RADIUS = 10.0
_READOUT_ROW = 13.0
_PREVIEW_INSET = 4.0
_BYPASSED_OPACITY = 0.45
_FROZEN_ICON = "snowflake"
_RIGHT = Qt.AlignmentFlag.AlignRight
_ELIDE = Qt.TextElideMode
_CHANGE = QGraphicsItem.GraphicsItemChange
_MOVING, _MOVED = _CHANGE.ItemPositionChange, _CHANGE.ItemPositionHasChanged
_RESTYLED = _CHANGE.ItemSelectedHasChanged, _CHANGE.ItemOpacityHasChanged
_FLAG = QGraphicsItem.GraphicsItemFlag
_FLAGS = _FLAG.ItemIsMovable | _FLAG.ItemIsSelectable | _FLAG.ItemSendsGeometryChanges


def flattened(box: QRectF) -> QRectF:
    """The box of a bypassed node from afar, which is little more than a thick edge."""
    return QRectF(box.left(), box.top() + row_top(1), box.width(), ROW)


class NodeItem(QGraphicsRectItem):
    """The graphics item of a node.

    Its rectangle is its bounds, which Qt then reads for every frame without calling Python.
    """

    def __init__(self, node_id: int, face: NodeAppearance) -> None:
        super().__init__()
        self.node_id = node_id
        self.face = face
        self.heat: Heat | None = None
        self.edges: set[EdgeItem] = set()
        self.area = face.box
        """Its box in the scene, with its preview."""
        self.preview_height = 0.0
        self._preview_item: PreviewItem | None = None
        self.setPen(Qt.PenStyle.NoPen)
        self.setFlags(_FLAGS)
        self.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self._fit_face()

    def show_face(self, face: NodeAppearance) -> None:
        if face != self.face:
            self.face = face
            self._fit_face()
            self.update()

    @property
    def preview(self) -> Preview | None:
        return None if self._preview_item is None else self._preview_item.preview

    @property
    def preview_box(self) -> QRectF:
        """Where its preview is drawn. A readout takes the foot of a high one."""
        box = QRectF(0, self.face.box.bottom(), WIDTH, self.preview_height)
        foot = _PREVIEW_INSET + 2 * _READOUT_ROW * self._holds_readout
        side = _PREVIEW_INSET if self.preview_height > LINE_PREVIEW else INSET  # as the text above
        return box.adjusted(side, 0, -side, -foot)

    def fit_preview(self, height: float) -> None:
        if height != self.preview_height:
            self.preview_height = height
            self._fit_face()
            self.update()

    def show_preview(self, preview: Preview | None) -> None:
        item = self._preview_item
        if preview is None or not self.preview_height:
            if item is not None:
                self._preview_item = None
                self.scene().removeItem(item)
        elif item is None:
            self._preview_item = PreviewItem(self, preview)
            self._fit_face()
        elif preview is not item.preview:
            item.preview = preview
            item.update()

    def redraw(self) -> None:
        """Drop its cached pictures."""
        self.update()
        if self._preview_item is not None:
            self._preview_item.update()

    def show_heat(self, heat: Heat | None) -> None:
        if heat != self.heat:
            self.heat = heat
            self.update()

    def port_position(self, port: int | None) -> QPointF:
        """A port's position in the scene. None is the output."""
        return self.scenePos() + self.face.port_center(port)

    def distant_color(self) -> str:
        colors, face = theme(), self.face
        if self.isSelected():
            return colors.accent
        if self.heat is not None:
            return heat_color(self.heat.shade, is_under_text=False).name()
        return colors.of_severity(face.badge) if face.badge else self._header_color()

    def shape(self) -> QPainterPath:
        path = QPainterPath()
        path.addRect(self._box)
        return path

    def collidesWithPath(
        self,
        path: QPainterPath,
        mode: Qt.ItemSelectionMode = Qt.ItemSelectionMode.IntersectsItemShape,
    ) -> bool:
        return path.intersects(self._box)

    def itemChange(self, change: QGraphicsItem.GraphicsItemChange, value: Any) -> Any:
        if change is _MOVED:
            self.area.moveTopLeft(value)
        elif change is not _MOVING and change not in _RESTYLED:
            return value
        if isinstance(scene := self.scene(), BaseScene):
            if change is _MOVING:
                return scene.snapped(value) if scene.is_dragging else value
            if change is _MOVED:
                scene.reroute(self.edges)
            scene.redraw_overview()
        return value

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        face = self.face
        if not shows_detail(painter):
            box = flattened(face.box) if face.is_bypassed else self._box
            painter.fillRect(box, QColor(self.distant_color()))
            return
        opacity = painter.opacity()
        painter.setOpacity(opacity * (_BYPASSED_OPACITY if face.is_bypassed else 1))
        self._paint_body(painter)
        self._paint_text(painter)
        painter.setOpacity(opacity)
        self._paint_outline(painter)
        if face.is_bypassed:
            painter.setPen(QPen(QColor(theme().text), 2))
            painter.drawLine(face.port_center(0), face.port_center(None))
        self._paint_ports(painter)
        if self.heat is not None:
            paint_tag(painter, self.heat)
        if face.badge is not None:
            self._paint_badge(painter)
        if face.readout is not None:
            self._paint_readout(painter, face.readout)

    @property
    def _holds_readout(self) -> bool:
        """Whether a readout lies inside the node, and not under it."""
        return self.face.readout is not None and self.preview_height > LINE_PREVIEW

    def _fit_face(self) -> None:
        self._box = box = self.face.box.adjusted(0, 0, 0, self.preview_height)
        self.area.setSize(box.size())
        below = 2 * _READOUT_ROW + 3 if self.face.readout and not self._holds_readout else 3
        self.setRect(box.adjusted(-7, -_BADGE_RADIUS - 1, _BADGE_RADIUS + 1, below))
        if not self.preview_height:
            self.show_preview(None)
        elif self._preview_item is not None:
            self._preview_item.setRect(self.preview_box)
            self._preview_item.setOpacity(_BYPASSED_OPACITY if self.face.is_bypassed else 1)

    def _header_color(self) -> str:
        return theme().frozen if self.face.is_frozen else theme().of_family(self.face.family)

    def _paint_body(self, painter: QPainter) -> None:
        colors = theme()
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(heat_color(self.heat.shade) if self.heat else QColor(colors.raised))
        painter.drawRoundedRect(self._box, _CORNER, _CORNER)
        painter.setBrush(QColor(self._header_color()))
        header = QPainterPath()
        header.setFillRule(Qt.FillRule.WindingFill)
        header.addRoundedRect(QRectF(0, 0, WIDTH, HEADER), _CORNER, _CORNER)
        header.addRect(QRectF(0, HEADER / 2, WIDTH, HEADER / 2))
        painter.drawPath(header)

    def _paint_outline(self, painter: QPainter) -> None:
        colors, face = theme(), self.face
        pen = QPen(QColor(colors.faint if face.is_bypassed else colors.border), 1)
        if self.isSelected():
            pen = QPen(QColor(colors.accent), 2)
        elif face.badge in ("error", "warning"):
            pen.setColor(QColor(colors.of_severity(face.badge)))
        if face.is_bypassed:
            pen.setStyle(Qt.PenStyle.DashLine)
        painter.setPen(pen)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(self._box, _CORNER, _CORNER)

    def _paint_text(self, painter: QPainter) -> None:
        colors, face = theme(), self.face
        sign = icon(_FROZEN_ICON) if face.is_frozen else family_icon(face.family, colors.text)
        draw_icon(painter, QRectF(7, 4, 14, 14), sign)
        title = QRectF(25, 0, WIDTH - 31, HEADER)
        if face.can_enter:
            title.adjust(0, 0, -18, 0)
            draw_icon(painter, QRectF(WIDTH - 22, 4, 14, 14), icon(ENTER_ICON))
        # Dotted names, such as an imported model's, differ at their ends; its weights' do not.
        elide = _ELIDE.ElideLeft if "." in face.name and face.ports else _ELIDE.ElideRight
        font = canvas_font(12, bold=True)
        draw_text(painter, title, face.name, colors.text, font=font, elide=elide)
        draw_text(painter, _row(0), face.subtitle, colors.text)
        if face.is_bypassed:  # the line through it takes the place of the rest
            return
        names = face.ports if len(face.ports) > 1 else ()
        # The shape shares a row with the first port's name, and leaves it a few letters.
        kept = min(text_width(names[0]) + 5, 36) if names else 0
        shape_box = _row(1).adjusted(kept, 0, 0, 0)
        draw_text(
            painter, shape_box, face.brief_shape, colors.muted, _RIGHT, elide=_ELIDE.ElideMiddle
        )
        for port, name in enumerate(names):
            taken = min(text_width(face.brief_shape), shape_box.width()) + 4 if port == 0 else 0
            draw_text(painter, _row(1 + port).adjusted(0, 0, -taken, 0), name, colors.muted)

    def _paint_ports(self, painter: QPainter) -> None:
        """Paint the ports. An input without an edge is hollow, and smaller if it needs none."""
        colors, face = theme(), self.face
        painter.setPen(QPen(QColor(colors.muted), 1.5))
        for port in face.port_numbers:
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
        row = QRectF(2, self._box.bottom() + 2, WIDTH - 4, _READOUT_ROW)
        if self._holds_readout:
            row = QRectF(5, self.preview_box.bottom() + 1, WIDTH - 10, _READOUT_ROW)
        font = canvas_font(10)
        for label, text in zip(("value", "grad"), readout, strict=True):
            if text:
                if not self._holds_readout:
                    painter.fillRect(row, QColor(theme().canvas))  # edges may pass behind
                draw_text(painter, row, label, theme().muted, font=font)
                draw_text(painter, row.adjusted(28, 0, 0, 0), text, theme().accent, _RIGHT, font)
            row.translate(0, _READOUT_ROW)


def _row(index: int) -> QRectF:
    return QRectF(INSET, row_top(index), WIDTH - 2 * INSET, ROW)
