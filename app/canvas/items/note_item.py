"""A note or a frame on the canvas. Only a frame's title and corner take the mouse."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPainterPath, QPen, QTextLayout, QTextOption
from PySide6.QtWidgets import (
    QGraphicsItem,
    QGraphicsSceneHoverEvent,
    QGraphicsSceneMouseEvent,
    QStyleOptionGraphicsItem,
    QWidget,
)

from gradloom.app.canvas.items.base_scene import BaseScene
from gradloom.app.canvas.items.drawing import draw_text, mixed, shows_detail
from gradloom.app.widgets.previews.sheet import canvas_font
from gradloom.app.widgets.theme import theme
from gradloom.core.document.notes import Note
from gradloom.core.layout.boxes import FRAME_TITLE

_CORNER = 6.0
_INSET = 12.0
_LINE = 20.0
_GRIP = 16.0
_LEAST_SIZE = 96.0, 44.0
_MOST_LETTERS_DRAWN = 20_000


def note_height(text: str, width: float) -> float:
    """The height that shows all of the text."""
    return len(_wrapped(text, width - 2 * _INSET)) * _LINE + 2 * _INSET


class NoteItem(QGraphicsItem):
    def __init__(self, note_id: int, note: Note) -> None:
        super().__init__()
        self.note_id, self.note = note_id, note
        self.on_dragged: Callable[[NoteItem], None] | None = None
        self._grip_offset: QPointF | None = None
        """From the mouse to the corner, while it is being resized."""
        flag = QGraphicsItem.GraphicsItemFlag
        self.setFlags(flag.ItemIsMovable | flag.ItemIsSelectable | flag.ItemSendsGeometryChanges)
        self.setAcceptHoverEvents(True)
        self.show_note(note)

    @property
    def is_frame(self) -> bool:
        return self.note.kind == "frame"

    @property
    def font(self) -> QFont:
        return canvas_font(14, bold=self.is_frame)

    @property
    def box(self) -> QRectF:
        return QRectF(0, 0, self.note.width, self.note.height)

    @property
    def text_box(self) -> QRectF:
        height = min(FRAME_TITLE, self.note.height) if self.is_frame else self.note.height
        return QRectF(0, 0, self.note.width, height)

    def show_note(self, note: Note) -> None:
        self._reshape(note)
        self.setPos(note.x, note.y)

    def boundingRect(self) -> QRectF:
        return self.box.adjusted(-2, -2, 2, 2)

    def shape(self) -> QPainterPath:
        path = QPainterPath()
        path.setFillRule(Qt.FillRule.WindingFill)
        path.addRect(self.text_box)
        path.addRect(self._grip())
        return path

    def itemChange(self, change: QGraphicsItem.GraphicsItemChange, value: Any) -> Any:
        scene = self.scene()
        if isinstance(scene, BaseScene) and scene.is_dragging and self.isSelected():
            changes = QGraphicsItem.GraphicsItemChange
            if change == changes.ItemPositionChange:
                return self._snapped(value)
            if change == changes.ItemPositionHasChanged and self.on_dragged is not None:
                self.on_dragged(self)
        return value

    def hoverMoveEvent(self, event: QGraphicsSceneHoverEvent) -> None:
        if self._grip().contains(event.pos()):
            self.setCursor(Qt.CursorShape.SizeFDiagCursor)
        else:
            self.unsetCursor()

    def mousePressEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        is_on_grip = self._grip().contains(event.pos())
        self._grip_offset = self.box.bottomRight() - event.pos() if is_on_grip else None
        super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        if self._grip_offset is None:
            super().mouseMoveEvent(event)
        else:
            size = self._snapped(event.scenePos() + self._grip_offset) - self.pos()
            width, height = max(size.x(), _LEAST_SIZE[0]), max(size.y(), _LEAST_SIZE[1])
            self._reshape(replace(self.note, width=width, height=height))

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        colors = theme()
        hue = colors.muted if self.is_frame else colors.warning
        painter.setPen(Qt.PenStyle.NoPen)
        if self.is_frame:
            painter.setBrush(_tinted(hue, 0.07))
            painter.drawRoundedRect(self.box, _CORNER, _CORNER)
        painter.setBrush(_tinted(hue, 0.2) if self.is_frame else _paper())
        painter.drawRoundedRect(self.text_box, _CORNER, _CORNER)
        is_selected = self.isSelected()
        painter.setPen(QPen(QColor(colors.accent), 2) if is_selected else QPen(_tinted(hue, 0.4)))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(self.box, _CORNER, _CORNER)
        if shows_detail(painter):
            corner = self.box.bottomRight() - QPointF(4, 4)
            for reach in (4, 8) if widget is not None else ():  # a picture cannot be resized
                painter.drawLine(QLineF(corner - QPointF(reach, 0), corner - QPointF(0, reach)))
            self._paint_text(painter)

    def _paint_text(self, painter: QPainter) -> None:
        colors, text = theme(), self.note.text
        row = QRectF(_INSET, _INSET, self.note.width - 2 * _INSET, _LINE)
        if self.is_frame:
            row.moveCenter(self.text_box.center())
            draw_text(painter, row, _printable(text), colors.text, font=self.font)
        elif not text:
            draw_text(painter, row, "Double-click to write", colors.muted, font=self.font)
        else:
            lines = _wrapped(text, row.width())
            room = max(1, math.floor((self.note.height - 1.5 * _INSET) / _LINE))
            for number, line in enumerate(lines[:room], 1):
                more = " …" if number == room < len(lines) else ""
                draw_text(painter, row, line + more, colors.text, font=self.font)
                row.translate(0, _LINE)

    def _reshape(self, note: Note) -> None:
        self.prepareGeometryChange()
        self.note = note
        # Behind the edges, and a frame behind any smaller one.
        self.setZValue(-3 - note.width * note.height if self.is_frame else -2)
        self.update()

    def _grip(self) -> QRectF:
        return QRectF(self.note.width - _GRIP, self.note.height - _GRIP, _GRIP, _GRIP) & self.box

    def _snapped(self, point: QPointF) -> QPointF:
        scene = self.scene()
        snapped = scene.snapped(point) if isinstance(scene, BaseScene) else point
        return QPointF(round(snapped.x()), round(snapped.y()))


def _paper() -> QColor:
    """A note's background colour.

    A light theme's warning colour is dark, and thinning it would give mud.
    """
    if theme().name == "dark":
        return _tinted(theme().warning, 0.12)
    return QColor.fromHslF(QColor(theme().warning).hslHueF() + 0.03, 0.85, 0.91)


def _tinted(hue: str, share: float) -> QColor:
    return mixed(theme().canvas, hue, share)


def _printable(text: str) -> str:
    """The text without control characters, which an SVG file cannot hold."""
    return "".join(c if c.isprintable() else " " for c in text[:_MOST_LETTERS_DRAWN])


@lru_cache(maxsize=256)
def _wrapped(text: str, width: float) -> tuple[str, ...]:
    option = QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    lines = []
    for paragraph in map(_printable, text[:_MOST_LETTERS_DRAWN].splitlines()):
        units = paragraph.encode("utf-16-le")  # which Qt counts in
        layout = QTextLayout(paragraph, canvas_font(14))
        layout.setTextOption(option)
        layout.beginLayout()
        while (line := layout.createLine()).isValid():
            line.setLineWidth(max(width - 1, 1))
            start, end = 2 * line.textStart(), 2 * (line.textStart() + line.textLength())
            lines.append(units[start:end].decode("utf-16-le", "replace").rstrip())
        layout.endLayout()
    return tuple(lines)
