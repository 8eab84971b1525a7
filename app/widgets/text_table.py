"""Columns of words and numbers to look at, however many there are, and notes about them."""

from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtWidgets import QPlainTextEdit, QTableView

from gradloom.app.system.text import elided, tooltip
from gradloom.app.widgets.basics import Index, named
from gradloom.core.base.formatting import number_text

_Role = Qt.ItemDataRole
_TOP = QModelIndex()
_ROWS_MEASURED = 30
_MOST_CHARACTERS = 44


class _Cells(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []
        self.columns: list[Sequence[object]] = []

    def rowCount(self, parent: Index = _TOP) -> int:
        return len(self.columns[0]) if self.columns else 0

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_name = orientation == Qt.Orientation.Horizontal
        if role == _Role.DisplayRole:
            return self.names[section] if is_name else str(section + 1)
        return tooltip(self.names[section]) if is_name and role == _Role.ToolTipRole else None

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role not in (_Role.DisplayRole, _Role.ToolTipRole):
            return None
        text = _text(self.columns[index.column()][index.row()])
        if role == _Role.DisplayRole:
            return text
        return tooltip(elided(text, 500)) if len(text) > _MOST_CHARACTERS else None


class TextTable(QTableView):
    def __init__(self, object_name: str, spoken: str) -> None:
        super().__init__()
        named(self, object_name, spoken)
        self._cells = _Cells()
        self.setModel(self._cells)
        self.setWordWrap(False)
        self.setCornerButtonEnabled(False)
        self.setTabKeyNavigation(False)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)

    def show_columns(self, columns: Mapping[str, Sequence[object]]) -> None:
        self._cells.beginResetModel()
        self._cells.names, self._cells.columns = list(columns), list(columns.values())
        self._cells.endResetModel()
        # Qt would ask the model about every cell, several times over.
        metrics = self.fontMetrics()
        for place, (name, cells) in enumerate(columns.items()):
            longest = max([name, *map(_text, cells[:_ROWS_MEASURED])], key=len)
            self.setColumnWidth(place, metrics.horizontalAdvance(longest[:_MOST_CHARACTERS]) + 24)


class Notes(QPlainTextEdit):
    """A text box a few lines high, hidden while there are no notes."""

    def __init__(self, object_name: str, spoken: str, most_lines: int = 4) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self._most_lines = most_lines
        named(self, object_name, spoken)
        self.setProperty("role", "notes")
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.hide()

    def show_notes(self, notes: Sequence[str]) -> None:
        self.setVisible(bool(notes))
        self.setPlainText("\n".join(notes))
        self._fit()

    def _fit(self) -> None:
        lines = min(self.document().lineCount(), self._most_lines)
        self.setFixedHeight(lines * (self.fontMetrics().lineSpacing() + 1) + 11)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return number_text(cell, 6, thousands="")
    return "" if cell is None else str(cell)
