"""Held-out text, tinted by how much each token surprised a language model."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QEvent
from PySide6.QtGui import QColor, QFontDatabase, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QTextEdit

from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import shrink_font
from gradloom.app.widgets.theme import theme
from gradloom.core.evaluation.results import ScoredToken

_FULL_SURPRISE = 8.0
"""The loss that gets the strongest tint. It is that of one chance in 3,000."""
_STRONGEST_TINT = 0.7


class PassageView(QTextEdit):
    _passage: Sequence[ScoredToken] = ()

    def __init__(self) -> None:
        super().__init__(readOnly=True, undoRedoEnabled=False)
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(self.font().pointSizeF())
        self.setFont(font)
        shrink_font(self)
        self.setTabChangesFocus(True)

    def show_passage(self, passage: Sequence[ScoredToken]) -> None:
        self._passage, place = passage, self.verticalScrollBar().value()
        self.clear()
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        for token in passage:
            cursor.insertText(token.text.replace("\n", "↵\n"), _tinted(token))
        cursor.endEditBlock()
        self.moveCursor(QTextCursor.MoveOperation.Start)
        self.verticalScrollBar().setValue(place)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and self._passage:
            self.show_passage(self._passage)


def _tinted(token: ScoredToken) -> QTextCharFormat:
    form, colour = QTextCharFormat(), QColor(theme().warning)
    surprise = -math.log(max(token.probability, math.exp(-_FULL_SURPRISE)))
    colour.setAlphaF(_STRONGEST_TINT * surprise / _FULL_SURPRISE)
    form.setBackground(colour)
    form.setToolTip(
        tooltip(f"The model gave this {token.probability:.1%}. Its guess was {token.guess}")
    )
    return form
