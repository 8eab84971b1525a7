"""A row's texts with each word tinted by what it adds to the answer, above the bars."""

from itertools import accumulate
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QTextCharFormat, QTextLayout, QTextLine

from gradloom.app.insight.why.bars import BarEntry, ContributionBars, ink_of
from gradloom.app.system.text import is_right_to_left
from gradloom.app.widgets.plots.painted_view import LEFT, write
from gradloom.app.widgets.theme import theme
from gradloom.core.explanations.records import Contributions, ExplainedText
from gradloom.core.explanations.wording import contribution_text, faintest_word

STRONGEST_TINT = 0.42
"""The opacity at which the theme's text still has a contrast of 4.5 on either colour."""

_FAINTEST_TINT = 0.1
_LEAST_PEAK = 0.02
"""Of probability, so that words which all count for nothing stay pale."""
_MOST_UNREAD = 80
_LONG_TEXT = 200
_TEXT_SIZES = 1.4, 1.12
"""Of a short text and of a long one, beside the labels'."""
_LINE_PITCH = 1.25
_GAP = 8
_LEAST_BAR_LINES = 7
_PLAIN_SPACES = dict.fromkeys([*range(32), 0x85, 0x2028, 0x2029], " ")


class _Flow(NamedTuple):
    """A passage, broken into lines."""

    passage: ExplainedText
    layout: QTextLayout
    places: list[int]
    """Of each character, in the UTF-16 units that Qt counts."""
    top: float
    bottom: float


class WordsView(ContributionBars):
    """The bars are the words', or the columns' if there are others beside the texts."""

    def __init__(self) -> None:
        super().__init__()
        policy = self.sizePolicy()
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)

    def show_contributions(self, explained: Contributions) -> None:
        super().show_contributions(explained)
        self.updateGeometry()

    def heightForWidth(self, width: int) -> int:
        return round(self._bottom(width)) + _LEAST_BAR_LINES * self.line

    def describe(self, point: QPointF) -> str:
        for passage, layout, places, *_ in self._flows(self.width()):
            for line in map(layout.lineAt, range(layout.lineCount())):
                if self.explained and line.naturalTextRect().contains(point):
                    at = line.xToCursor(point.x(), QTextLine.CursorPosition.CursorOnCharacter)
                    for start, end, value in passage.words:
                        if places[start] <= at < places[end]:
                            amount = contribution_text(self.explained.answer, value)
                            return f"{passage.text[start:end]}: {amount}"
        return super().describe(point)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if (found := self.explained) is None:
            return
        with QPainter(self) as painter:
            flows = self._flows(self.width())
            for passage, layout, _, top, _ in flows:
                if len(found.names) > 1:
                    above = QRectF(0, top - self.line, self.width(), self.line)
                    write(painter, above, passage.column, theme().muted, LEFT)
                painter.setPen(theme().text)
                layout.draw(painter, QPointF())
            self._paint_legend(painter, found, flows[-1].bottom + _GAP / 2)

    def _paint_legend(self, painter: QPainter, found: Contributions, top: float) -> None:
        left, painter_font = 0.0, self.font()
        names = ("for", "against") if found.answer.labels else ("raises it", "lowers it")
        for name, sign in zip(names, (1, -1), strict=True):
            box = QRectF(left, top, self.width_of([name]) + _GAP, self.line)
            painter.fillRect(box, _tint(sign))
            painter_font.setUnderline(sign < 0)
            painter.setFont(painter_font)
            write(painter, box, name, theme().text)
            left = box.right() + _GAP
        if any(passage.read < len(passage.text) for passage in found.passages):
            painter.setFont(self.font())
            rest = QRectF(left, top, self.width() - left, self.line)
            write(painter, rest, "The grey end is not read.", theme().muted, LEFT)

    def _entries(self, found: Contributions) -> list[BarEntry]:
        if found.is_only_text:
            return [(word, "", value) for word, value in found.ranked_words]
        texts = {passage.column for passage in found.passages}
        return [(n, "" if n in texts else text, x) for n, text, x in super()._entries(found)]

    def _top(self) -> float:
        return self._bottom(self.width())

    def _bottom(self, width: int) -> float:
        """Where the texts and their legend end."""
        flows = self._flows(width)
        return flows[-1].bottom + self.line + 2 * _GAP if flows else 0

    def _flows(self, width: int) -> list[_Flow]:
        flows: list[_Flow] = []
        if (found := self.explained) is not None:
            for passage in found.passages:
                top = (flows[-1].bottom + _GAP if flows else 0) + self.line * (len(found.names) > 1)
                flows.append(self._flow(found, passage, top, width))
        return flows

    def _flow(self, found: Contributions, passage: ExplainedText, top: float, width: int) -> _Flow:
        text = passage.text[: passage.read + _MOST_UNREAD].translate(_PLAIN_SPACES)
        text += "…" * (len(text) < len(passage.text))
        places = [0, *accumulate(1 + (ord(character) > 0xFFFF) for character in text)]
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * _TEXT_SIZES[len(text) > _LONG_TEXT])
        layout = QTextLayout(text, font)
        option = layout.textOption()
        option.setWrapMode(option.WrapMode.WrapAtWordBoundaryOrAnywhere)
        if is_right_to_left(text):
            option.setTextDirection(Qt.LayoutDirection.RightToLeft)
            option.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignAbsolute)
        layout.setTextOption(option)
        layout.setFormats(_formats(found, passage, places))
        layout.beginLayout()
        bottom = top
        while (line := layout.createLine()).isValid():
            line.setLineWidth(width)
            line.setPosition(QPointF(0, bottom))
            bottom += round(_LINE_PITCH * line.height())
        layout.endLayout()
        return _Flow(passage, layout, places, top, bottom)


def _formats(
    found: Contributions, passage: ExplainedText, places: list[int]
) -> list[QTextLayout.FormatRange]:
    """A word that counts against is also underlined, so that it shows without its colour."""

    def span(start: int, end: int, look: QTextCharFormat) -> QTextLayout.FormatRange:
        made = QTextLayout.FormatRange()
        made.start, made.length, made.format = start, end - start, look
        return made

    least, unread = faintest_word(found), QTextCharFormat()
    peak = max([_LEAST_PEAK * bool(found.answer.labels), *(abs(x) for _, x in found.ranked_words)])
    unread.setForeground(QColor(theme().faint))
    spans = [span(places[passage.read], places[-1], unread)]
    for start, end, value in passage.words:
        if abs(value) > least:
            look = QTextCharFormat()
            look.setBackground(_tint(value / peak))
            look.setFontUnderline(value < 0)
            spans.append(span(places[start], places[end], look))
    return spans


def _tint(share: float) -> QColor:
    color = ink_of(share)
    color.setAlphaF(_FAINTEST_TINT + (STRONGEST_TINT - _FAINTEST_TINT) * abs(share))
    return color
