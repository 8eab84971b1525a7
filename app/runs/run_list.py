"""The list of runs, newest first: a table where there is room, and two lines a run in the dock."""

from enum import IntEnum
from functools import cache

from PySide6.QtCore import (
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSize,
    Qt,
    QTimer,
)
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
)

from gradloom.app.panels.widgets import named
from gradloom.app.runs.lines import color_of, marker_of
from gradloom.app.runs.wording import best_ids, changes_text, figures_of, length_text
from gradloom.app.theme import theme, theme_events
from gradloom.app.training.controller import TrainingController
from gradloom.app.wording import elided, tooltip
from gradloom.core.graph.document import Document
from gradloom.core.graph.runs import Run

Index = QModelIndex | QPersistentModelIndex

_REFRESH_MILLISECONDS = 300
_LONGEST_CHANGES = 300
_RUN_ID = Qt.ItemDataRole.UserRole


class Column(IntEnum):
    RUN = 0
    RESULT = 1
    LENGTH = 2
    STATE = 3
    CHANGES = 4


class RunList(QTreeWidget):
    def __init__(self, training: TrainingController, object_name: str, is_compact: bool) -> None:
        super().__init__()
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        named(self, object_name, "Runs")
        self._training, self._history = training, training.history
        self._is_refreshing = False
        self._items: dict[int, QTreeWidgetItem] = {}
        self._shown_from: dict[int, object] = {}
        self._changes: dict[tuple[Document, Document | None], str] = {}
        self.setHeaderLabels([column.name.capitalize() for column in Column])
        self.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHeaderHidden(is_compact)
        for column in list(Column)[1:]:
            self.setColumnHidden(column, is_compact)
        if is_compact:
            self.setItemDelegate(_TwoLines(self))
        else:
            self.setColumnWidth(Column.RUN, 150)
            for column in (Column.RESULT, Column.LENGTH, Column.STATE):
                self.header().setSectionResizeMode(column, QHeaderView.ResizeMode.ResizeToContents)
        self._soon = QTimer(self, singleShot=True, interval=_REFRESH_MILLISECONDS)
        self._soon.timeout.connect(self._refresh)
        training.updated.connect(self._refresh_soon)
        self._history.changed.connect(self._refresh)
        theme_events().changed.connect(self._recolor)
        self.itemChanged.connect(self._on_item_changed)
        self.itemSelectionChanged.connect(self._on_selection_changed)
        self.itemDoubleClicked.connect(lambda item: self.editItem(item, Column.RUN))
        self._refresh()

    def start_renaming(self, run_id: int) -> None:
        self.editItem(self._items[run_id], Column.RUN)

    def _refresh_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start()

    def _recolor(self) -> None:
        self._shown_from = dict.fromkeys(self._shown_from)
        self._refresh()

    def _refresh(self) -> None:
        """Items are updated in place, so that a name can be typed while training goes on."""
        history, self._is_refreshing = self._history, True
        runs = history.runs()
        for run_id in self._items.keys() - {run.id for run in runs}:
            self.takeTopLevelItem(self.indexOfTopLevelItem(self._items.pop(run_id)))
            del self._shown_from[run_id]
        best, known, self._changes = best_ids(runs), self._changes, {}
        for age, run in enumerate(runs):
            previous = runs[age - 1] if age else None
            key = run.setup, previous.setup if previous else None
            changes = known.get(key) or elided(changes_text(run, previous), _LONGEST_CHANGES)
            self._changes[key] = changes
            if run.id not in self._items:
                item = self._items[run.id] = _new_item(run)
                self.insertTopLevelItem(self.topLevelItemCount() - age, item)
            marks = [
                run.id in ids for ids in (best, history.ticked, history.selected, {history.open_id})
            ]
            if (source := (run, changes, marks)) != self._shown_from.get(run.id):
                self._shown_from[run.id] = source
                self._fill(self._items[run.id], run, changes, run.id in best)
        self._is_refreshing = False

    def _fill(self, item: QTreeWidgetItem, run: Run, changes: str, is_best: bool) -> None:
        figures, state = figures_of(run), "" if run.outcome == "finished" else str(run.outcome)
        if run.id == self._history.open_id:
            state = "training" if self._training.is_training else "paused"
        state = ", ".join(filter(None, [state, "pinned" * run.is_pinned]))
        result = "★ " * is_best + figures[0].headline if figures else "–"
        for column, text in enumerate((run.name, result, length_text(run), state, changes)):
            item.setText(column, text)
        item.setIcon(Column.RUN, _marker(marker_of(run), color_of(run)))
        item.setForeground(Column.RESULT, QColor(theme().accent if is_best else theme().text))
        lines = [run.name + " · the best on its data" * is_best]
        lines += [f"{figure.name} {figure.text}" for figure in figures]
        lines += [
            changes,
            "Its weights are kept." if run.has_weights else "Its weights are not kept.",
        ]
        for column in Column:
            item.setToolTip(column, tooltip("\n".join(lines)))
        check = Qt.CheckState
        item.setCheckState(
            Column.RUN, check.Checked if run.id in self._history.ticked else check.Unchecked
        )
        item.setSelected(run.id in self._history.selected)

    def _on_item_changed(self, item: QTreeWidgetItem) -> None:
        if not self._is_refreshing:
            run_id = item.data(Column.RUN, _RUN_ID)
            self._shown_from[run_id] = None  # a refused name has to be put back
            is_ticked = item.checkState(Column.RUN) == Qt.CheckState.Checked
            if is_ticked != (run_id in self._history.ticked):
                self._history.tick(run_id, is_ticked)
            else:
                self._history.rename(run_id, item.text(Column.RUN))

    def _on_selection_changed(self) -> None:
        if not self._is_refreshing:
            self._history.select(item.data(Column.RUN, _RUN_ID) for item in self.selectedItems())


