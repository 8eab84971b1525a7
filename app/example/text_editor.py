"""A box to type a text in, above the tokens that the model gets of it."""

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QFocusEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QTextEdit, QVBoxLayout, QWidget

from gradloom.app.system.text import elided
from gradloom.app.widgets.basics import label, named, shrink_font
from gradloom.app.widgets.previews.painting import paint_preview
from gradloom.core.base.formatting import counted
from gradloom.core.evaluation.own.records import TextField
from gradloom.core.previews.records import Tokens

_LONGEST_NAME = 30
_BOX_LINES = 5
_TOKENS_HEIGHT = 72


class _Box(QTextEdit):
    def focusInEvent(self, event: QFocusEvent) -> None:
        """Reached by the keyboard, it selects its text as a field does, so typing replaces that."""
        super().focusInEvent(event)
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self.selectAll()


class _TokensView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = Tokens((), (), 0)
        self.setFixedHeight(_TOKENS_HEIGHT)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_preview(painter, QRectF(self.rect()), self.tokens)


class TextEditor(QWidget):
    edited = Signal()

    def __init__(self, field: TextField) -> None:
        super().__init__()
        self.name = name = field.name
        self.text: str | None = None
        """None until the user has typed."""
        self._box = named(_Box(), f"own_{name}", name)
        self._box.setProperty("role", "prose")
        self._box.setAcceptRichText(False)
        self._box.setPlainText(field.text)
        self._box.setPlaceholderText("Type a text")
        self._box.setTabChangesFocus(True)
        self._box.setAcceptDrops(False)
        self._box.viewport().setAcceptDrops(False)
        self._box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._box.setFixedHeight(_BOX_LINES * self.fontMetrics().height() + 12)
        self._count = shrink_font(label(role="muted"))
        self._tokens = named(_TokensView(), f"tokens_{name}", f"The tokens of {name}")
        self._note = shrink_font(label(role="reason", wrap=True))
        named(self._note, f"note_{name}", f"Note on {name}")
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        title = label(elided(name, _LONGEST_NAME))
        for widget in (title, self._box, self._note, self._count, self._tokens):
            column.addWidget(widget)
        self.show_field(field)
        self._box.textChanged.connect(self._report)

    def show_field(self, field: TextField) -> None:
        """Show what has become of the text."""
        self._tokens.tokens = tokens = field.tokens
        self._tokens.setAccessibleDescription(" ".join(tokens.pieces))
        self._tokens.update()
        self._count.setText(f"The model gets {counted(tokens.count, 'token')}:")
        self._note.setText(field.note)
        self._note.setVisible(bool(field.note))

    def _report(self) -> None:
        self.text = self._box.toPlainText()
        self.edited.emit()
