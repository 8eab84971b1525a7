"""The status displays: how far training and compiling have come, and what the data is."""

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtWidgets import QHBoxLayout, QProgressBar, QSizePolicy, QStatusBar, QWidget

from gradloom.app.session.data_source import DataController
from gradloom.app.session.session import Session
from gradloom.app.session.training.controller import Phase
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.compiling import CompileProgress
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.activity import Activity, link
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.icons import severity_icon
from gradloom.app.widgets.text_table import Notes
from gradloom.app.workers.serve import Remark
from gradloom.core.base.formatting import counted
from gradloom.core.data.painting import what_is_lacking

_COMPILING_PAUSE_SECONDS = 60
_LINGERING_MILLISECONDS = 1500
_BAR_STEPS = 1000
_NOTES_WIDTH = 620


def _bar(object_name: str, spoken: str) -> QProgressBar:
    bar = named(QProgressBar(textVisible=False, maximum=_BAR_STEPS), object_name, spoken)
    bar.setFixedWidth(60)
    bar.hide()
    return bar


class RunStatus(QWidget):
    """The toolbar's progress display, also of the compiling and reading that a run waits on."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._workspace = session.workspace
        self._training = training = session.training
        self._passes = passes = session.passes
        self._sweeps = sweeps = session.sweeps
        self._engine = engine = session.engine
        self._chore: Remark | None = None
        self._compiling = CompileProgress(_COMPILING_PAUSE_SECONDS)
        self._lingering = QTimer(self, singleShot=True, interval=_LINGERING_MILLISECONDS)
        self._lingering.timeout.connect(self._end_chore)
        self.text = named(label(role="muted"), "run_status", "Training status")
        self.text.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.bar = _bar("run_progress", "Progress")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        row = QHBoxLayout(self)
        row.setContentsMargins(8, 0, 6, 0)
        row.setSpacing(10)
        row.addWidget(self.text, 1)
        row.addWidget(self.bar)
        self._cancel = link("Cancel", "cancel_engine_read")
        self._cancel.hide()
        self._cancel.clicked.connect(self._cancel_reading)
        row.addWidget(self._cancel)
        training.updated.connect(self._refresh)
        passes.updated.connect(self._refresh)
        sweeps.updated.connect(self._refresh)
        engine.remarked.connect(self._on_remark)
        engine.answered.connect(self._end_chore)
        engine.died.connect(self._end_chore)
        self._refresh()

    def _on_remark(self, remark: Remark) -> None:
        if remark.progress is not None:
            done, total = remark.progress
            self._lingering.stop()
            self._chore = None if remark.is_about_data and done >= total else remark
            if not remark.is_about_data:
                self._compiling.update(done, total)
                if done == total:  # another round may follow
                    self._lingering.start()
            self._refresh()

    def _end_chore(self) -> None:
        if self._chore is not None:
            self._chore = None
            self._refresh()

    def _cancel_reading(self) -> None:
        if self._training.is_training:
            self._training.pause()
        self._engine.cancel()

    def _refresh(self) -> None:
        text, share = self._describe()
        self.text.setText(text)
        self.text.setToolTip(tooltip(text) if text else "")
        self._cancel.setVisible(self._chore is not None and self._chore.is_about_data)
        self.bar.setVisible(share is not None)
        self.bar.setValue(round(min(share or 0, 1) * _BAR_STEPS))

    def _describe(self) -> tuple[str, float | None]:
        training, plan, progress = self._training, self._training.plan, self._training.progress
        if self._chore is not None and self._chore.progress is not None:
            done, total = self._chore.progress
            if self._chore.is_about_data:
                return self._chore.message, done / total
            text = f"Compiling kernels, first time only: {self._compiling.percent}%"
            return text, self._compiling.share
        if self._passes.is_waiting:
            return "Running the pass…", None
        if self._sweeps.is_running and training.is_settled and (search := self._sweeps.search):
            done = len(search.ended)
            return f"Sweeping · {done:,}/{search.total:,} trials", done / search.total
        if plan is None and not training.is_settled:
            return "Starting the engine…", None
        if plan is None or training.phase is Phase.IDLE:
            trained = f"Trained to epoch {progress.epoch:,} · step {progress.step:,}"
            return trained if progress.step else "", None
        if training.outcome and training.phase is Phase.FINISHED:
            return training.outcome, None
        if training.is_training and training.frozen_rows is not None:
            done, total = training.frozen_rows
            return f"First pass of the frozen layers · row {done:,}/{total:,}", done / total
        epoch = min(progress.epoch + (progress.position > 0), plan.final_epoch)
        text = (
            f"{training.phase.value} on {plan.device.upper()} · "
            f"epoch {epoch:,}/{plan.final_epoch:,} · step {progress.step:,}"
        )
        return text, training.epochs_done / max(1, self._workspace.document.training.epochs)


class StatusBar(QStatusBar):
    def __init__(self, workspace: Workspace, data: DataController) -> None:
        super().__init__(sizeGripEnabled=False)
        self._workspace = workspace
        self._description = named(label(role="muted"), "data_description", "The data")
        self._description.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setContentsMargins(8, 0, 8, 0)
        self.addWidget(self._description, 1)
        # Qt hides it only for a message that comes while the bar is in view.
        self.messageChanged.connect(lambda text: self._description.setHidden(bool(text)))
        activity = Activity(data.request, "data_progress")
        activity.cancel_clicked.connect(data.cancel)
        self._notes = link("", "data_notes")
        self._notes.setIcon(severity_icon("warning"))
        self._notes.setIconSize(QSize(14, 14))
        self._notes.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._notes.clicked.connect(self._show_notes)
        gestures = "Wheel zooms · right or middle drag pans · drag from a port to wire"
        for widget in (activity, self._notes, label(gestures, "muted")):
            self.addPermanentWidget(widget)
        data.updated.connect(self._refresh)
        workspace.analyzed.connect(self._refresh)

    def _refresh(self) -> None:
        summary = self._workspace.data
        count = len(summary.notes) if summary else 0
        self._notes.setText(f"{counted(count, 'note')} on the data")
        self._notes.setAccessibleName(self._notes.text())
        self._notes.setVisible(count > 0)
        if self._workspace.document.data_source is None:
            self._description.setText("No data: training repeats the values that the Inputs hold")
        else:
            absent = what_is_lacking(self._workspace.document.data_source)
            self._description.setText(
                summary.description if summary else absent or "The data is not loaded"
            )

    def _show_notes(self) -> None:
        if (summary := self._workspace.data) is not None:
            notes = Notes("data_notes_text", "Notes on the data", most_lines=16)
            notes.setParent(self, Qt.WindowType.Popup)
            notes.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            notes.setFixedWidth(_NOTES_WIDTH)
            notes.show_notes(summary.notes)
            corner = self._notes.mapToGlobal(self._notes.rect().topRight())
            notes.move(corner.x() - notes.width(), corner.y() - notes.height() - 6)
