"""The doctor as the window sees it: the examination under way, its report, and the cure."""

import time
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.changes import alters_model
from gradloom.app.session.fixes import Fixes
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.workers.client import Worker
from gradloom.app.workers.engine import EngineWorker
from gradloom.app.workers.examiner import RowView
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.analysis.data_fixes import change_holdout
from gradloom.core.analysis.fixes import Fix, ResetWeights
from gradloom.core.cures.report import DEFAULT_SECONDS, DoctorProgress, DoctorReport, SuspectRow
from gradloom.core.data.row_fixes import LeaveOutRows
from gradloom.core.document.sources import FileData, LeftOutRows
from gradloom.core.graph.journal import Change

DOCTOR_OFF = "The doctor is off here, so that you find the cause yourself."


class Stage(Enum):
    """How far the examination has come."""

    NONE = auto()
    EXAMINING = auto()
    CANCELLING = auto()
    ENDED = auto()
    CANCELLED = auto()


class Doctor(QObject):
    """Has the engine worker examine a copy of the document, and applies the cure."""

    consulted = Signal()
    """The user wants to see it."""
    updated = Signal()
    cured = Signal()
    dropped = Signal()
    """Another document has been opened, or this one has become an exercise with no doctor."""

    def __init__(
        self, training: TrainingController, fixes: Fixes, engine: Worker[EngineWorker]
    ) -> None:
        super().__init__(training.workspace)
        self.workspace = workspace = training.workspace
        self._training, self._fixes, self._engine = training, fixes, engine
        self.budget = DEFAULT_SECONDS
        """The seconds that an examination may take."""
        self._job = Job(self)
        self._visit = object()
        self.stage = Stage.NONE
        self._forget(Stage.NONE)
        workspace.opened.connect(self._drop)
        workspace.changed.connect(self._on_changes)

    @property
    def is_examining(self) -> bool:
        return self.stage in (Stage.EXAMINING, Stage.CANCELLING)

    @property
    def seconds(self) -> float:
        """The time that the examination has taken."""
        return (time.monotonic() if self.is_examining else self._ended_at) - self._started_at

    @property
    def can_cure(self) -> bool:
        return self.report is not None and self.report.cure is not None and not self.is_outdated

    @property
    def can_leave_out(self) -> bool:
        """Whether the data is the user's own, and still that which was examined."""
        old, new = self._source, self.workspace.document.data_source
        return isinstance(old, FileData) and isinstance(new, FileData) and old.origin == new.origin

    def consult(self) -> None:
        """Show the examination, which starts unless one of this very model is at hand."""
        if not self.workspace.document.allows_doctor:
            self.workspace.notify("info", DOCTOR_OFF)
            return
        if self.report is None or self.is_outdated or self.stage is Stage.CANCELLED:
            self.examine()
        self.consulted.emit()

    def examine(self) -> None:
        """Start afresh, and pause any run for it."""
        if self.is_examining or not self.workspace.document.allows_doctor:
            return
        if self._training.is_training:
            self._training.pause()
        self._forget(Stage.EXAMINING)
        visit = self._visit = object()

        def begin() -> None:
            if self._visit is visit and self.is_examining:
                self.is_outdated = False
                document = self.workspace.document
                reply = self._engine.call(EngineWorker.begin_examination, document, self.budget)
                self._job.follow(reply, lambda _: self._ask(), self._on_failed)

        self._training.fetch_weights(begin)
        self.updated.emit()

    def cancel(self) -> None:
        """Stop, and have the report made from the trials so far."""
        if self.stage is not Stage.EXAMINING:
            return
        if self.progress is None:  # it may still be reading the data, or compiling
            self._job.cancel()
            self._end(Stage.CANCELLED)
        else:
            self.stage = Stage.CANCELLING
            self.updated.emit()

    def cure(self) -> None:
        """Apply the cure as one undo step, and train the mended model."""
        if self.report is None or (cure := self.report.cure) is None or self.is_outdated:
            return
        # It may have trained since it was examined. Only starting weights set by hand must stay.
        document = self.workspace.document
        is_set_by_hand = not document.progress.step and any(not k.is_start for k in document.values)
        if not is_set_by_hand and ResetWeights() not in cure.steps:
            cure = replace(cure, steps=(ResetWeights(), *cure.steps))
        self._fixes.apply(cure, self._on_cured)

    def is_left_out(self, row: SuspectRow) -> bool:
        return self._records.get(row.example) in self._left_out

    def leave_out(self, rows: Sequence[SuspectRow]) -> None:
        """Keep these rows out of training and validation, as one undo step."""
        records, examples = self._records, [row.example for row in rows]

        def apply(fix: Fix | None) -> None:
            if records is not self._records or not self.can_leave_out:
                return
            if fix is None:
                message = "These rows cannot be left out. Examine the model again."
                self.workspace.notify("warning", message)
                return
            for step in fix.steps:
                if isinstance(step, LeaveOutRows):
                    records.update(dict.fromkeys(examples, step.rows))
            self._fixes.apply(fix)

        self._engine.call(EngineWorker.leave_out_fix, examples).then(
            apply, lambda failure: self.workspace.notify("error", failure.message)
        )

    def bring_back(self) -> None:
        """Use the report's suspect rows again. Any others that are left out stay so."""
        document, ours = self.workspace.document, self._records.values()
        others = tuple(record for record in self._left_out if record not in ours)
        self.workspace.edit("Bring Back Rows", lambda: change_holdout(document, left_out=others))

    @property
    def _left_out(self) -> tuple[LeftOutRows, ...]:
        source = self.workspace.document.data_source
        return source.holdout.left_out if isinstance(source, FileData) else ()

    def _on_cured(self) -> None:
        self.is_cured = True
        if not self._training.is_training:
            self._training.train()
        self.updated.emit()
        self.cured.emit()

    def _forget(self, stage: Stage) -> None:
        self.stage = stage
        self.progress: DoctorProgress | None = None
        self.report: DoctorReport | None = None
        self.failure: Failure | None = None
        self.views: Sequence[RowView] | Failure | None = None
        """Of the report's suspect rows. They follow it."""
        self._source = self.workspace.document.data_source
        self._records: dict[int, LeftOutRows] = {}
        """For each example that has been left out, the record that did it."""
        self.is_outdated = False
        """Whether the model has been edited since it was copied."""
        self.is_cured = False
        """Whether the latest such edit was the cure."""
        self._started_at = self._ended_at = time.monotonic()

    def _ask(self) -> None:
        is_cancelled = self.stage is Stage.CANCELLING
        reply = self._engine.call(
            EngineWorker.end_examination if is_cancelled else EngineWorker.examine
        )
        self._job.follow(reply, self._take, self._on_failed)

    def _take(self, news: DoctorProgress | DoctorReport | None) -> None:
        if isinstance(news, DoctorProgress):
            self.progress = news
            self._ask()
            self.updated.emit()
            return
        self.report = news
        if news is not None and news.suspect_rows:
            reply = self._engine.call(EngineWorker.suspect_views)
            self._job.follow(reply, self._take_views, self._take_views)
        self._end(Stage.CANCELLED if self.stage is Stage.CANCELLING else Stage.ENDED)

    def _take_views(self, views: Sequence[RowView] | Failure) -> None:
        self.views = views
        self.updated.emit()

    def _on_failed(self, failure: Failure) -> None:
        self.failure = failure
        self.workspace.point_at(failure.nodes)
        self._end(Stage.ENDED)

    def _end(self, stage: Stage) -> None:
        self.stage, self._ended_at = stage, time.monotonic()
        self.updated.emit()

    def _drop(self) -> None:
        self._job.cancel()
        self._forget(Stage.NONE)
        self.updated.emit()
        self.dropped.emit()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        """Further training outdates nothing, since the cure starts from fresh weights."""
        document = self.workspace.document
        if self.stage is not Stage.NONE and not document.allows_doctor:
            self._drop()
        elif self.stage is not Stage.NONE and alters_model(document, changes, "training", "seed"):
            self.is_outdated, self.is_cured = True, False
            self.updated.emit()
