"""A text as tokens that can be picked, tinted by the attention that they get."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QEvent, QMimeData, QPoint, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QTextCharFormat,
    QTextCursor,
)
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit, QToolTip

from gradloom.app.system.model_text import LINE_MARK, harmless, token_name
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.plots.painted_view import channels, tinted
from gradloom.app.widgets.theme import theme, theme_events
from gradloom.core.base.dtypes import Array
from gradloom.core.generation.records import Written

_STRONGEST_TINT, _FAINTEST_TINT = 0.6, 0.03
_STRONG_WEIGHT = 0.2
"""No smaller one gets the full tint, so that attention which is spread evenly looks faint."""
_MOST_TINTS = 200


class TextView(QPlainTextEdit):
    """The prompt is bold, and each line break has a sign, so that it can be tinted and picked."""

    picked = Signal(object)
    """The place of a token, or None for the end of the text."""

    def __init__(self) -> None:
        super().__init__(readOnly=True, undoRedoEnabled=False, tabChangesFocus=True)
        self.setProperty("role", "prose")
        self.document().setDocumentMargin(7)
        self._tokens: list[Written] = []
        self._ends: list[int] = []
        """Each token's end in the document."""
        self._prompt_count = 0
        self._place: int | None = None
        self._first, self._weights = 0, np.zeros(0)
        theme_events().changed.connect(self._redraw)

    def show_tokens(self, tokens: Sequence[Written], prompt_count: int) -> None:
        """A text that has only grown keeps its selection, and is followed to its end."""
        count, bar = len(self._tokens), self.verticalScrollBar()
        has_grown = prompt_count == self._prompt_count and tokens[:count] == self._tokens
        if has_grown and len(tokens) == count:
            return
        top, is_at_end = bar.value(), bar.value() == bar.maximum()
        if not has_grown:
            self._empty()
        self._prompt_count = prompt_count
        cursor = QTextCursor(self.document())
        cursor.movePosition(QTextCursor.MoveOperation.End)
        cursor.beginEditBlock()
        for token in tokens[len(self._tokens) :]:
            self._append(cursor, token)
        cursor.endEditBlock()
        bar.setValue(bar.maximum() if is_at_end else top)

    def show_attention(self, place: int | None, first: int, weights: Array) -> None:
        """Mark the picked token, and tint those from `first` on by their weights."""
        self._place, self._first, self._weights = place, first, weights
        # The root keeps small weights visible beside one that takes nearly all.
        tints = _STRONGEST_TINT * np.sqrt(weights / weights.max(initial=_STRONG_WEIGHT))
        strongest = np.argsort(-tints)[:_MOST_TINTS]
        grounds = tinted(theme().field, channels(theme().series[1:2]), tints).astype(int)
        marks = []
        for index in strongest[tints[strongest] > _FAINTEST_TINT].tolist():
            marks.append(self._mark(first + index, QColor(*grounds[index].tolist())))
        if place is not None and place < len(self._tokens):
            marks.append(self._mark(place, QColor(theme().accent), QColor(theme().on_accent)))
        self.setExtraSelections(marks)

    def place_at(self, point: QPoint) -> int | None:
        """The token under a point of the viewport."""
        cursor = self.cursorForPosition(point)
        gap = self.cursorRect(cursor)
        is_before = point.x() < gap.left()
        position = cursor.position() - (is_before and not cursor.atBlockStart())
        place = bisect_right(self._ends, position)
        return place if place < len(self._ends) and point.y() <= gap.bottom() else None

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton and not self.textCursor().hasSelection():
            place = self.place_at(event.position().toPoint())
            self.picked.emit(None if place == self._place else place)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        count = len(self._tokens)
        place = count if self._place is None else self._place
        step = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(Qt.Key(event.key()))
        if step and event.modifiers() == Qt.KeyboardModifier.NoModifier:
            self.picked.emit(place + step if place + step < count else None)
        elif event.key() == Qt.Key.Key_Escape and self._place is not None:
            self.picked.emit(None)
        else:
            super().keyPressEvent(event)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            text = self.describe(event.pos())
            QToolTip.showText(event.globalPos(), text and tooltip(text), self)
            return True
        return super().viewportEvent(event)

    def describe(self, point: QPoint) -> str:
        if (place := self.place_at(point)) is None:
            return ""
        token, index = self._tokens[place], place - self._first
        name = f"{token_name(token.text)} is token {token.id}"
        if 0 <= index < len(self._weights):
            return f"{name}, and gets {self._weights[index]:.1%} of the attention."
        return f"{name}."

    def createMimeDataFromSelection(self) -> QMimeData:
        copied = QMimeData()
        selected = self.textCursor().selection().toPlainText()
        copied.setText(selected.replace(f"{LINE_MARK}\n", "\n").removesuffix(LINE_MARK))
        return copied

    def _append(self, cursor: QTextCursor, token: Written) -> None:
        plain, faint = QTextCharFormat(), QTextCharFormat()
        if len(self._tokens) < self._prompt_count:
            plain.setFontWeight(QFont.Weight.Bold)
        faint.setForeground(QColor(theme().faint))
        first, *lines = harmless(token.text).split("\n")
        cursor.insertText(first, plain)
        for line in lines:
            cursor.insertText(f"{LINE_MARK}\n", faint)
            cursor.insertText(line, plain)
        self._tokens.append(token)
        self._ends.append(cursor.position())

    def _mark(
        self, place: int, ground: QColor, ink: QColor | None = None
    ) -> QTextEdit.ExtraSelection:
        """The tokens that make one character all mark that character."""
        start = self._ends[place - 1] if place else 0
        following = bisect_right(self._ends, start) if place else 0
        end = self._ends[min(max(following, place), len(self._ends) - 1)]
        mark, cursor, look = (
            QTextEdit.ExtraSelection(),
            QTextCursor(self.document()),
            QTextCharFormat(),
        )
        cursor.setPosition(start)
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        look.setBackground(ground)
        if ink is not None:
            look.setForeground(ink)
        mark.cursor, mark.format = cursor, look
        return mark

    def _empty(self) -> None:
        self.setExtraSelections([])
        self.clear()
        self._tokens, self._ends = [], []

    def _redraw(self) -> None:
        tokens = self._tokens
        self._empty()
        self.show_tokens(tokens, self._prompt_count)
        self.show_attention(self._place, self._first, self._weights)
