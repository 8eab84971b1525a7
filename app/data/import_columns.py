"""The import dialog's list of columns. Nothing in it is a widget, so a thousand cost little."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPoint, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QMenu, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import Index, named
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.theme import theme
from gradloom.core.document.sources import SHAPED_KINDS, Kind, Role

_TITLES = ("Column", "Kind", "Role", "Missing", "Spread", "Values")
_WIDTHS = (26, 14, 12, 8, 12)
NAME, KIND, ROLE, MISSING, SPREAD, VALUES = range(len(_TITLES))

_KIND_ICONS: dict[Kind, str] = {
    "number": "pound",
    "category": "tag-outline",
    "date": "calendar-blank-outline",
    "text": "text",
    "array": "matrix",
    "image": "image-outline",
    "sound": "waveform",
}
_ROLE_ICONS: dict[Role, str] = {"feature": "check", "target": "target", "ignore": "minus"}
_Data = Qt.ItemDataRole
_TOP = QModelIndex()


def _form(kind: Kind) -> str:
    """Equal for the kinds that one column can be read as."""
    return kind if kind == "sound" else "block" if kind in SHAPED_KINDS else "cell"


@dataclass(frozen=True)
class ColumnRow:
    name: str
    kind: Kind
    role: Role
    missing: int
    histogram: Sequence[int]
    span: str
    reason: str
    """Why it was set aside."""

    @property
    def color(self) -> str:
        colors = theme()
        return {"feature": colors.text, "target": colors.accent, "ignore": colors.muted}[self.role]

    def text(self, part: int) -> str:
        missing = f"{self.missing:,}" if self.missing else ""
        values = self.reason or self.span
        return (self.name, self.kind.title(), self.role.title(), missing, "", values)[part]


class _Rows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[ColumnRow] = ()

    def rowCount(self, parent: Index = _TOP) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(_TITLES)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == _Data.DisplayRole
        return _TITLES[section] if is_title else None

    def data(self, index: Index, role: int = _Data.DisplayRole) -> Any:
        row, part = self.rows[index.row()], index.column()
        if role == _Data.DisplayRole:
            return row.text(part)
        if role == _Data.ForegroundRole:
            return QColor(row.color)
        if role == _Data.ToolTipRole:
            return tooltip("\n".join(filter(None, (row.name, row.span, row.reason))))
        if role == _Data.DecorationRole and part in (KIND, ROLE):
            return icon(_KIND_ICONS[row.kind] if part == KIND else _ROLE_ICONS[row.role], row.color)
        if role == _Data.DecorationRole and part == VALUES and row.reason:
            return icon("information-outline", row.color)
        return None


class _Painter(QStyledItemDelegate):
    """The delegate that paints the histograms, and an arrow on the cells that open a menu."""

    def __init__(self, rows: _Rows) -> None:
        super().__init__(rows)
        self._model = rows

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        row, cell = self._model.rows[index.row()], option.rect
        if index.column() in (KIND, ROLE):
            arrow = icon("chevron-down", theme().faint)
            arrow.paint(painter, cell.right() - 20, cell.center().y() - 6, 14, 14)
        elif index.column() == SPREAD and any(row.histogram):
            area = QRectF(cell).adjusted(4, 4, -10, -4)
            colors = {"feature": theme().info, "target": theme().accent, "ignore": theme().faint}
            width, tallest = area.width() / max(len(row.histogram), 5), max(row.histogram)
            for place, count in enumerate(row.histogram):
                height = max(area.height() * count / tallest, 1.0) if count else 0.0
                left = area.left() + place * width
                bar = QRectF(left, area.bottom() - height, max(width - 1, 1), height)
                painter.fillRect(bar, QColor(colors[row.role]))


class ColumnList(QTableView):
    """The table of columns.

    A kind or role that is picked from a menu goes to every selected row.
    """

    role_chosen = Signal(list, str)
    kind_chosen = Signal(list, object)

    def __init__(self) -> None:
        super().__init__()
        named(self, "import_columns", "Columns")
        self._rows = _Rows()
        self._filter = ""
        self.setModel(self._rows)
        self.setItemDelegate(_Painter(self._rows))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setHighlightSections(False)
        header.setSectionsClickable(False)
        header.setStretchLastSection(True)
        for part, characters in enumerate(_WIDTHS):
            self.setColumnWidth(part, characters * self.fontMetrics().horizontalAdvance("0"))
        self.role_menu = self._menu("Role", {role.title(): role for role in _ROLE_ICONS})
        kinds: dict[str, str | None] = {kind.title(): kind for kind in _KIND_ICONS}
        self.kind_menu = self._menu("Kind", kinds | {"Auto": None})
        self.kind_menu.aboutToShow.connect(self._offer_fitting_kinds)
        self._both_menus = QMenu(self)
        self._both_menus.addActions(self.role_menu.actions())
        self._both_menus.addMenu(self.kind_menu)

    @property
    def rows(self) -> Sequence[ColumnRow]:
        return self._rows.rows

    @property
    def selected_names(self) -> list[str]:
        places = [index.row() for index in self.selectionModel().selectedRows()]
        return [self.rows[place].name for place in sorted(places) if not self.isRowHidden(place)]

    def show_rows(self, rows: Sequence[ColumnRow]) -> None:
        """Fill the list. While the columns are the same, the selection and the scrolling stay."""
        if [row.name for row in rows] == [row.name for row in self.rows]:
            self._rows.rows = rows
            self.viewport().update()
        else:
            self._rows.beginResetModel()
            self._rows.rows = rows
            self._rows.endResetModel()
            self.show_only(self._filter)

    def show_only(self, text: str) -> None:
        self._filter = text.casefold()
        for place, row in enumerate(self.rows):
            self.setRowHidden(place, self._filter not in row.name.casefold())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index = self.indexAt(event.position().toPoint())
        menu = {KIND: self.kind_menu, ROLE: self.role_menu}.get(index.column())
        if menu is None or event.button() != Qt.MouseButton.LeftButton or event.modifiers():
            super().mousePressEvent(event)
            return
        if not self.selectionModel().isSelected(index):
            self.selectRow(index.row())
        menu.popup(self.viewport().mapToGlobal(self.visualRect(index).bottomLeft() + QPoint(0, 1)))

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if self.selected_names:
            self._both_menus.popup(event.globalPos())

    def _offer_fitting_kinds(self) -> None:
        """Offer only the kinds that fit: cells cannot become images, nor images cells."""
        names = set(self.selected_names)
        forms = {_form(row.kind) for row in self.rows if row.name in names}
        for kind, entry in zip(_KIND_ICONS, self.kind_menu.actions(), strict=False):
            entry.setVisible(forms == {_form(kind)})

    def _menu(self, title: str, values: Mapping[str, str | None]) -> QMenu:
        menu = named(QMenu(title, self), f"{title.casefold()}_menu", title)
        signal = self.role_chosen if title == "Role" else self.kind_chosen
        for caption, value in values.items():
            entry = menu.addAction(caption)
            entry.triggered.connect(lambda _=False, v=value: signal.emit(self.selected_names, v))
        return menu
