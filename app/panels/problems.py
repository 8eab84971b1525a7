"""The findings, before and during a run. Clicking one selects its node and lights its path."""

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStackedWidget

from gradloom.app.diagnosis import Diagnosis, FindingKey, key_of
from gradloom.app.editing import mending
from gradloom.app.panels.problem_row import ProblemRow
from gradloom.app.widgets.basics import named, placeholder
from gradloom.app.workspace import Workspace
from gradloom.core.analysis import Finding

# Each row is several widgets, and a broken graph may have thousands of findings.
_MOST_ROWS = 30


class ProblemsPanel(QStackedWidget):
    title_changed = Signal(str)
    mended = Signal()

    def __init__(self, workspace: Workspace, diagnosis: Diagnosis) -> None:
        super().__init__()
        self._workspace = workspace
        self._diagnosis = diagnosis
        self._keys: list[tuple[FindingKey, bool]] = []
        self.rows: list[ProblemRow] = []
        self.list = named(QListWidget(), "problems", "Problems")
        self.list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.list.verticalScrollBar().setSingleStep(12)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.viewport().installEventFilter(self)
        self.addWidget(placeholder("No problems. Any will appear here as you edit and train."))
        self.addWidget(self.list)
        self.list.itemClicked.connect(self._focus_on)
        self.list.itemActivated.connect(self._focus_on)
        diagnosis.updated.connect(self._refresh)
        diagnosis.focus_changed.connect(self._reveal_focus)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit_rows()
        return False

    def _refresh(self) -> None:
        findings, muted = self._diagnosis.findings, self._diagnosis.muted
        shown = [(finding, False) for finding in findings[:_MOST_ROWS]]
        shown += [(finding, True) for finding in muted[:_MOST_ROWS]]
        keys = [(key_of(finding), is_muted) for finding, is_muted in shown]
        # Rows that stay are kept, with the scroll position and any click that is under way.
        for index in reversed(range(len(self._keys))):
            if self._keys[index] not in keys:
                self._remove_row(index)
        for index, (finding, is_muted) in enumerate(shown):
            if keys[index] in self._keys[index + 1 :]:
                self._remove_row(self._keys.index(keys[index], index + 1))
            if self._keys[index : index + 1] != [keys[index]]:
                self._insert_row(index, finding, is_muted)
            elif self.rows[index].finding != finding:
                self.rows[index].show_finding(finding)
        self._fit_rows()
        self._mark_focus()
        self.setCurrentIndex(int(bool(shown)))
        counts = [f"{len(findings):,}"] * bool(findings) + [f"{len(muted):,} muted"] * bool(muted)
        counts += [f"the first {_MOST_ROWS} listed"] * (len(findings) > _MOST_ROWS)
        self.title_changed.emit(f"Problems ({', '.join(counts)})" if counts else "Problems")

    def _insert_row(self, index: int, finding: Finding, is_muted: bool) -> None:
        row, item = ProblemRow(finding, is_muted), QListWidgetItem()
        row.fix_clicked.connect(self._apply_fix)
        row.mute_clicked.connect(self._set_muted)
        self.rows.insert(index, row)
        self._keys.insert(index, (key_of(finding), is_muted))
        self.list.insertItem(index, item)
        self.list.setItemWidget(item, row)

    def _remove_row(self, index: int) -> None:
        del self._keys[index]
        self.rows.pop(index).hide()
        self.list.takeItem(index)

    def _fit_rows(self) -> None:
        for index, row in enumerate(self.rows):
            if (item := self.list.item(index)) is not None:
                item.setSizeHint(row.size_at(self.list.viewport().width()))
                item.setData(Qt.ItemDataRole.AccessibleTextRole, row.finding.message)

    def _mark_focus(self) -> QListWidgetItem | None:
        focus = self._diagnosis.focus
        index = next((i for i, row in enumerate(self.rows) if row.finding == focus), None)
        if index is None:
            self.list.clearSelection()
            return None
        item = self.list.item(index)
        item.setSelected(True)
        return item

    def _reveal_focus(self) -> None:
        if (item := self._mark_focus()) is not None:
            self.list.scrollToItem(item)

    def _focus_on(self, item: QListWidgetItem) -> None:
        self._diagnosis.focus_on(self.rows[self.list.row(item)].finding)

    def _apply_fix(self, finding: Finding) -> None:
        if mending.apply_fix(self._workspace, self._diagnosis, finding):
            self.mended.emit()

    def _set_muted(self, finding: Finding, muted: bool) -> None:
        mending.set_muted(self._workspace, finding, muted)
