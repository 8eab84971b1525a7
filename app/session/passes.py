"""Forward, Backward and the walk: a pass of the example, shown until the model changes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.changes import leaves_outputs
from gradloom.app.session.example import CurrentExample
from gradloom.app.session.live import Question
from gradloom.app.session.training.experiments import Experiment
from gradloom.app.session.training.viewing import Viewing
from gradloom.app.session.training.walk import Walk
from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.client import Reply, Worker
from gradloom.app.workers.engine import EngineWorker
from gradloom.app.workers.example_passes import PassReport, gradient_check, run_pass, run_walk
from gradloom.app.workers.job import Job
from gradloom.app.workers.live_model import Answer, Timed
from gradloom.app.workers.serve import Failure, failure_of
from gradloom.core.base.errors import GradloomError
from gradloom.core.graph.journal import Change
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.training.inspection.gradient_check import GradientCheck


class PassController(QObject):
    """The single pass that is on show, whole or a node at a time. It follows the example."""

    updated = Signal()

    def __init__(
        self, workspace: Workspace, example: CurrentExample, engine: Worker[EngineWorker]
    ) -> None:
        super().__init__(workspace)
        self.example = example
        self.report: PassReport | None = None
        """On a walk, only as much as has been reached."""
        self.walk: Walk | None = None
        self.viewing = Viewing(self)
        self.gradient_check: Experiment[GradientCheck] = Experiment(workspace)
        self._workspace = workspace
        self._repeat: Callable[[], None] | None = None
        self._is_due = False
        self._job = Job(self, interrupts=False)
        workspace.opened.connect(self.clear)
        workspace.changed.connect(self._on_changes)
        engine.died.connect(self.clear)
        example.changed.connect(self._follow_example)
        example.mirror.training.updated.connect(self._follow_training)

    @property
    def is_waiting(self) -> bool:
        return self._job.is_waiting

    def run(self, *, backward: bool) -> None:
        example, training = self.example.example, not self._workspace.inference
        self._repeat = lambda: self.run(backward=backward and self.example.example.has_target)
        self._request(partial(run_pass, example, backward, training), self._settle)

    def start_walk(self) -> None:
        self._request_walk(None)

    def can_walk(self, direction: int) -> bool:
        return self._moved(direction) is not None

    def walk_on(self, direction: int) -> None:
        """Move to the next node, or with -1 to the previous one."""
        if (walk := self._moved(direction)) is not None:
            self._arrive(walk)

    def check_gradient(self, leaf: Leaf) -> None:
        self.gradient_check.follow(self._ask(partial(gradient_check, self.example.example, leaf)))

    def clear(self) -> None:
        self._repeat = None
        if self.report is not None or self.is_waiting:
            self._settle(None)

    def _ask(self, question: Question[Answer]) -> Reply[Answer]:
        """A reply that fails where the question is refused."""
        reply: Reply[Answer] = Reply()

        def fail(failure: Failure) -> None:
            if reply.on_failure is not None:
                reply.on_failure(failure)

        def settle(timed: Timed[Answer]) -> None:
            if isinstance(timed.outcome, GradloomError):
                fail(failure_of(timed.outcome))
            elif reply.on_success is not None:
                reply.on_success(timed.outcome)

        self.example.mirror.ask(question).then(settle, fail)
        return reply

    def _request_walk(self, earlier: Walk | None) -> None:
        def begin(report: PassReport) -> None:
            walk = Walk.through(report, self._workspace.scope.path)
            if earlier is not None and self.walk is not None and self.walk.stop in walk.stops:
                walk = replace(walk, index=walk.stops.index(self.walk.stop))
                self._settle(walk.reached(), walk)
            else:
                self._arrive(walk)

        self._repeat = lambda: self._request_walk(self.walk)
        example, training = self.example.example, not self._workspace.inference
        self._request(partial(run_walk, example, training), begin)

    def _request(
        self, question: Question[PassReport], on_report: Callable[[PassReport], None]
    ) -> None:
        workspace, self._is_due = self._workspace, False
        if workspace.document.data_source is not None and workspace.data is None:
            self.clear()
            workspace.notify("warning", "There is no example until the data has been read.")
            return

        def show(report: PassReport) -> None:
            if report.readouts:
                on_report(report)
                if self._is_due:
                    self._follow_example()
            else:
                self._repeat = None
                self._settle(report)
                workspace.notify("info", "No node has a value yet: wire its inputs first.")

        def explain(failure: Failure) -> None:
            self._repeat = None
            self._settle(None)
            workspace.notify("error", failure.message)
            workspace.point_at(failure.nodes)

        self._job.follow(self._ask(question), show, explain)
        self.updated.emit()

    def _moved(self, direction: int) -> Walk | None:
        return self.walk and self.walk.moved(direction, self._workspace.scope.path)

    def _arrive(self, walk: Walk) -> None:
        workspace, is_repeating = self._workspace, self.is_waiting
        self._settle(walk.reached(), walk)
        workspace.point_at([workspace.document.graph.name_of(walk.stop.path)])
        if is_repeating:
            self._follow_example()

    def _settle(self, report: PassReport | None, walk: Walk | None = None) -> None:
        self.report, self.walk = report, walk
        self._job.cancel()
        self.updated.emit()

    def _follow_example(self) -> None:
        self._is_due = self.is_waiting  # a drawing changes faster than passes are made
        if self._repeat is not None and not self.is_waiting:
            self._repeat()

    def _follow_training(self) -> None:
        if self.example.mirror.training.is_training:
            self.clear()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        if not leaves_outputs(self._workspace.document, changes):
            self.clear()
