"""The Problems panel. Clicking a finding selects its node and lights its path."""

import textwrap

from PySide6.QtCore import QEvent, QObject, QSize, Qt, Signal
from PySide6.QtWidgets import (
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QSizePolicy,
    QStackedWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.diagnosis import Diagnosis, FindingKey, key_of
from gradloom.app.session.editing import apply_fix
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import literal, tooltip
from gradloom.app.widgets.basics import IconLabel, label, named, placeholder
from gradloom.app.widgets.icons import icon, severity_icon
from gradloom.app.widgets.theme import theme
from gradloom.core.analysis import Finding

# A button does not wrap its own text.
_FIX_CHARACTERS = 34


class ProblemRow(QWidget):
    fix_clicked = Signal(object)
    mute_clicked = Signal(object, bool)
    """The finding, and whether it is to be muted."""

    def __init__(self, finding: Finding, is_muted: bool) -> None:
        super().__init__()
        self._icon = IconLabel(16)
        self._title = label(role="muted" if is_muted else "strong")
        self._title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.message = label(wrap=True)
        self.fix = named(QPushButton(), "fix", "Fix")
        self.fix.setIcon(icon("wrench-outline", theme().accent))
        self.fix.setProperty("role", "fix")
        self.mute = named(QToolButton(), "mute", "Unmute" if is_muted else "Mute")
        self.mute.setText(self.mute.accessibleName())
        self.mute.setProperty("role", "quiet")
        self.mute.setToolTip(
            "Report this again" if is_muted else "Stop reporting this on this node"
        )
        for button in (self.fix, self.mute):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        heading = QHBoxLayout()
        heading.addWidget(self._icon)
        heading.addWidget(self._title, 1)
        heading.addWidget(self.mute)
        column = QVBoxLayout(self)
        column.setContentsMargins(4, 3, 4, 5)
        column.setSpacing(3)
        column.addLayout(heading)
        column.addWidget(self.message)
        column.addWidget(self.fix, alignment=Qt.AlignmentFlag.AlignLeft)
        self.fix.clicked.connect(lambda: self.fix_clicked.emit(self.finding))
        self.mute.clicked.connect(lambda: self.mute_clicked.emit(self.finding, not is_muted))
        self._is_muted = is_muted
        self.show_finding(finding)

    def show_finding(self, finding: Finding) -> None:
        self.finding = finding
        is_muted = self._is_muted
        image = (
            icon("bell-off-outline", theme().muted) if is_muted else severity_icon(finding.severity)
        )
        self._icon.show_icon(image)
        self._icon.setToolTip(finding.severity)
        self._title.setText(" · ".join([finding.code, *finding.nodes[:1]]))
        self._title.setToolTip(tooltip(finding.message) if is_muted else "")
        self.message.setText(finding.message)
        self.message.setVisible(not is_muted)
        self.mute.setVisible(finding.severity != "error" and bool(finding.nodes))
        self.fix.setVisible(finding.fix is not None and not is_muted)
        if finding.fix is not None:
            self.fix.setText(literal(textwrap.fill(finding.fix.label, _FIX_CHARACTERS)))
            self.fix.setAccessibleName(finding.fix.label)

    def size_at(self, width: int) -> QSize:
        return QSize(width, max(self.heightForWidth(width), self.minimumSizeHint().height()))


# Each row is several widgets, and a broken graph may have thousands of findings.
_MOST_ROWS = 30


class ProblemsPanel(QStackedWidget):
    title_changed = Signal(str)
    fixed = Signal()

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
        if apply_fix.apply_fix(self._workspace, self._diagnosis, finding):
            self.fixed.emit()

    def _set_muted(self, finding: Finding, muted: bool) -> None:
        apply_fix.set_muted(self._workspace, finding, muted)
