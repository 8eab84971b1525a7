"""The window that reports what an import or an export assumed, left out or measured."""

from collections.abc import Sequence

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QDialogButtonBox, QPlainTextEdit, QVBoxLayout, QWidget

from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.tool_window import ToolWindow

_WIDTH, _HEIGHT_WITH_NOTES = 520, 280


class ExchangeReport(ToolWindow):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "exchange_report", "Report", QSize(_WIDTH, _HEIGHT_WITH_NOTES))
        self._summary = named(label(wrap=True), "exchange_summary", "Summary")
        self._notes = named(QPlainTextEdit(readOnly=True), "exchange_notes", "Notes")
        self._notes.setTabChangesFocus(True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(14, 14, 14, 12)
        self._column.setSpacing(10)
        for widget in (self._summary, self._notes, buttons):
            self._column.addWidget(widget)
        buttons.buttons()[0].setFocus()

    def tell(self, title: str, summary: str, notes: Sequence[str]) -> None:
        self.setWindowTitle(title)
        self._summary.setText(summary)
        self._notes.setPlainText("\n\n".join(notes))
        self._notes.setVisible(bool(notes))
        self._column.activate()
        self.resize(_WIDTH, _HEIGHT_WITH_NOTES if notes else self.heightForWidth(_WIDTH))
        self.bring_up()
