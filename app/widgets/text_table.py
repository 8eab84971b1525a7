"""Columns of words and numbers to look at, however many there are, and notes about them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPlainTextEdit, QTableView

from gradloom.app.system.text import elided, tooltip
from gradloom.app.widgets.basics import Index, named
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import number_text

_Role = Qt.ItemDataRole
_TOP = QModelIndex()
_ROWS_MEASURED = 30
_MOST_CHARACTERS = 44
_FEW_COLUMNS = 2


@runtime_checkable
class Ranked(Protocol):
    """Cells that know their own order."""

    def ranks(self) -> Array:
        """A number for each cell, or NaN for an empty one."""


class _Cells(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []
        self.columns: list[Sequence[object]] = []
        self.order: Array | None = None
        """The rows as they are sorted."""

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        """Empty cells come last, and equal ones keep their order. Column -1 undoes it."""
        self.layoutAboutToBeChanged.emit()
        self.order = None
        if 0 <= column < len(self.columns):
            sign = 1 if order == Qt.SortOrder.AscendingOrder else -1
            self.order = np.argsort(sign * _ranks(self.columns[column]), kind="stable")
        self.layoutChanged.emit()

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
        row = index.row() if self.order is None else int(self.order[index.row()])
        text = _text(self.columns[index.column()][row])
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

    def allow_sorting(self) -> None:
        """Sort by a column at a click on its name."""
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.horizontalHeader().setSortIndicatorClearable(True)
        self.horizontalHeader().sortIndicatorChanged.connect(self.clearSelection)
        self.setSortingEnabled(True)

    def show_columns(self, columns: Mapping[str, Sequence[object]]) -> None:
        """The rows stay sorted by a column that is still there."""
        header, names = self.horizontalHeader(), list(columns)
        sorted_by = dict(enumerate(self._cells.names)).get(header.sortIndicatorSection())
        self._cells.beginResetModel()
        self._cells.names, self._cells.columns = names, list(columns.values())
        self._cells.order = None
        self._cells.endResetModel()
        if self.isSortingEnabled():
            place = names.index(sorted_by) if sorted_by in names else -1
            self.sortByColumn(place, header.sortIndicatorOrder())
        # Qt would ask the model about every cell, several times over.
        metrics = self.fontMetrics()
        most = _MOST_CHARACTERS * (2 if len(columns) <= _FEW_COLUMNS else 1)
        for place, (name, cells) in enumerate(columns.items()):
            measured = *cells[:_ROWS_MEASURED], *cells[-1:]  # the last has the longest row number
            longest = max([name, *map(_text, measured)], key=len)
            self.setColumnWidth(place, metrics.horizontalAdvance(longest[:most]) + 24)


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

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        # A block is wrapped only when something asks for its size.
        document = self.document()
        for number in range(min(document.blockCount(), self._most_lines)):
            self.blockBoundingRect(document.findBlockByNumber(number))
        lines = min(document.lineCount(), self._most_lines)
        self.setFixedHeight(lines * (self.fontMetrics().lineSpacing() + 1) + 11)


def _ranks(cells: Sequence[object]) -> Array:
    if isinstance(cells, Ranked):
        return cells.ranks()
    filled = np.array([None if cell == "" else cell for cell in cells], object)
    try:
        return filled.astype(np.float64)
    except ValueError:
        places = np.unique([_text(cell).casefold() for cell in cells], return_inverse=True)[1]
        return np.where([cell is None for cell in filled], np.nan, places)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return number_text(cell, 6, thousands="")
    return "" if cell is None else str(cell)
