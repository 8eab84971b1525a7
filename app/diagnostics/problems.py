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

from gradloom.app.diagnostics.verdicts import doctor_button, explain_button
from gradloom.app.session.diagnosis import FindingKey, key_of
from gradloom.app.session.doctor import DOCTOR_OFF
from gradloom.app.session.fixes import set_muted
from gradloom.app.session.session import Session
from gradloom.app.system.text import literal, symptoms_text, tooltip
from gradloom.app.widgets.basics import IconLabel, label, named, placeholder
from gradloom.app.widgets.icons import icon, severity_icon
from gradloom.app.widgets.theme import theme
from gradloom.core.analysis import Finding

# A button does not wrap its own text.
_FIX_CHARACTERS = 34
_FIXES_OFF = "Fixes are off here, so that you find the remedy."


class ProblemRow(QWidget):
    fix_clicked = Signal(object)
    doctor_clicked = Signal()
    help_clicked = Signal(str)
    """The address of the finding's entry in the manual."""
    mute_clicked = Signal(object, bool)
    """The finding, and whether it is to be muted."""

    def __init__(self, finding: Finding, is_muted: bool, offers_doctor: bool) -> None:
        super().__init__()
        self._icon = IconLabel(16)
        self._title = label(role="muted" if is_muted else "strong")
        self._title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.message = label(wrap=True)
        self.symptoms = named(label(role="symptoms", wrap=True), "symptoms", "Symptoms")
        self.doctor = doctor_button("problem_doctor")
        self.doctor.clicked.connect(self.doctor_clicked)
        self.fix = named(QPushButton(), "fix", "Fix")
        self.fix.setIcon(icon("wrench-outline", theme().accent))
        self.fix.setProperty("role", "fix")
        self.mute = named(QToolButton(), "mute", "Unmute" if is_muted else "Mute")
        self.mute.setText(self.mute.accessibleName())
        self.mute.setProperty("role", "quiet")
        self.mute.setToolTip(
            "Report this again" if is_muted else "Stop reporting this on this node"
        )
        self.help = explain_button(finding.code, self.help_clicked.emit)
        for button in (self.fix, self.mute):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        heading = QHBoxLayout()
        heading.addWidget(self._icon)
        heading.addWidget(self._title, 1)
        heading.addWidget(self.help)
        heading.addWidget(self.mute)
        column = QVBoxLayout(self)
        column.setContentsMargins(4, 3, 4, 5)
        column.setSpacing(3)
        column.addLayout(heading)
        column.addWidget(self.message)
        for button in (self.fix, self.doctor):
            column.addWidget(button, alignment=Qt.AlignmentFlag.AlignLeft)
        column.addWidget(self.symptoms)
        self.fix.clicked.connect(lambda: self.fix_clicked.emit(self.finding))
        self.mute.clicked.connect(lambda: self.mute_clicked.emit(self.finding, not is_muted))
        self._is_muted, self._offers_doctor = is_muted, offers_doctor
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
        self.doctor.setVisible(finding.fix is None and self._offers_doctor and not is_muted)
        self.symptoms.setText(symptoms_text(finding))
        self.symptoms.setVisible(bool(finding.symptoms) and not is_muted)
        if finding.fix is not None:
            self.fix.setText(literal(textwrap.fill(finding.fix.label, _FIX_CHARACTERS)))
            self.fix.setAccessibleName(finding.fix.label)

    def size_at(self, width: int) -> QSize:
        return QSize(width, max(self.heightForWidth(width), self.minimumSizeHint().height()))


class _NoFindings(QWidget):
    """The empty panel, which claims no more than the checks and the last run have shown."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._text = named(placeholder(""), "no_findings", "What is known")
        self._text.setMargin(4)
        self._doctor = doctor_button("no_findings_doctor")
        self._doctor.clicked.connect(session.doctor.consult)
        column = QVBoxLayout(self)
        column.addStretch()
        column.addWidget(self._text)
        column.addWidget(self._doctor, alignment=Qt.AlignmentFlag.AlignHCenter)
        column.addStretch()
        session.workspace.verdict_changed.connect(self._refresh)
        session.workspace.changed.connect(self._refresh)
        session.training.updated.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        verdict = self._session.workspace.verdict
        if self._session.training.is_training:
            text = "Nothing found so far. The verdict comes when the run ends."
        elif verdict is None or verdict.kind == "too short":
            text = "The checks find nothing in the graph. Train it to see whether it learns."
        elif verdict.is_bad:
            text = "The run did not go well, and the checks cannot say why."
        else:
            text = "No problems. The model learned."
        self._text.setText(text)
        is_allowed = self._session.workspace.document.allows_doctor
        self._doctor.setVisible(verdict is not None and verdict.is_bad and is_allowed)


# Each row is several widgets, and a broken graph may have thousands of findings.
_MOST_ROWS = 30


class ProblemsPanel(QStackedWidget):
    title_changed = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._workspace = session.workspace
        self._diagnosis = diagnosis = session.diagnosis
        self._keys: list[tuple[FindingKey, bool]] = []
        self._allows_doctor = True
        """As it was when the rows were made."""
        self.rows: list[ProblemRow] = []
        self.list = named(QListWidget(), "problems", "Problems")
        self.list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.list.verticalScrollBar().setSingleStep(12)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.viewport().installEventFilter(self)
        self.addWidget(_NoFindings(session))
        self._withheld = named(label(role="muted", wrap=True), "help_withheld", "")
        self._withheld.setContentsMargins(9, 0, 4, 4)
        self.addWidget(page := QWidget())
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.list, 1)
        column.addWidget(self._withheld)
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
        document = self._workspace.document
        is_same = self._allows_doctor == document.allows_doctor
        self._allows_doctor = document.allows_doctor
        self._withheld.setText(DOCTOR_OFF if document.allows_fixes else _FIXES_OFF)
        self._withheld.setVisible(not (document.allows_fixes and document.allows_doctor))
        # Rows that stay are kept, with the scroll position and any click that is under way.
        for index in reversed(range(len(self._keys))):
            if self._keys[index] not in keys or not is_same:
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
        is_of_run = key_of(finding) in map(key_of, self._workspace.run_findings)
        row = ProblemRow(finding, is_muted, is_of_run and self._allows_doctor)
        item = QListWidgetItem()
        row.fix_clicked.connect(self._session.fixes.mend)
        row.doctor_clicked.connect(self._session.doctor.consult)
        row.help_clicked.connect(self._workspace.help_requested)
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

    def _set_muted(self, finding: Finding, muted: bool) -> None:
        set_muted(self._workspace, finding, muted)
