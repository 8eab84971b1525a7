"""The doctor's window: the trials while they run, and then the report with its one Apply."""

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import (
    QGridLayout,
    QHBoxLayout,
    QProgressBar,
    QStackedWidget,
    QTabBar,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.diagnostics.doctor.cure import CurePage
from gradloom.app.diagnostics.doctor.suspects import SuspectsPage
from gradloom.app.diagnostics.doctor.trials import TrialList
from gradloom.app.diagnostics.verdicts import tone_of, wording
from gradloom.app.session.doctor import Doctor, Stage
from gradloom.app.session.example import CurrentExample
from gradloom.app.widgets.basics import IconLabel, dialog_button, label, named
from gradloom.app.widgets.icons import icon, severity_icon, tone_icon
from gradloom.app.widgets.plots.line_figure import offer_figure
from gradloom.app.widgets.theme import theme
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.core.base.formatting import counted
from gradloom.core.cures.report import DoctorReport

_CURE, _SUSPECTS, _TRIALS = range(3)
_BAR_STEPS = 1000
_CLOCK_MILLISECONDS = 500
_EXAMINING = (
    "The doctor trains copies of your model, each with other edits, to see which make it learn. "
    "Your graph and its weights stay as they are."
)


class DoctorWindow(ToolWindow):
    def __init__(self, parent: QWidget, doctor: Doctor, example: CurrentExample) -> None:
        super().__init__(parent, "doctor_window", "Doctor", QSize(920, 520))
        self._doctor = doctor
        self._shown: DoctorReport | None = None
        self._mark = IconLabel(30)
        self._headline = named(label(role="headline"), "doctor_headline", "Verdict")
        self._verdict = named(label(role="muted", wrap=True), "doctor_verdict", "Its grounds")
        self._summary = named(label(wrap=True), "doctor_summary", "Summary")
        for text in (self._verdict, self._summary):
            text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.cure, self.trials = CurePage(), TrialList()
        self.suspects = SuspectsPage(doctor, example)
        offer_figure(doctor.workspace, self.cure.plot)
        self._tabs = named(QTabBar(expanding=False), "doctor_tabs", "Parts of the report")
        self._pages = QStackedWidget()
        for page in (self.cure, self.suspects, self.trials):
            self._tabs.addTab("")
            self._pages.addWidget(page)
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedWidth(160)
        self._note = named(label(role="muted", wrap=True), "doctor_note", "Progress")
        self._again = dialog_button("Examine Again", "examine_again")
        self._cancel = dialog_button("Cancel", "cancel_doctor")
        self._close = dialog_button("Close", "close_doctor")
        self._apply = dialog_button("Apply and Train", "apply_cure")
        self._lay_out()
        self._clock = QTimer(self, interval=_CLOCK_MILLISECONDS)
        self._clock.timeout.connect(self._show_foot)
        self._tabs.currentChanged.connect(self._pages.setCurrentIndex)
        self._again.clicked.connect(doctor.examine)
        self._cancel.clicked.connect(doctor.cancel)
        self._close.clicked.connect(self.reject)
        self._apply.clicked.connect(doctor.cure)
        self.rejected.connect(doctor.cancel)
        doctor.consulted.connect(self.bring_up)
        doctor.updated.connect(self._refresh)
        doctor.cured.connect(self._make_way)
        doctor.dropped.connect(self.hide)

    def _lay_out(self) -> None:
        head = QGridLayout()
        head.setHorizontalSpacing(10)
        head.setVerticalSpacing(4)
        head.addWidget(self._mark, 0, 0)
        for place, text in enumerate((self._headline, self._verdict, self._summary)):
            head.addWidget(text, place, 1)
        foot = QHBoxLayout()
        foot.setSpacing(8)
        foot.addWidget(self._bar)
        foot.addWidget(self._note, 1)
        for button in (self._again, self._cancel, self._close, self._apply):
            foot.addWidget(button)
        column = QVBoxLayout(self)
        column.setContentsMargins(16, 14, 16, 14)
        column.setSpacing(10)
        column.addLayout(head)
        column.addWidget(self._tabs)
        column.addWidget(self._pages, 1)
        column.addLayout(foot)

    def _refresh(self) -> None:
        doctor, report = self._doctor, self._doctor.report
        self._show_head()
        self._tabs.setVisible(report is not None)
        if (latest := report or doctor.progress) is None:
            self.trials.show_trials((), "score", None)
        elif latest is not self._shown:
            self.trials.show_trials(latest.trials, latest.metric, latest.baseline)
        if report is None:
            self._tabs.setCurrentIndex(_TRIALS)
        else:
            self.suspects.show_rows(report.suspect_rows)
        self._show_foot()
        if report is not None and report is not self._shown:
            self._show_report(report)
        self._shown = report
        if not doctor.is_examining:
            self._clock.stop()
        elif not self._clock.isActive():
            self._clock.start()

    def _show_head(self) -> None:
        doctor, report = self._doctor, self._doctor.report
        waiting = icon("stethoscope", theme().accent)
        if report is not None:
            headline, grounds = wording(report.verdict)
            self._say(tone_icon(tone_of(report.verdict)), headline, report.summary, grounds)
        elif doctor.failure is not None:
            headline = "The model cannot be examined"
            self._say(severity_icon("error"), headline, doctor.failure.message)
        elif doctor.is_examining:
            self._say(waiting, "Trying cures…", _EXAMINING)
        else:
            self._say(waiting, "Cancelled", "Nothing had been tried yet.")

    def _say(self, mark: QIcon, headline: str, summary: str, grounds: str = "") -> None:
        self._mark.show_icon(mark)
        self._headline.setText(headline)
        self._summary.setText(summary)
        self._verdict.setText(grounds)
        self._verdict.setVisible(bool(grounds))

    def _show_report(self, report: DoctorReport) -> None:
        self.cure.show_report(report)
        self._tabs.setTabText(_CURE, "Cure" if report.cure else "Findings")
        self._tabs.setTabText(_SUSPECTS, f"Suspect rows ({len(report.suspect_rows):,})")
        self._tabs.setTabText(_TRIALS, f"Trials ({len(report.trials):,})")
        self._tabs.setTabVisible(_SUSPECTS, bool(report.suspect_rows))
        self._tabs.setCurrentIndex(_SUSPECTS if report.suspect_rows and not report.cure else _CURE)
        # Never Apply, or a key that was meant for Cancel could edit the model.
        self._tabs.setFocus()

    def _show_foot(self) -> None:
        doctor, progress = self._doctor, self._doctor.progress
        self._note.setText(self._note_text())
        self._bar.setVisible(doctor.is_examining)
        self._bar.setMaximum(_BAR_STEPS if progress or not doctor.is_examining else 0)
        self._bar.setValue(round(_BAR_STEPS * min(progress.share_done, 1)) if progress else 0)
        self._cancel.setVisible(doctor.is_examining)
        self._cancel.setEnabled(doctor.stage is Stage.EXAMINING)
        self._close.setVisible(not doctor.is_examining)
        self._again.setVisible(not doctor.is_examining)
        self._apply.setVisible(doctor.can_cure)
        needs_another = doctor.is_outdated and not doctor.is_cured
        for button, is_primary in ((self._apply, True), (self._again, needs_another)):
            if button.property("primary") != is_primary:
                button.setProperty("primary", is_primary)
                button.style().polish(button)

    def _note_text(self) -> str:
        doctor, report, seconds = self._doctor, self._doctor.report, int(self._doctor.seconds)
        if doctor.is_examining:
            activity = "Getting ready" if doctor.progress is None else doctor.progress.activity
            edited = " · The model has been edited meanwhile." * doctor.is_outdated
            return f"{seconds} s of about {doctor.budget:g} · {activity}{edited}"
        if report is None:
            return ""
        if doctor.is_cured:
            return "The cure is applied. Undo takes it back."
        if doctor.is_outdated:
            return "The model or its data has been edited since it was examined."
        spent = f"{counted(len(report.trials), 'trial')} in {max(seconds, 1)} s."
        cancelled = "Cancelled after " * (doctor.stage is Stage.CANCELLED)
        effect = " Apply starts from fresh weights; Undo takes it back." * doctor.can_cure
        return cancelled + spent + effect

    def _make_way(self) -> None:
        """Uncover the curves of the mended model, unless wrong labels are still to be seen to."""
        causes = self._shown.causes if self._shown else ()
        if self._doctor.can_leave_out and any(cause.code == "suspect-labels" for cause in causes):
            self._tabs.setCurrentIndex(_SUSPECTS)
        else:
            self.hide()
