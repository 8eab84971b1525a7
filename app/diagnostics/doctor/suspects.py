"""The rows whose labels the doctor doubts, to look at and to leave out."""

from contextlib import suppress

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QHBoxLayout,
    QHeaderView,
    QPushButton,
    QStackedWidget,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.doctor import Doctor
from gradloom.app.session.example import CurrentExample
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import label, named, placeholder
from gradloom.app.widgets.images import image_of_channels
from gradloom.app.widgets.plots.painted_view import RIGHT
from gradloom.app.workers.examiner import RowView
from gradloom.app.workers.serve import Failure
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.cures.report import SuspectRow

_COLUMNS = _NAME, _LABEL, _PREDICTED, _CONFIDENCE, _STATE = range(5)
_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked
_HINT = "A model that has not seen them disagrees."
_KEEPS_FILE = "Your file stays as it is."
_ONLY_OWN = "Only rows of your own data can be left out."


class _Picture(QWidget):
    def __init__(self) -> None:
        super().__init__()
        named(self, "suspect_picture", "The row's picture")
        self.image = QImage()

    def paintEvent(self, event: QPaintEvent) -> None:
        size = self.image.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio)
        frame = QRectF(0, 0, size.width(), size.height())
        frame.moveCenter(QRectF(self.rect()).center())
        with QPainter(self) as painter:
            painter.drawImage(frame, self.image)


class _RowPane(QStackedWidget):
    """One row's cells or picture, or why they are not there."""

    def __init__(self) -> None:
        super().__init__()
        self._message, self._picture = placeholder(""), _Picture()
        self._cells = named(QTreeWidget(), "suspect_cells", "The row's values")
        self._cells.setRootIsDecorated(False)
        self._cells.setHeaderLabels(["Column", "Value"])
        self._cells.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self._cells.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        for page in (self._message, self._picture, self._cells):
            self.addWidget(page)

    def show_row(self, view: RowView | str) -> None:
        if isinstance(view, str):
            self._message.setText(view)
            self.setCurrentWidget(self._message)
        elif view.image is not None:
            self._picture.image = image_of_channels(view.image)
            self._picture.update()
            self.setCurrentWidget(self._picture)
        else:
            self._cells.clear()
            for name, text in view.cells.items():
                QTreeWidgetItem(self._cells, [name, text]).setToolTip(1, tooltip(text))
            self.setCurrentWidget(self._cells)


class SuspectsPage(QWidget):
    def __init__(self, doctor: Doctor, example: CurrentExample) -> None:
        super().__init__()
        self._doctor, self._example = doctor, example
        self._rows: tuple[SuspectRow, ...] = ()
        self._items: list[QTreeWidgetItem] = []
        self.list = named(QTreeWidget(), "suspect_rows", "Suspect rows")
        self.list.setRootIsDecorated(False)
        self.list.setHeaderLabels(["Row", "Label", "Model says", "How sure", ""])
        self.list.headerItem().setTextAlignment(_CONFIDENCE, RIGHT)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        header = self.list.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        for section in (_CONFIDENCE, _STATE):
            header.setSectionResizeMode(section, QHeaderView.ResizeMode.ResizeToContents)
        self._pane = _RowPane()
        self._all = named(QPushButton("Tick All"), "tick_suspects", "Tick all rows, or none")
        self._leave = named(QPushButton(), "leave_out", "Leave out the ticked rows")
        self._back = named(QPushButton(), "bring_back", "Bring back the rows that are left out")
        self._hint = label(role="muted", wrap=True)
        views, buttons = QHBoxLayout(), QHBoxLayout()
        views.addWidget(self.list, 3)
        views.addWidget(self._pane, 2)
        for button in (self._all, self._leave, self._back):
            button.setAutoDefault(False)
            buttons.addWidget(button)
        buttons.addSpacing(6)
        buttons.addWidget(self._hint, 1)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(views, 1)
        column.addLayout(buttons)
        self.list.currentItemChanged.connect(self._show_row)
        self.list.currentItemChanged.connect(self._make_example)
        self.list.itemClicked.connect(self._make_example)  # the first is current from the start
        self.list.itemChanged.connect(self._show_buttons)
        self._all.clicked.connect(self._tick_all)
        self._leave.clicked.connect(lambda: doctor.leave_out(self._ticked()))
        self._back.clicked.connect(doctor.bring_back)

    def show_rows(self, rows: tuple[SuspectRow, ...]) -> None:
        self.list.blockSignals(True)
        if rows is not self._rows:
            self.list.clear()
            self._rows, self._items = rows, [self._item(row) for row in rows]
            if rows:
                self.list.setCurrentItem(self._items[0])
        left_out = self._left_out()
        for row, item in zip(rows, self._items, strict=True):
            self._mark(item, row in left_out)
        self.list.blockSignals(False)
        self._show_row()
        self._show_buttons()

    def _item(self, row: SuspectRow) -> QTreeWidgetItem:
        texts = [row.name, row.label, row.predicted, f"{row.confidence:.0%}"]
        item = QTreeWidgetItem(self.list, texts)
        item.setTextAlignment(_CONFIDENCE, RIGHT)
        for column, text in enumerate(texts):
            item.setToolTip(column, tooltip(text))
        return item

    def _mark(self, item: QTreeWidgetItem, is_left_out: bool) -> None:
        item.setText(_STATE, "left out" if is_left_out else "")
        font = self.font()
        font.setStrikeOut(is_left_out)
        for column in _COLUMNS[:_STATE]:
            item.setFont(column, font)
        can_tick = self._doctor.can_leave_out and not is_left_out
        state = item.checkState(_NAME) if can_tick else None
        item.setData(_NAME, Qt.ItemDataRole.CheckStateRole, state)

    def _ticked(self) -> list[SuspectRow]:
        pairs = zip(self._rows, self._items, strict=True)
        return [row for row, item in pairs if item.checkState(_NAME) == _CHECKED]

    def _left_out(self) -> list[SuspectRow]:
        return [row for row in self._rows if self._doctor.is_left_out(row)]

    def _tick_all(self) -> None:
        state = _UNCHECKED if self._ticked() else _CHECKED
        for row, item in zip(self._rows, self._items, strict=True):
            if not self._doctor.is_left_out(row):
                item.setCheckState(_NAME, state)

    def _show_buttons(self) -> None:
        ticked, left_out = len(self._ticked()), len(self._left_out())
        self._all.setText("Tick None" if ticked else "Tick All")
        self._all.setEnabled(self._doctor.can_leave_out and left_out < len(self._rows))
        self._leave.setText(f"Leave Out {counted(ticked, 'Row') if ticked else 'Ticked Rows'}")
        self._leave.setEnabled(ticked > 0)
        self._back.setText(f"Bring Back {counted(left_out, 'Row')}")
        self._back.setVisible(left_out > 0)
        self._hint.setText(f"{_HINT} {_KEEPS_FILE if self._doctor.can_leave_out else _ONLY_OWN}")

    def _make_example(self) -> None:
        place, rows = self.list.currentIndex().row(), self._example.rows
        if place >= 0 and rows is not None:
            with suppress(DataError):  # the data may have changed since, and lost the row
                self._example.show_row(rows.find(self._rows[place].name))

    def _show_row(self) -> None:
        views, place = self._doctor.views, self.list.currentIndex().row()
        if isinstance(views, Failure):
            self._pane.show_row(views.message)
        else:
            self._pane.show_row(views[place] if views and place >= 0 else "Reading the rows…")
