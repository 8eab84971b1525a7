"""The bar above the canvas that picks the current example, and says what the model makes of it."""

from PySide6.QtCore import QEvent, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QActionEvent, QFocusEvent, QKeyEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QToolButton, QVBoxLayout, QWidget

from gradloom.app.example.answer import AnswerLine, QuoteLine
from gradloom.app.session.session import Session
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.theme import theme
from gradloom.core.base.errors import DataError

_STEPS = "previous_example", "next_example"
_CHOICES = "back_to_row", "random_example", "next_mistake", "try_your_own"
ACTIONS = *_STEPS, *_CHOICES
_ROW_WIDTHS = 76, 170
_Style = Qt.ToolButtonStyle
_LOOKS = (
    (_Style.ToolButtonTextBesideIcon, True, 340),
    (_Style.ToolButtonTextOnly, True, 290),
    (_Style.ToolButtonTextOnly, False, 180),
    (_Style.ToolButtonIconOnly, False, 0),
)
"""The buttons' style, whether the heading shows, and the room that must be left for the answer."""


class _RowField(QLineEdit):
    """A field whose text is replaced by what is typed, and comes back on Esc."""

    left = Signal()
    _is_fresh = False
    """Whether the click that gave it the focus is still under way."""

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        self._is_fresh = event.reason() == Qt.FocusReason.MouseFocusReason

    def event(self, event: QEvent) -> bool:
        is_handled = super().event(event)
        if event.type() == QEvent.Type.MouseButtonRelease and self._is_fresh:
            self._is_fresh = False
            self.selectAll()
        return is_handled

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.left.emit()
        else:
            super().keyPressEvent(event)


class ExampleBar(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        named(self, "example_bar", "Example")
        self._session, self._example = session, session.example
        help_text = "Type the number or name of a row to go there."
        self._row = named(_RowField(), "example_row", "The example's row", help_text)
        self._row.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._part = named(label(role="muted"), "example_part", "The part that it is in")
        self.answer = AnswerLine(session.example)
        self._buttons = {name: QToolButton() for name in ACTIONS}
        previous, following = (self._buttons[name] for name in _STEPS)
        self._heading = label("Example", "heading")
        self._quote = QuoteLine(self.answer)
        lines, row = QVBoxLayout(self), QHBoxLayout()
        lines.setContentsMargins(10, 2, 6, 3)
        lines.setSpacing(2)
        lines.setSizeConstraint(QVBoxLayout.SizeConstraint.SetNoConstraint)
        self._first_line = row
        lines.addLayout(row)
        lines.addWidget(self._quote)
        for widget in (self._heading, previous, self._row, following, self._part):
            row.addWidget(widget)
        row.addSpacing(12)
        row.addWidget(self.answer, 1)
        for name in _CHOICES:
            row.addWidget(self._buttons[name])
        self._row.returnPressed.connect(self._go)
        self._row.editingFinished.connect(self._refresh)
        self._row.left.connect(self._leave)
        self._example.changed.connect(self._refresh)
        self._example.rows_changed.connect(self._refresh)
        session.workspace.analyzed.connect(self._refresh)
        self.hide()

    def focus_row(self) -> None:
        self._row.setFocus()
        self._row.selectAll()

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def actionEvent(self, event: QActionEvent) -> None:
        if event.type() == QEvent.Type.ActionAdded:
            action = event.action()
            name = action.objectName().removeprefix("action_")
            button = named(self._buttons[name], name, action.text())
            button.setDefaultAction(action)
            button.setIconSize(QSize(16, 16))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_buttons()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.FontChange:
            QTimer.singleShot(0, self, self._refresh)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme().panel)
            painter.fillRect(0, self.height() - 1, self.width(), 1, theme().border)

    def _go(self) -> None:
        if self._example.rows is not None and self._row.isModified():
            try:
                self._example.show_row(self._example.rows.find(self._row.text()))
            except DataError as error:
                self._session.workspace.notify("warning", str(error))
                return
        self._leave()

    def _leave(self) -> None:
        self._refresh()
        self._session.canvas_requested.emit()

    def _refresh(self) -> None:
        rows, example = self._example.rows, self._example.example
        # It takes its room before the rows are known, so that the canvas is fitted under it.
        self.setVisible(self._session.workspace.document.data_source is not None)
        self._quote.setVisible(self._has_texts())
        self._row.setEnabled(rows is not None)
        name, part = "", ""
        if rows is not None:
            index = min(example.index, len(rows) - 1)
            name, part = rows.name_of(index), rows.part_of(index)
        is_own = not example.has_target
        self._row.setText("your own" if is_own else name)
        least, most = _ROW_WIDTHS
        wanted = self.fontMetrics().horizontalAdvance(self._row.text()) + 20
        self._row.setFixedWidth(min(max(wanted, least), most))
        self._part.setText(part)
        self._part.setFixedWidth(self.fontMetrics().horizontalAdvance("validation") + 2)
        self._part.setVisible(not is_own)
        self._buttons["back_to_row"].setVisible(is_own)
        self._buttons["try_your_own"].setVisible(not is_own)
        self._fit_buttons()

    def _has_texts(self) -> bool:
        """Until the data is read, the graph is all there is to go by."""
        workspace = self._session.workspace
        if workspace.data is not None:
            return bool(workspace.data.texts)
        inputs = workspace.document.graph.of_type("Input")
        return any(node.settings["padding"] is not None for node in inputs)

    def _fit_buttons(self) -> None:
        layout = self.layout()
        assert layout is not None
        for style, has_heading, room in _LOOKS:
            self._heading.setVisible(has_heading)
            for name in _CHOICES:
                self._buttons[name].setToolButtonStyle(style)
            self._first_line.invalidate()
            layout.invalidate()
            if layout.sizeHint().width() + room <= self.width():
                break
