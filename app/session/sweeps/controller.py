"""The window's sweep, and the commands Start, Stop and Continue.

A sweep works on a copy of the document, so edits cannot reach it. Stop ends its process, which
takes the trials' processes along; Continue starts another on the same copy and study.
"""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.sweeps.trials import by_sweep, result_text, tally_text, trial_of
from gradloom.app.session.training.messages import check_trainable
from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.client import Worker
from gradloom.app.workers.serve import Failure, Remark
from gradloom.app.workers.sweeper import Sweeper, SweepUpdate
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.extras import require_extra
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import search_space_of
from gradloom.core.document.runs import RunRecord, best_trial
from gradloom.core.edits.differences import differences
from gradloom.core.sweeps.addresses import endpoint_of
from gradloom.core.sweeps.events import drop_running, next_sweep, record_event


@dataclass(eq=False)
class Search:
    """One sweep, over all its stops."""

    number: int
    setup: Document
    trials: int = 0
    """As many as were asked for."""
    total: int = 0
    """As many as it will make."""
    ended: set[int] = field(default_factory=set)
    """The numbers of the trials that have."""
    is_finished: bool = False
    compared: tuple[int, bool] = (-1, False)
    """A revision of the document, and whether that differs from the copy."""
    folder: TemporaryDirectory[str] = field(
        default_factory=lambda: TemporaryDirectory(
            prefix="gradloom-sweep-", ignore_cleanup_errors=True
        )
    )


class SweepController(QObject):
    """Drives a sweep in a worker, and lists its trials as runs."""

    updated = Signal()
    started = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.worker = Worker(Sweeper, self)
        self.search: Search | None = None
        self.is_running = False
        self.problem = ""
        """Why the last start failed, or the sweep broke off."""
        self.activity = ""
        """What it is doing, until the first trial begins."""
        self._on_opened()
        self.worker.remarked.connect(self._on_remark)
        workspace.opened.connect(self._on_opened)

    @property
    def is_outdated(self) -> bool:
        """Whether the document has been edited since the copy. Adopting the best is no edit."""
        search, document = self.search, self.workspace.document
        if search is None:
            return False
        if search.compared[0] != document.journal.revision:
            best = best_trial(self._trials(search))
            setups = [search.setup] if best is None else [search.setup, best.setup]
            differs = all(differences(setup, document) for setup in setups)
            has_new_space = search_space_of(search.setup) != search_space_of(document)
            search.compared = document.journal.revision, differs or has_new_space
        return search.compared[1]

    def start(self, trials: int, ray: str | None = None) -> None:
        self.problem = _obstacle(ray)
        if not self.problem and not self.is_running and check_trainable(self.workspace):
            self._forget()
            setup = self.workspace.document.without_history()
            try:
                self.search = Search(self._next_number, setup)
            except OSError as error:
                self.problem = f"The sweep needs a temporary folder, but got none: {error}"
            else:
                self.resume(trials, ray)
        self.updated.emit()

    def resume(self, trials: int, ray: str | None = None) -> None:
        """Go on until the sweep has made this many trials in all."""
        self.problem = _obstacle(ray)
        if not self.problem and not self.is_running and (search := self.search) is not None:
            search.trials, search.total, search.is_finished = trials, trials, False
            self.is_running = True
            self.activity = "Starting…" if ray is None else f"Connecting to {ray}…"
            study = Path(search.folder.name) / "study"
            reply = self.worker.call(Sweeper.start, search.setup, trials, ray, study)
            reply.then(self._on_update, self._on_failure)
            self.started.emit()
        self.updated.emit()

    def stop(self) -> None:
        self.worker.stop()
        self.is_running, self.activity = False, ""
        drop_running(self.workspace.document)
        self.updated.emit()

    def close(self) -> None:
        self.stop()
        self._forget()

    def _trials(self, search: Search) -> list[RunRecord]:
        return by_sweep(self.workspace.document.runs.by_age()).get(search.number, [])

    def _forget(self) -> None:
        if self.search is not None:
            self.search.folder.cleanup()
        self.search = None

    def _on_opened(self) -> None:
        # Not worked out at each start, since Undo may yet bring a deleted sweep back.
        self._next_number = next_sweep(self.workspace.document)
        self.problem = ""
        self.close()
        self.updated.emit()

    def _on_remark(self, remark: Remark) -> None:
        if self.activity and remark.is_about_data:
            self.activity = remark.message
            self.updated.emit()

    def _on_update(self, update: SweepUpdate) -> None:
        search, document = self.search, self.workspace.document
        assert search is not None
        if not update.is_last:
            self.worker.call(Sweeper.advance).then(self._on_update, self._on_failure)
        search.total = update.total
        with document.runs.journal.transaction():
            for event in update.events:
                if event.trial.number not in search.ended:
                    record_event(document, search.number, event)
                if event.kind == "ended":
                    self._next_number = search.number + 1
                    search.ended.add(event.trial.number)
                    self.workspace.mark_modified()
        if update.is_last:
            search.is_finished = True
            self.stop()
            self._tell_outcome(search)
        elif update.events:
            self.activity = ""
            self.updated.emit()

    def _on_failure(self, failure: Failure) -> None:
        self.problem = failure.message
        self.stop()
        self.workspace.notify("error", f"The sweep has stopped. {failure.message}")

    def _tell_outcome(self, search: Search) -> None:
        trials = self._trials(search)
        if (best := best_trial(trials)) is not None:
            verdict = f"The best is {best.name}, with {result_text(trial_of(best))}."
            self.workspace.notify("info", f"Sweep finished: {tally_text(trials)}. {verdict}")
        elif trials:
            error = trial_of(trials[0]).error
            self.workspace.notify("warning", f"No trial of the sweep was completed. {error}")


def _obstacle(ray: str | None) -> str:
    try:
        if ray is not None:
            endpoint_of(ray)
    except GradloomError as error:
        return str(error)
    return missing_extra(uses_ray=ray is not None)


def missing_extra(uses_ray: bool) -> str:
    """The line that installs what is missing, if anything is. It imports nothing."""
    try:
        require_extra("optuna", "sweep", "A sweep")
        if uses_ray:
            require_extra("ray", "ray", "A sweep on a cluster")
    except GradloomError as error:
        return str(error)
    return ""
