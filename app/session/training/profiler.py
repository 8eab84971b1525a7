"""Has the worker profile a training step of the open document."""

from collections.abc import Sequence

from gradloom.app.session.changes import alters_model
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.session.training.experiments import Experiment
from gradloom.app.session.training.messages import check_trainable
from gradloom.app.workers.client import Worker
from gradloom.app.workers.engine import EngineWorker
from gradloom.core.graph.journal import Change
from gradloom.core.training.inspection.profiling import StepProfile


class Profiler(Experiment[StepProfile]):
    """The experiment that profiles a training step."""

    def __init__(self, training: TrainingController, engine: Worker[EngineWorker]) -> None:
        super().__init__(training.workspace)
        self.workspace = training.workspace
        self._training, self._engine = training, engine

    @property
    def current(self) -> StepProfile | None:
        """The profile of the document as it is now."""
        outcome = self.outcome
        return outcome if isinstance(outcome, StepProfile) and not self.is_outdated else None

    def measure(self) -> None:
        def start() -> None:
            self.follow(self._engine.call(EngineWorker.profile, self.workspace.document))

        if check_trainable(self.workspace):
            self._training.fetch_weights(start)

    def _on_changes(self, changes: Sequence[Change]) -> None:
        """New weights leave a profile as it is, since they take the same time."""
        if alters_model(self.workspace.document, changes, "training"):
            super()._on_changes(changes)
