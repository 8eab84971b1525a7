"""The field for a Formula's expression, which marks a mistake while it is being typed."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPaintEvent
from PySide6.QtWidgets import QLineEdit

from gradloom.app.widgets.basics import LARGEST_INT, label, named
from gradloom.app.widgets.theme import theme
from gradloom.core.base.errors import Place
from gradloom.core.nodes.formula.parser import parse
from gradloom.core.nodes.formula.settings import MAX_LENGTH
from gradloom.core.nodes.formula.tokens import FormulaError

_TINT = 70
_CURSOR_CENTRE = 5


class FormulaField(QLineEdit):
    def __init__(self) -> None:
        super().__init__(maxLength=LARGEST_INT)
        self.reason = named(label(role="reason", wrap=True), "formula_mistake", "Mistake")
        """The form places it under the field."""
        self.mark: Place | None = None
        self._found: tuple[Place, str] | None = None
        self.textChanged.connect(self._check)

    def show_finding(self, found: tuple[Place, str] | None) -> None:
        """Mark what only the graph shows, such as shapes that do not fit."""
        self._found = found
        self._check()

    def _check(self) -> None:
        text = self.text()
        found = self._found if self._found and self._found[0].line == text else None
        try:
            parse(text if len(text) <= MAX_LENGTH else "0")  # the setting refuses a longer one
        except FormulaError as error:
            reason = f"{str(error)[0].upper()}{str(error)[1:]}"
            found = error.place, reason if reason.endswith((".", "?")) else f"{reason}."
        self.mark, reason = found or (None, "")
        self.reason.setText(reason)
        self.reason.setVisible(found is not None and self.reason.parent() is not None)
        if self.mark is not None and not self.hasFocus():
            self.setCursorPosition(self.mark.end)  # which scrolls to it
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.mark is None:
            return
        width, cursor = QFontMetricsF(self.font()).horizontalAdvance, self.cursorRect()
        text = self.text() + "_"  # room for a mark at the end
        origin = cursor.x() + _CURSOR_CENTRE - width(text[: self.cursorPosition()])
        left, right = (origin + width(text[:end]) for end in (self.mark.start, self.mark.end))
        box = QRectF(left, cursor.y(), right - left, cursor.height())
        color, painter = QColor(theme().error), QPainter(self)
        painter.setClipRect(self.rect().adjusted(3, 0, -3, 0))
        painter.fillRect(box.adjusted(0, box.height() - 2, 0, 0), color)
        color.setAlpha(_TINT)
        painter.fillRect(box, color)
