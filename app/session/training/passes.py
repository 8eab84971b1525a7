"""Forward, Backward and the walk: one pass in the worker, shown until an edit outdates it."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.training.experiments import Experiment
from gradloom.app.session.training.viewing import Viewing
from gradloom.app.session.training.walk import Walk
from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.client import Worker
from gradloom.app.workers.engine import EngineWorker, PassReport
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.graph.journal import Change
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.training.inspection.gradient_check import GradientCheck


class PassController(QObject):
    """The single pass that is on show, whole or a node at a time."""

    updated = Signal()

    def __init__(self, workspace: Workspace, engine: Worker[EngineWorker]) -> None:
        super().__init__(workspace)
        self.report: PassReport | None = None
        """On a walk, only as much as has been reached."""
        self.walk: Walk | None = None
        self.viewing = Viewing(self)
        self.gradient_check: Experiment[GradientCheck] = Experiment(workspace)
        self._workspace = workspace
        self._engine = engine
        self._job = Job(self, interrupts=False)
        workspace.opened.connect(self.clear)
        workspace.changed.connect(self._on_changes)
        engine.died.connect(self.clear)

    @property
    def is_waiting(self) -> bool:
        return self._job.is_waiting

    def run(self, *, backward: bool) -> None:
        self._request(backward, self._settle)

    def start_walk(self) -> None:
        def begin(report: PassReport) -> None:
            self._arrive(Walk.through(report, self._workspace.scope.path))

        graph = self._workspace.document.graph
        self._request(bool(graph.losses()) or len(graph.of_type("Output")) == 1, begin)

    def can_walk(self, direction: int) -> bool:
        return self._moved(direction) is not None

    def walk_on(self, direction: int) -> None:
        """Move to the next node, or with -1 to the previous one."""
        if (walk := self._moved(direction)) is not None:
            self._arrive(walk)

    def check_gradient(self, leaf: Leaf) -> None:
        document = self._workspace.document
        self.gradient_check.follow(self._engine.call(EngineWorker.check_gradient, document, leaf))

    def clear(self) -> None:
        if self.report is not None or self.is_waiting:
            self._settle(None)

    def _request(self, backward: bool, on_report: Callable[[PassReport], None]) -> None:
        workspace = self._workspace

        def show(report: PassReport) -> None:
            if report.readouts:
                on_report(report)
            else:
                self._settle(report)
                workspace.notify("info", "No node has a value yet: wire its inputs first.")

        def explain(failure: Failure) -> None:
            self._settle(None)
            workspace.notify("error", failure.message)
            workspace.point_at(failure.nodes)

        document, training = workspace.document, not workspace.inference
        reply = self._engine.call(EngineWorker.run_pass, document, backward, training)
        self._job.follow(reply, show, explain)
        self.updated.emit()

    def _moved(self, direction: int) -> Walk | None:
        return self.walk and self.walk.moved(direction, self._workspace.scope.path)

    def _arrive(self, walk: Walk) -> None:
        workspace = self._workspace
        self._settle(walk.reached(workspace.analysis), walk)
        workspace.point_at([workspace.document.graph.name_of(walk.stop.path)])

    def _settle(self, report: PassReport | None, walk: Walk | None = None) -> None:
        self.report, self.walk = report, walk
        self._job.cancel()
        self.updated.emit()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        if not self._workspace.document.is_cosmetic(changes):
            self.clear()
