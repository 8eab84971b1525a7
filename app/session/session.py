"""The Session: all the state of one editor, which the features share."""

import logging
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.data_source import DataController
from gradloom.app.session.data_watcher import DataWatcher
from gradloom.app.session.diagnosis import Diagnosis
from gradloom.app.session.doctor import Doctor
from gradloom.app.session.example import CurrentExample
from gradloom.app.session.fixes import Fixes
from gradloom.app.session.live import ModelMirror
from gradloom.app.session.passes import PassController
from gradloom.app.session.previews import Previews
from gradloom.app.session.sweeps.controller import SweepController
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.session.training.profiler import Profiler
from gradloom.app.session.undo import step_through_edits
from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.engine import EngineWorker
from gradloom.app.workers.serve import Remark
from gradloom.core.data import origin_of
from gradloom.core.document.document import Document
from gradloom.core.exchange.files import detect_format
from gradloom.core.exchange.hub.names import is_hub_name
from gradloom.core.formats.examples import bundled_name


class SaveGuard:
    """Protects unsaved work before a document is replaced. This default has no user to ask."""

    is_saving = False

    def when_safe(self, then: Callable[[], object]) -> None:
        """Call `then` once the document is saved, or the user has given it up."""
        then()


class Session(QObject):
    """The open document with its undo stack, selection, analysis, data, training and sweeps.

    It has no widgets, and runs under a QCoreApplication. Features never import each other, so one
    asks something of another through the signals here. The caller owns the workers, and stops them.
    """

    feature_changed = Signal()
    """A feature's own state has changed, on which one of its actions depends."""
    action_started = Signal()
    """An action is about to run, so text that is still being typed must be committed."""
    action_ran = Signal(str)
    """The id of an action that the user has triggered."""
    document_closed = Signal()
    closed = Signal()
    """The session has ended, with its work saved or given up."""
    recent_files_cleared = Signal()

    open_requested = Signal(object)
    """Open a model: a path, 'example:NAME' or 'hf:OWNER/NAME'."""
    import_requested = Signal(object)
    """Import data: a path or a `Download`."""
    predict_requested = Signal(object)
    """Predict on the file or folder at this path."""
    vary_requested = Signal(object)
    """Add this `Hyperparameter` to the search space."""
    groups_requested = Signal()
    """The optimizer groups should be shown."""
    threshold_requested = Signal()
    """Show where the decision threshold is chosen."""
    painting_requested = Signal()
    """Show where points are painted."""
    prompt_requested = Signal()
    """Give the keyboard to a language model's prompt."""
    rename_requested = Signal()
    """Give the keyboard to the selected node's name."""
    settings_requested = Signal()
    """Give the keyboard to the selected node's first setting."""
    canvas_requested = Signal()
    """Give the keyboard back to the canvas."""

    def __init__(
        self, engine: Worker[EngineWorker], reader: Worker[DataReader], analyst: Worker[Analyst]
    ) -> None:
        super().__init__()
        self.engine, self.reader, self.analyst = engine, reader, analyst
        self.has_document = False
        """Without one, the workspace holds an empty document that is not shown."""
        self.guard = SaveGuard()
        self.workspace = workspace = Workspace(self)
        workspace.opened.connect(self._on_opened)
        self.diagnosis = Diagnosis(workspace, analyst)
        self.training = training = TrainingController(workspace, engine)
        self.mirror = ModelMirror(training, engine)
        self.example = CurrentExample(self.mirror)
        self.previews = Previews(self.mirror, self.example)
        self.fixes = Fixes(self.diagnosis, training)
        self.doctor = Doctor(training, self.fixes, engine)
        self.passes = PassController(workspace, self.example, engine)
        self.profiler = Profiler(training, engine)
        self.sweeps = SweepController(workspace)
        self.data = DataController(workspace, reader)
        DataWatcher(self.data, training, self.sweeps)

        # Or the plots would stay with the sweep of a selected trial.
        self.sweeps.started.connect(lambda: training.history.select(()))
        engine.remarked.connect(self._pass_on_warning)
        self.sweeps.worker.remarked.connect(self._pass_on_warning)

    @property
    def can_run(self) -> bool:
        """Whether training, a pass or an experiment can start."""
        is_busy = self.training.is_training or self.doctor.is_examining
        return not is_busy and bool(self.workspace.document.graph.nodes)

    def on_any_change(self, refresh: Callable[[], object]) -> None:
        """Call `refresh` whenever something changes that may enable, disable or check an action.

        It runs after the views that are already connected, so it sees their state too.
        """
        workspace, training = self.workspace, self.training
        controllers = training, self.doctor, self.passes, self.profiler, self.sweeps
        for signal in (
            workspace.undo_stack.indexChanged,
            workspace.analyzed,
            workspace.selection_changed,
            self.document_closed,
            self.feature_changed,
            *(controller.updated for controller in controllers),
        ):
            signal.connect(refresh)

    def open(self, spec: str | Path) -> None:
        """Ask for a model to be opened, and for anything else to be imported."""
        origin = origin_of(spec)
        is_name = is_hub_name(spec) or bundled_name(spec) is not None
        if isinstance(origin, Path) and (is_name or detect_format(origin) is not None):
            self.open_requested.emit(spec)
        else:
            self.import_requested.emit(origin)

    def undo(self) -> None:
        step_through_edits(self.training, is_undo=True)

    def redo(self) -> None:
        step_through_edits(self.training, is_undo=False)

    def close_document(self) -> None:
        def close() -> None:
            self.workspace.open(Document(), "untitled")
            self.has_document = False
            self.document_closed.emit()

        self.guard.when_safe(close)

    def close(self) -> None:
        # The stack signals as it is destroyed, when its listeners are already half gone.
        self.workspace.undo_stack.blockSignals(True)
        self.sweeps.close()
        self.closed.emit()

    def _on_opened(self) -> None:
        self.has_document = True

    def _pass_on_warning(self, remark: Remark) -> None:
        if remark.level >= logging.WARNING:
            self.workspace.notify("warning", remark.message)
