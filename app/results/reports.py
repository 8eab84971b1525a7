"""Windows that score the model on a new labelled file, and its recipe by cross-validation."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtWidgets import (
    QHBoxLayout,
    QPushButton,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.results.board import ResultBoard
from gradloom.app.results.evaluator import ResultSource
from gradloom.app.results.scores import ScoreTable, fold_rows
from gradloom.app.session.changes import alters_model
from gradloom.app.session.session import Session
from gradloom.app.system.text import elided
from gradloom.app.widgets.activity import ProgressPage
from gradloom.app.widgets.basics import (
    Counter,
    dialog_button,
    label,
    named,
    placeholder,
    shrink_font,
)
from gradloom.app.widgets.text_table import Notes
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.workers.client import Worker
from gradloom.app.workers.import_choices import changed_reading
from gradloom.app.workers.job import Job
from gradloom.app.workers.reporting import CrossValidator, file_report
from gradloom.app.workers.serve import Failure
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.reports import Fold, FoldProgress, Report
from gradloom.core.graph.journal import Change

_USUAL_FOLDS, _MOST_FOLDS_SHOWN = 5, 7
_PROGRESS_STEPS = 1000
_SIZE = QSize(860, 620)
_CHANGED = "The model has changed since these scores were taken."
_ON_FOLDS = (
    "Cross-validation splits the rows into folds. For each, it trains the graph afresh on the "
    "others, and scores it on that one. So it judges the design, more surely than one split can. "
    "Your model and its weights stay as they are."
)


class _ReportWindow(ToolWindow):
    """A board with a report, and until there is one the progress or a failure."""

    def __init__(self, session: Session, parent: QWidget, object_name: str, title: str) -> None:
        super().__init__(parent, object_name, title, _SIZE)
        self._session = session
        self.job, self.source = Job(self), ResultSource(self)
        self.board = ResultBoard(session.workspace, self.source, object_name)
        self.board.setContentsMargins(0, 0, 0, 0)
        self.board.pages.open_section("Scores")
        self._report: Report | None = None
        self._progress_page = ProgressPage(self.job, object_name)
        self._warnings = Notes(f"{object_name}_warnings", "Warnings", most_lines=3)
        self._subject = named(label(role="muted", wrap=True), f"{object_name}_subject", "Rows")
        close = dialog_button("Close", f"close_{object_name}")
        self._pages = QStackedWidget()
        self._pages.addWidget(self._progress_page)
        self._pages.addWidget(self.board)
        self._column, foot = QVBoxLayout(self), QHBoxLayout()
        foot.addWidget(self._subject, 1)
        foot.addWidget(close)
        self._column.setContentsMargins(14, 14, 14, 12)
        self._column.setSpacing(8)
        self._column.addWidget(self._pages, 1)
        self._column.addWidget(self._warnings)
        self._column.addLayout(foot)
        close.clicked.connect(self.reject)
        close.setFocus()
        session.workspace.opened.connect(self.reject)

    def _show(self, outcome: Report | Failure | None) -> None:
        report = self._report = outcome if isinstance(outcome, Report) else None
        self._progress_page.explain(outcome if isinstance(outcome, Failure) else None)
        self.source.show("" if report is None else report.evaluation)
        self._pages.setCurrentWidget(self._progress_page if report is None else self.board)
        self._warnings.show_notes(() if report is None else report.warnings)
        self._subject.setText("" if report is None else report.subject)

    def _note_change(self) -> None:
        if self._report is not None:
            self._warnings.show_notes([_CHANGED, *self._report.warnings])


class FileReportWindow(_ReportWindow):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "evaluation", "Evaluation")
        self._asked = Path(), ReadOptions()
        self._progress_page.chosen.connect(self._on_answer)
        self._progress_page.activity.cancel_clicked.connect(self.reject)
        self.rejected.connect(self.job.cancel)
        session.mirror.edited.connect(self._note_change)

    def evaluate(self, path: Path, reading: ReadOptions | None = None) -> None:
        asked = self._asked = path, reading or ReadOptions()

        def start() -> None:
            if self._asked is asked and self.isVisible():
                document = self._session.workspace.document.without_history()
                self.source.is_trained, self.source.origin = document.is_trained, path.name
                reply = self._session.engine.run(file_report, document, *asked)
                self.job.follow(reply, self._show, self._show, "Scoring…")

        self.job.cancel()
        self.setWindowTitle(f"Evaluation – {elided(path.name, 80)}")
        self._show(None)
        self.bring_up()
        self._session.training.fetch_weights(start)

    def _on_answer(self, option: str, value: object) -> None:
        path, reading = self._asked
        self.evaluate(path, changed_reading(reading, option, value))


class FoldsWindow(_ReportWindow):
    """The folds train in a process of their own, so the editor can go on, and Cancel ends it."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "folds", "Cross-Validation")
        self.worker = Worker(CrossValidator, self)
        self.source.is_trained, self.source.origin = True, "all folds"
        self.count = named(Counter(2), "fold_count", "Folds", "How many models are trained.")
        self.count.show_value(_USUAL_FOLDS)
        self.table = named(ScoreTable(), "fold_scores", "Scores by fold")
        self._start = named(QPushButton("Start", default=True), "start_folds", "Start")
        self._about = named(placeholder(_ON_FOLDS), "folds_about", "About cross-validation")
        self._pages.addWidget(self._about)
        controls = QHBoxLayout()
        for widget in (label("Folds"), self.count, self._start):
            controls.addWidget(widget)
        controls.addStretch(1)
        self._column.insertLayout(0, controls)
        self._column.insertWidget(1, self.table)
        self._together = shrink_font(label("All folds together", "heading"))
        self._column.insertWidget(2, self._together)
        self._start.clicked.connect(self.start)
        self._progress_page.activity.cancel_clicked.connect(self.cancel)
        self.job.updated.connect(self._enable_controls)
        self.rejected.connect(self.cancel)
        session.closed.connect(self.worker.stop)
        session.workspace.opened.connect(self._clear)
        session.workspace.changed.connect(self._on_changes)
        self._clear()

    def start(self) -> None:
        self.count.interpretText()
        self._clear()
        self._show(None)
        document = self._session.workspace.document.without_history()
        reply = self.worker.call(CrossValidator.start, document, self.count.value())
        self.job.follow(reply, self._take, self._end, "Starting…")

    def cancel(self) -> None:
        """The folds that have finished stay in view."""
        if self.job.is_waiting:
            self.job.cancel()
            self.worker.stop()
            self._pages.setCurrentWidget(self._about)

    def _take(self, progress: FoldProgress) -> None:
        self._show_folds(progress.finished)
        if progress.report is not None:
            self._end(progress.report)
            return
        reply = self.worker.call(CrossValidator.advance)
        done = round(progress.share * _PROGRESS_STEPS), _PROGRESS_STEPS
        self.job.follow(reply, self._take, self._end, progress.text, done)

    def _end(self, outcome: Report | Failure) -> None:
        self.worker.stop()  # which frees its memory
        self._show(outcome)
        self._together.setVisible(isinstance(outcome, Report))
        if self._is_outdated:
            self._note_change()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        if alters_model(self._session.workspace.document, changes, "training", "seed"):
            self._is_outdated = True
            self._note_change()

    def _clear(self) -> None:
        self._show(None)
        self._show_folds(())
        self._together.hide()
        self._is_outdated = False
        self._pages.setCurrentWidget(self._about)

    def _show_folds(self, folds: Sequence[Fold]) -> None:
        self.table.setVisible(bool(folds))
        if folds:
            self.table.show_rows(*fold_rows(folds))
            self.table.setFixedHeight(self.table.height_for(_MOST_FOLDS_SHOWN))

    def _enable_controls(self) -> None:
        for control in (self.count, self._start):
            control.setEnabled(not self.job.is_waiting)
