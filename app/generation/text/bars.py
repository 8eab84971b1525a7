"""Bars of the likeliest next tokens."""

from PySide6.QtCore import QPointF, QRectF, QSize
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy

from gradloom.app.system.model_text import token_name
from gradloom.app.widgets.plots.painted_view import LEFT, RIGHT, PaintedView, write
from gradloom.app.widgets.theme import theme
from gradloom.core.generation.records import CANDIDATES, Candidate, Outlook

_GAP, _RADIUS = 8, 2.5
_ROW, _HEADING = 1.25, 1.35
"""In lines of text."""
_FEWEST_ROWS = 3
_NAME_SHARE = 0.35
_COLUMNS = "Model", "Chance"


class CandidateBars(PaintedView):
    """A bar is the model's probability. Beside it stands the chance that the settings leave."""

    def __init__(self) -> None:
        super().__init__()
        self.outlook: Outlook | None = None
        self.title = ""
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)

    def show_outlook(self, outlook: Outlook | None) -> None:
        self.outlook = outlook
        is_next = outlook is None or outlook.actual is None
        self.title = "Next token" if is_next else "Tokens that could stand here"
        self.setAccessibleDescription(" ".join(_words(candidate) for candidate, _ in self.rows()))
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(200, round((_HEADING + CANDIDATES * _ROW) * self.line) + 1)

    def minimumSizeHint(self) -> QSize:
        return QSize(100, round((_HEADING + _FEWEST_ROWS * _ROW) * self.line) + 1)

    def rows(self) -> list[tuple[Candidate, QRectF]]:
        """As many as fit. The token that stands in the text is never left off."""
        if (outlook := self.outlook) is None:
            return []
        top = _HEADING * self.line
        fitting = max(int((self.height() - top) / (_ROW * self.line)), 1)
        shown = outlook.candidates[:fitting]
        for candidate in outlook.candidates[fitting:]:
            if candidate.id == outlook.actual:
                shown[-1] = candidate
        pitch = min((self.height() - top) / len(shown), 2 * self.line)
        return [(c, QRectF(0, top + n * pitch, self.width(), pitch)) for n, c in enumerate(shown)]

    def describe(self, point: QPointF) -> str:
        if found := [candidate for candidate, box in self.rows() if box.contains(point)]:
            return _words(found[0])
        return "Model is the model's own probability. Chance is after the temperature and top-k."

    def paintEvent(self, event: QPaintEvent) -> None:
        if (outlook := self.outlook) is None:
            return
        rows, colors = self.rows(), theme()
        names = self.width_of([token_name(candidate.text) for candidate, _ in rows])
        names = min(max(names, 4 * self.line), round(_NAME_SHARE * self.width()))
        number = self.width_of([*_COLUMNS, "100.0%"]) + _GAP
        room = max(self.width() - names - 2 * number - 2 * _GAP, 1)

        def write_numbers(row: QRectF, texts: tuple[str, str], inks: tuple[str, str]) -> None:
            for column, (text, ink) in enumerate(zip(texts, inks, strict=True)):
                left = self.width() - (2 - column) * number - _GAP / 2
                write(painter, QRectF(left, row.top(), number, row.height()), text, ink, RIGHT)

        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            heading = QRectF(_GAP / 2, 0, names + room, self.line)
            write(painter, heading, self.title, colors.muted, LEFT)
            write_numbers(heading, _COLUMNS, (colors.muted, colors.muted))
            for candidate, row in rows:
                if candidate.id == outlook.actual:
                    _fill(painter, row, colors.selected)
                box = QRectF(_GAP / 2, row.top(), names, row.height())
                write(painter, box, token_name(candidate.text), colors.text, LEFT)
                thickness = 0.5 * row.height()
                bar = QRectF(names + 1.5 * _GAP, row.center().y() - thickness / 2, room, thickness)
                _fill(painter, bar, colors.hover)
                bar.setWidth(max(room * candidate.probability, 1))
                _fill(painter, bar, colors.accent if candidate.chance else colors.faint)
                shares = _percent(candidate.probability), _percent(candidate.chance)
                write_numbers(row, shares, (colors.text, colors.muted))


def _fill(painter: QPainter, box: QRectF, color: str) -> None:
    painter.setPen(QColor(0, 0, 0, 0))
    painter.setBrush(QColor(color))
    painter.drawRoundedRect(box, _RADIUS, _RADIUS)


def _percent(share: float) -> str:
    return "0" if share == 0 else "<0.1%" if share < 0.001 else f"{share:.1%}"


def _words(candidate: Candidate) -> str:
    return (
        f"The model gives {token_name(candidate.text)} {_percent(candidate.probability)}, and its "
        f"chance of being drawn is {_percent(candidate.chance)}."
    )