def _new_item(run: Run) -> QTreeWidgetItem:
    item = QTreeWidgetItem()
    item.setData(Column.RUN, _RUN_ID, run.id)
    item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
    return item


@cache
def _marker(character: str, color: str) -> QIcon:
    swatch = QPixmap(32, 32)
    swatch.fill(Qt.GlobalColor.transparent)
    with QPainter(swatch) as painter:
        font = painter.font()
        font.setPixelSize(26)
        painter.setFont(font)
        painter.setPen(QColor(color))
        painter.drawText(swatch.rect(), Qt.AlignmentFlag.AlignCenter, character)
    marker = QIcon(swatch)
    marker.addPixmap(swatch, QIcon.Mode.Selected)  # or selection would tint it
    return marker


class _TwoLines(QStyledItemDelegate):
    """Draws the hidden columns into the first: name and result, and the rest beneath."""

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, 2 * option.fontMetrics.height() + 4)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        name, result, *details = (index.sibling(index.row(), c).data() or "" for c in Column)
        self.initStyleOption(option, index)
        style = option.widget.style()
        area = style.subElementRect(QStyle.SubElement.SE_ItemViewItemText, option, option.widget)
        option.text = ""
        style.drawControl(QStyle.ControlElement.CE_ItemViewItem, option, painter, option.widget)
        metrics, align = option.fontMetrics, Qt.AlignmentFlag
        line = QRect(area.left() + 3, option.rect.top() + 2, area.width() - 6, metrics.height())
        room = line.width() - metrics.horizontalAdvance(result) - 8
        painter.save()
        painter.setPen(QColor(theme().text))
        painter.drawText(
            line, align.AlignLeft, metrics.elidedText(name, option.textElideMode, room)
        )
        brush = index.sibling(index.row(), Column.RESULT).data(Qt.ItemDataRole.ForegroundRole)
        painter.setPen(brush.color())
        painter.drawText(line, align.AlignRight, result)
        option.font.setPointSizeF(option.font.pointSizeF() * 0.88)
        painter.setFont(option.font)
        painter.setPen(QColor(theme().muted))
        rest = " · ".join(filter(None, details))
        rest = painter.fontMetrics().elidedText(rest, option.textElideMode, line.width())
        painter.drawText(line.translated(0, metrics.height()), align.AlignLeft, rest)
        painter.restore()
