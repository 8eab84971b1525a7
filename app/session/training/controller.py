"""The window's training state, and the commands Train, Pause, Step and Reset.

A run lasts from Train until it finishes, halts or is Reset. It is made of trainer sessions, each
one trainer in the worker with a copy of the document. Whatever ends a session, a pause or an edit,
its weights come back into the document, and the next carries on from them. A new learning rate
ends none.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from gradloom.app.session.changes import leaves_outputs
from gradloom.app.session.editing.edits import complete_losses
from gradloom.app.session.pacing import Throttle
from gradloom.app.session.training.history import RunHistory
from gradloom.app.session.training.messages import (
    check_trainable,
    ending_text,
    so_far,
    tell_engine_died,
    tell_fallen_back,
)
from gradloom.app.session.training.observations import Observations
from gradloom.app.session.training.replacing import reset_weights, restore
from gradloom.app.session.training.trainer_session import TrainerSession
from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.client import Worker
from gradloom.app.workers.engine import EngineWorker, RunPlan, TrainingUpdate
from gradloom.app.workers.layer_sizes import LayerSizes
from gradloom.app.workers.serve import Failure
from gradloom.core.analysis import Finding
from gradloom.core.document.curves import Curves
from gradloom.core.document.runs import RunRecord
from gradloom.core.document.sources import FileData
from gradloom.core.document.state import Checkpoint, TrainingSettings
from gradloom.core.graph.journal import Change
from gradloom.core.training.reports import RunResult, Snapshot
from gradloom.core.training.verdict import Verdict

_FIRST_HAND_BACK_MILLISECONDS = 3_000
_HAND_BACK_MILLISECONDS = 10_000
# Each handing back is written to disk, so a large model waits longer.
_HAND_BACK_BYTES_A_MILLISECOND = 30_000
# With a second request waiting, the engine works on while the window draws.
_REQUESTS_AHEAD = 2
# Drawing takes a core from an engine that is working flat out, so its news is gathered this long.
_GATHERING_MILLISECONDS = 200


class Phase(Enum):
    """The state of training, as the toolbar words it."""

    IDLE = "Ready"
    TRAINING = "Training"
    PAUSED = "Paused"
    FINISHED = "Finished"


class TrainingController(QObject):
    """Drives the engine worker's trainer, and keeps the document in step with it."""

    updated = Signal()
    data_outdated = Signal()
    """The files are not as the summary shows them. The run waits for `on_data_read`."""

    def __init__(self, workspace: Workspace, engine: Worker[EngineWorker]) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._engine = engine
        self._is_adopting = False
        self._awaits_data = False
        self._observations = Observations(workspace)
        self.history = RunHistory(workspace)
        self.phase = Phase.IDLE
        self._start_over()
        self._gathering = Throttle(self, self.updated.emit, _GATHERING_MILLISECONDS)
        self._hand_back_timer = QTimer(self, singleShot=True)
        self._hand_back_timer.timeout.connect(self.fetch_weights)
        workspace.opened.connect(self._start_over)
        workspace.changed.connect(self._on_changes)
        workspace.analyzed.connect(self._follow_data)
        engine.died.connect(self._on_engine_died)

    @property
    def workspace(self) -> Workspace:
        return self._workspace

    @property
    def curves(self) -> Curves:
        return (self.history.recording or self._workspace.document).curves

    @property
    def is_training(self) -> bool:
        return self.phase is Phase.TRAINING

    @property
    def is_settled(self) -> bool:
        """Whether no trainer is at work, so that the document holds all that was learned."""
        return self._trainer_session is None

    @property
    def is_ahead(self) -> bool:
        """Whether the trainer has weights that the document lacks."""
        return self._trainer_session is not None and self._trainer_session.is_ahead

    @property
    def is_following(self) -> bool:
        """Whether the trainer is ahead, with a model that has not been edited since it began."""
        session = self._trainer_session
        return session is not None and session.is_ahead and not session.is_ending

    @property
    def is_adopting(self) -> bool:
        """Whether the document's present change is a trainer handing over its weights."""
        return self._is_adopting

    def train(self) -> None:
        if self._can_start():
            self.phase = Phase.TRAINING
            self._continue()

    def step(self) -> None:
        if self._can_start():
            self.phase = Phase.PAUSED
            self._steps_wanted += 1
            self._continue()

    def pause(self) -> None:
        self._halt(Phase.PAUSED)

    def reset(self) -> None:
        self.fetch_weights(partial(reset_weights, self._workspace, self._workspace.document))

    def restore(self, run: RunRecord) -> None:
        self.fetch_weights(partial(restore, self._workspace, self._workspace.document, run))

    def fetch_weights(self, then: Callable[[], object] = lambda: None) -> None:
        """Bring the document up to date with the run, which goes on. `then` is always called."""
        trainer_session = self._trainer_session
        if trainer_session is None or not trainer_session.is_ahead:
            then()
            return

        def adopt(learned: Checkpoint | None) -> None:
            self._adopt(trainer_session, learned)
            then()

        self._engine.call(EngineWorker.learned).then(adopt, lambda _: then())

    def forget_findings(self) -> None:
        """Drop what the run has found, after a fix. A trainer at work would report it again."""
        self._observations.clear()
        if self._trainer_session is not None:
            self._end(self._trainer_session)

    def on_data_read(self, is_usable: bool) -> None:
        if self._awaits_data:
            self._awaits_data = False
            is_wanted = self.is_training or self._steps_wanted
            if is_wanted and not (is_usable and check_trainable(self._workspace)):
                self._halt(Phase.PAUSED if self.plan else Phase.IDLE)
            self._continue()

    def _follow_data(self) -> None:
        """End the trainer session, as an edit does, if the summary is of other files."""
        trainer_session = self._trainer_session
        if (
            trainer_session is not None
            and trainer_session.data_stamp
            and not self._is_shown(trainer_session.data_stamp)
        ):
            self._end(trainer_session)

    def _is_shown(self, data_stamp: str) -> bool:
        summary = self._workspace.data
        is_file = isinstance(self._workspace.document.data_source, FileData)
        return not is_file or summary is None or summary.stamp == data_stamp

    def _start_over(self) -> None:
        self._abandon(Phase.IDLE)

    def _abandon(self, phase: Phase) -> None:
        """Fall back to what the document holds. Replies to the run are ignored from now on."""
        self._trainer_session: TrainerSession | None = None
        self._steps_wanted = 0
        self._awaits_data = False
        self.phase = phase
        self.plan: RunPlan | None = None
        self.outcome = ""
        """How a finished run with patience ended."""
        self.frozen_rows: tuple[int, int] | None = None
        """While the frozen layers are run over the data: the rows so far, and all."""
        self.epochs_done = 0
        """Of those that the settings ask for, over pauses and edits."""
        self.progress = self._workspace.document.progress
        self.history.end()
        self._observations.clear()
        self.updated.emit()

    def _can_start(self) -> bool:
        if self.phase is not Phase.PAUSED or self._epochs_left() <= 0:
            if (
                self._trainer_session is None
                and 0 < self._workspace.document.training.epochs <= self.epochs_done
            ):
                self.history.end("finished")  # Epochs was lowered during a pause
            self.epochs_done = 0
        complete_losses(self._workspace)
        if not check_trainable(self._workspace):
            return False
        if self._epochs_left() <= 0:
            self._workspace.notify("warning", "There is nothing to train while Epochs is 0.")
        return self._epochs_left() > 0

    def _epochs_left(self) -> int:
        return self._workspace.document.training.epochs - self.epochs_done

    def _continue(self) -> None:
        """Begin the next trainer session, if one is wanted and the last has ended."""
        document = self._workspace.document
        if (
            self._trainer_session is None
            and document.progress.optimizer != document.training.optimizer.name
        ):
            self.epochs_done = 0  # another type of optimizer starts the count over
        if self.is_training and self._epochs_left() <= 0:
            self.phase = Phase.FINISHED
            self.history.end("finished")
        if (
            self._trainer_session is None
            and (self.is_training or self._steps_wanted)
            and not self._awaits_data
        ):
            trainer_session = self._trainer_session = TrainerSession(
                document.without_history(), is_single_step=not self.is_training
            )
            self._observations.begin_run(trainer_session.is_single_step)
            settings = replace(document.training, epochs=max(1, self._epochs_left()))
            self._engine.call(
                EngineWorker.start, document, settings, trainer_session.is_single_step
            ).then(
                partial(self._on_started, trainer_session),
                partial(self._on_start_failed, trainer_session),
            )
        self.updated.emit()

    def _on_started(self, trainer_session: TrainerSession, plan: RunPlan) -> None:
        if trainer_session is not self._trainer_session or trainer_session.is_ending:
            return
        if not self._is_shown(plan.data_stamp):
            self._trainer_session, self._awaits_data = None, True
            self.data_outdated.emit()
            return
        if plan.note and (self.plan is None or self.plan.note != plan.note):
            self._workspace.notify("info", plan.note)
        self.frozen_rows = None
        self.plan, self.outcome, trainer_session.data_stamp = plan, "", plan.data_stamp
        self.history.begin_trainer_session(
            trainer_session.trained.training, plan.metric, plan.followed
        )
        if self.history.recording is not None:
            self.history.recording.follow(trainer_session.trained)
        if trainer_session.is_single_step:
            self._steps_wanted -= 1
            self._request_update(trainer_session)
            self._end(trainer_session)
        else:
            for _ in range(_REQUESTS_AHEAD):
                self._request_update(trainer_session)
        self.updated.emit()

    def _on_start_failed(self, trainer_session: TrainerSession, failure: Failure) -> None:
        if not trainer_session.is_ending:  # otherwise it is about a document that has since changed
            self._on_failed(trainer_session, failure)

    def _request_update(self, trainer_session: TrainerSession) -> None:
        self._engine.call(EngineWorker.advance).then(
            partial(self._on_update, trainer_session),
            partial(self._on_step_failed, trainer_session),
        )

    def _on_update(self, trainer_session: TrainerSession, update: TrainingUpdate | None) -> None:
        if trainer_session is not self._trainer_session or update is None or self.plan is None:
            return
        if not trainer_session.is_ending and update.result is None:
            self._request_update(trainer_session)
        is_first = not trainer_session.is_ahead
        if update.snapshot is not None:
            self._on_steps(trainer_session, update.snapshot, update.layers)
        if update.result is not None:
            self._on_result(trainer_session, update.result)
        if update.is_flat_out and not is_first:
            self._gathering.request()
        else:
            self.updated.emit()

    def _on_steps(
        self, trainer_session: TrainerSession, snapshot: Snapshot, sizes: dict[str, LayerSizes]
    ) -> None:
        if not trainer_session.is_ahead:
            wait = (
                _HAND_BACK_MILLISECONDS
                if trainer_session.has_handed_over
                else _FIRST_HAND_BACK_MILLISECONDS
            )
            size = sum(array.nbytes for array in trainer_session.trained.weights.arrays())
            self._hand_back_timer.start(max(wait, size // _HAND_BACK_BYTES_A_MILLISECOND))
        trainer_session.is_ahead = True
        self._workspace.mark_modified()
        self.progress = trainer_session.reached = snapshot.progress
        self.epochs_done += len(snapshot.epochs)
        self.frozen_rows = snapshot.frozen_rows
        layers = {name: (size.gradient_norm, size.update_ratio) for name, size in sizes.items()}
        self.history.add(snapshot, layers, trainer_session.trained)
        self._observations.add(snapshot)

    def _on_result(self, trainer_session: TrainerSession, result: RunResult) -> None:
        trainer_session.outcome = result.outcome
        if self.history.recording is not None:
            self.history.recording.final = result.headline
        self._observations.conclude(result.verdict, result.findings)
        if result.error is None:
            self.outcome = ending_text(result)
            self._halt(Phase.FINISHED)
            return
        if result.halt is None:
            self.epochs_done = 0
        else:
            self._workspace.point_at(result.halt.nodes)
        if self._workspace.verdict is None:  # an edit has outdated it, yet the run stops
            self._workspace.notify("error", result.error.message)
        self._halt(Phase.PAUSED)

    def _on_step_failed(self, trainer_session: TrainerSession, failure: Failure) -> None:
        trainer_session.outcome = "halted"
        self._on_failed(trainer_session, failure)

    def _on_failed(self, trainer_session: TrainerSession, failure: Failure) -> None:
        if trainer_session is self._trainer_session:
            self._workspace.notify("error", failure.message)
            self._workspace.point_at(failure.nodes)
            self._halt(Phase.PAUSED if self.plan else Phase.IDLE)

    def _halt(self, phase: Phase) -> None:
        self.phase = phase
        self._steps_wanted = 0
        if self._trainer_session is not None:
            self._end(self._trainer_session)
        self.updated.emit()

    def _end(self, trainer_session: TrainerSession) -> None:
        def finish(learned: Checkpoint | None) -> None:
            if trainer_session is self._trainer_session:
                self._adopt(trainer_session, learned)
                if trainer_session.outcome is not None:
                    self.history.end(trainer_session.outcome)
                elif learned is not None and trainer_session.reached not in (
                    None,
                    learned.progress,
                ):
                    tell_fallen_back(self._workspace, learned.progress.step)
                self._trainer_session = None
                self._hand_back_timer.stop()
                self._continue()

        def give_up(failure: Failure) -> None:
            if trainer_session is self._trainer_session:
                self._workspace.notify("error", failure.message)
                self._abandon(Phase.IDLE)

        def judge(judgement: tuple[Verdict, list[Finding]] | None) -> None:
            if trainer_session is self._trainer_session and judgement is not None:
                verdict, findings = judgement
                is_paused = self.phase is Phase.PAUSED
                self._observations.conclude(so_far(verdict) if is_paused else verdict, findings)

        if not trainer_session.is_ending:
            trainer_session.is_ending = True
            goes_on = self.is_training and self._epochs_left() > 0
            if not (goes_on or trainer_session.is_single_step or trainer_session.outcome):
                self._engine.call(EngineWorker.judge).then(judge)
            self._engine.call(EngineWorker.finish).then(finish, give_up)

    def _adopt(self, trainer_session: TrainerSession, learned: Checkpoint | None) -> None:
        if (
            trainer_session is not self._trainer_session
            or not trainer_session.is_ahead
            or learned is None
        ):
            return
        self.progress = learned.progress
        self._is_adopting = True
        try:
            with self._workspace.document.journal.transaction():
                trainer_session.hand_over(learned, self._workspace)
                self.history.keep(trainer_session.trained)
        finally:
            self._is_adopting = False
        self._workspace.mark_modified()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        if self._is_adopting:
            return
        document, trainer_session = self._workspace.document, self._trainer_session
        self._observations.follow(changes)
        if any(change.table is document.plotted for change in changes):  # Reset, Restore or undo
            self._abandon(Phase.IDLE)
        elif trainer_session is not None and not leaves_outputs(document, changes):
            if trainer_session.can_follow_live(changes, document):
                self._retune(trainer_session, document.training)
            else:
                trainer_session.follow(changes, document)
                self._end(trainer_session)

    def _retune(self, trainer_session: TrainerSession, settings: TrainingSettings) -> None:
        def mark(_: None) -> None:
            # Replies come in order, so the curves now end where the new settings take over.
            if (
                trainer_session is self._trainer_session
                and (recording := self.history.recording) is not None
            ):
                trainer_session.trained.training = recording.settings = settings
                recording.follow(trainer_session.trained)

        self._engine.call(EngineWorker.retune, settings).then(
            mark, partial(self._on_failed, trainer_session)
        )

    def _on_engine_died(self) -> None:
        self._abandon(Phase.IDLE)
        tell_engine_died(self._workspace)
