"""Read-only Python. Only the lines in view are coloured, so a file's length costs nothing."""

import keyword
import re
from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtGui import (
    QColor,
    QFontDatabase,
    QResizeEvent,
    QTextBlock,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
)
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit

from gradloom.app.widgets.theme import theme, theme_events

_TOKEN = re.compile(
    r"(?P<comment>#.*)"
    r"""|(?P<text>"{3}.*"{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    rf"|\b(?P<keyword>{'|'.join(keyword.kwlist)})\b"
    r"|\b(?P<number>\d[\d.]*(?:e[-+]?\d+)?)"
)
_LONGEST_COLOURED = 400


class CodeView(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.setFrameShape(QPlainTextEdit.Shape.NoFrame)
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse
            | Qt.TextInteractionFlag.TextSelectableByKeyboard
        )
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(self.font().pointSizeF() * 0.92)
        self.setFont(font)
        self.marked: frozenset[int] = frozenset()
        self.verticalScrollBar().valueChanged.connect(self._colour)
        theme_events().changed.connect(self._colour)

    def show_source(self, source: str) -> None:
        """Show other source, and keep the scroll position."""
        if source != self.toPlainText():
            places = {
                bar: bar.value() for bar in (self.verticalScrollBar(), self.horizontalScrollBar())
            }
            self.setPlainText(source)
            for bar, place in places.items():
                bar.setValue(place)
            self._colour()

    def mark(self, lines: frozenset[int]) -> None:
        self.marked = lines
        self._colour()

    def reveal(self, line: int) -> None:
        bar, rows = self.verticalScrollBar(), self._rows()
        if not bar.value() <= line < bar.value() + rows - 1:
            bar.setValue(line - rows // 2)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._colour()

    def _rows(self) -> int:
        return self.viewport().height() // self.fontMetrics().height()

    def _colour(self) -> None:
        first = self.verticalScrollBar().value()
        numbers = range(max(first - 1, 0), min(first + self._rows() + 2, self.blockCount()))
        blocks = map(self.document().findBlockByNumber, numbers)
        self.setExtraSelections([span for block in blocks for span in self._spans(block)])

    def _spans(self, block: QTextBlock) -> Iterator[QTextEdit.ExtraSelection]:
        colors, text = theme(), block.text()[:_LONGEST_COLOURED]
        inks = {
            "comment": colors.muted,
            "text": colors.series[2],
            "keyword": colors.accent,
            "number": colors.warning,
        }
        if block.blockNumber() in self.marked:
            band = QTextCharFormat()
            band.setBackground(QColor(colors.selected))
            band.setProperty(QTextFormat.Property.FullWidthSelection, True)
            yield _span(block, "", "", band)
        for token in _TOKEN.finditer(text):
            ink = QTextCharFormat()
            ink.setForeground(QColor(inks[str(token.lastgroup)]))
            yield _span(block, text[: token.start()], token[0], ink)


def _span(
    block: QTextBlock, before: str, text: str, look: QTextCharFormat
) -> QTextEdit.ExtraSelection:
    start, length = (len(part.encode("utf-16-le")) // 2 for part in (before, text))  # as Qt counts
    cursor = QTextCursor(block)
    cursor.setPosition(block.position() + start)
    cursor.setPosition(block.position() + start + length, QTextCursor.MoveMode.KeepAnchor)
    span = QTextEdit.ExtraSelection()
    span.cursor, span.format = cursor, look
    return span
