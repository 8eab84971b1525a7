"""The checklist that binds an Input to some of the data's columns."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from gradloom.app.widgets.basics import named
from gradloom.core.data.table import fold

_MOST_ROWS_SHOWN = 7
_State = Qt.CheckState


class ColumnPicker(QWidget):
    """A checklist of columns. It reports no names for all of them, as the setting does."""

    def __init__(self, choose: Callable[[tuple[str, ...]], object]) -> None:
        super().__init__()
        self._choose = choose
        self._names: Sequence[str] = ()
        self._all = named(QCheckBox("All"), "all_columns", "All columns")
        self._list = named(QListWidget(), "input_columns", "Columns")
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self._list.setUniformItemSizes(True)
        self._list.setMinimumWidth(60)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 2, 0, 0)
        column.setSpacing(3)
        column.addWidget(self._all)
        column.addWidget(self._list)
        self._all.clicked.connect(lambda is_on: choose(() if is_on else tuple(self._names[:1])))
        self._list.itemChanged.connect(self._on_ticked)

    def show_columns(self, names: Sequence[str], chosen: Sequence[str]) -> None:
        self._list.blockSignals(True)
        if names != self._names:
            self._names = names
            self._list.clear()
            self._list.addItems(list(names))
            self._list.ensurePolished()
            rows = min(len(names), _MOST_ROWS_SHOWN)
            self._list.setFixedHeight(rows * max(self._list.sizeHintForRow(0), 0) + 4)
        ticked = set(map(fold, chosen or names))
        for place, name in enumerate(names):
            is_ticked = fold(name) in ticked
            self._list.item(place).setCheckState(_State.Checked if is_ticked else _State.Unchecked)
        self._list.blockSignals(False)
        self._all.setChecked(not chosen)

    def _on_ticked(self, changed: QListWidgetItem) -> None:
        items = map(self._list.item, range(self._list.count()))
        ticked = tuple(item.text() for item in items if item.checkState() == _State.Checked)
        if ticked:
            self._choose(() if len(ticked) == len(self._names) else ticked)
        else:
            changed.setCheckState(_State.Checked)  # an Input needs at least one
