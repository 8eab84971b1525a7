"""The main window: it makes the parts, and shows the open document or the welcome view."""

import logging
from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QMainWindow, QWidget

from gradloom.app.canvas.breadcrumbs import Breadcrumbs
from gradloom.app.canvas.palette import Palette
from gradloom.app.canvas.tools.arranging import Arranging
from gradloom.app.canvas.tools.blocks import BlockTools
from gradloom.app.canvas.tools.clipboard import Clipboard
from gradloom.app.canvas.tools.finding import NodeFinder
from gradloom.app.canvas.tools.node_tools import NodeTools
from gradloom.app.canvas.view.annotations import Annotations
from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.data.chooser import DataChooser
from gradloom.app.data.importing import Importing
from gradloom.app.diagnostics.checkup_window import CheckUpWindow
from gradloom.app.diagnostics.gradient_check_window import GradientCheckWindow
from gradloom.app.diagnostics.problems import ProblemsPanel
from gradloom.app.diagnostics.profile_window import ProfileWindow
from gradloom.app.diagnostics.summary_window import SummaryWindow
from gradloom.app.files.code_panel import CodePanel
from gradloom.app.files.exchanging import Exchanging
from gradloom.app.files.files import Files
from gradloom.app.files.recovery import Recovery
from gradloom.app.inspector.panel import Inspector
from gradloom.app.inspector.tensor_window import TensorWindow
from gradloom.app.inspector.walk_bar import WalkBar
from gradloom.app.results.panel import ResultsPanel
from gradloom.app.results.predictions_window import PredictionsWindow
from gradloom.app.session.data_source import DataController
from gradloom.app.session.diagnosis import Diagnosis
from gradloom.app.session.sweeps.controller import SweepController
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.session.training.passes import PassController
from gradloom.app.session.training.profiler import Profiler
from gradloom.app.session.workspace import Workspace
from gradloom.app.training.plots import TrainingPlots
from gradloom.app.training.runs.panel import RunsPanel
from gradloom.app.training.sweeps.sweep_window import SweepWindow
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.window import menu_layout as actions
from gradloom.app.window.connections import connect_parts
from gradloom.app.window.docks import add_docks
from gradloom.app.window.menus import Menus
from gradloom.app.window.pages import Pages
from gradloom.app.window.settings_bar import SettingsBar
from gradloom.app.window.status import RunStatus, StatusBar
from gradloom.app.window.welcome import Welcome
from gradloom.app.window.window_layout import WindowLayout
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.engine import EngineWorker
from gradloom.app.workers.serve import Remark
from gradloom.core.document.document import Document


class MainWindow(QMainWindow):
    """Whoever makes the workers stops them."""

    # What the actions work on.
    workspace: Workspace
    training: TrainingController
    passes: PassController
    profiler: Profiler
    sweeps: SweepController
    sweep_window: SweepWindow
    files: Files
    data: DataController
    importing: Importing
    exchanging: Exchanging
    predictions: PredictionsWindow
    canvas: Canvas
    annotations: Annotations
    recovery: Recovery
    blocks: BlockTools
    clipboard: Clipboard
    arranging: Arranging
    node_tools: NodeTools
    finder: NodeFinder
    menus: Menus
    pages: Pages
    summary_window: SummaryWindow
    window_layout: WindowLayout
    has_document: bool

    closed = Signal()
    """For good, with its work saved or given up."""

    def __init__(
        self, engine: Worker[EngineWorker], reader: Worker[DataReader], analyst: Worker[Analyst]
    ) -> None:
        super().__init__()
        self.engine, self.reader, self.analyst = engine, reader, analyst
        self.has_document = False
        self._may_close = False
        self._help_windows: dict[object, ToolWindow] = {}
        self._make_document_parts()
        self._make_panels()
        self._make_tools()
        self.menus = Menus(self)
        self._make_pages()
        self.exchanging = Exchanging(self)
        self._make_surroundings()
        self.workspace.opened.connect(self._on_opened)
        self.workspace.scope_changed.connect(self._on_scope_changed)
        self.workspace.title_changed.connect(self._show_title)
        connect_parts(self)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self._show_editor(False)
        self.pages.setFocus()

    def search_palette(self) -> None:
        self.docks["Nodes"].bring_up()
        self.node_palette.focus_search()

    def start_renaming(self) -> None:
        self.docks["Inspector"].bring_up()
        self.inspector.focus_name()

    def show_once(self, kind: Callable[["MainWindow"], ToolWindow]) -> None:
        """Bring up a window that is made only when it is first wanted."""
        if kind not in self._help_windows:
            self._help_windows[kind] = kind(self)
        self._help_windows[kind].bring_up()

    def show_remark(self, remark: Remark) -> None:
        if remark.level >= logging.WARNING:
            self.workspace.notify("warning", remark.message)

    def close_document(self) -> None:
        def show_welcome() -> None:
            self.files.show(Document(), "untitled")
            for tool in self.findChildren(ToolWindow):
                tool.hide()
            self.window_layout.hide_panels()
            self._show_editor(False)
            self.pages.setFocus()

        self.files.when_safe(show_welcome)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.canvas.setFocus()  # commits a value that is still being typed
        is_safe = not self.workspace.is_modified and not self.files.is_saving
        event.setAccepted(self._may_close or is_safe)
        if event.isAccepted():
            self.window_layout.remember()
            # Both signal as they are destroyed, when their listeners are already half gone.
            self.workspace.undo_stack.blockSignals(True)
            self.canvas.graph_scene.blockSignals(True)
            self.closed.emit()
        else:
            self.files.when_safe(self._close_for_good)

    def _close_for_good(self) -> None:
        self._may_close = True
        QTimer.singleShot(0, self, self.close)  # once the dialog that led here has gone

    def _make_document_parts(self) -> None:
        self.workspace = workspace = Workspace(self)
        self.diagnosis = Diagnosis(workspace, self.analyst)
        self.training = TrainingController(workspace, self.engine)
        self.passes = PassController(workspace, self.engine)
        self.profiler = Profiler(self.training, self.engine)
        self.sweeps = SweepController(workspace)
        self.data = DataController(workspace, self.reader)
        self.files = Files(self, workspace, self.training)
        self.importing = Importing(self, self.reader)

    def _make_panels(self) -> None:
        workspace, training, passes = self.workspace, self.training, self.passes
        self.predictions = PredictionsWindow(self, training, self.engine, self.reader)
        self.canvas = Canvas(workspace, self.diagnosis, passes)
        self.annotations = Annotations(workspace, self.diagnosis, self.canvas, self.profiler)
        self.breadcrumbs = Breadcrumbs(workspace)
        self.node_palette = Palette()
        self.inspector = Inspector(workspace, passes)
        self.code = CodePanel(workspace, self.analyst)
        self.problems = ProblemsPanel(workspace, self.diagnosis)
        self.plots = TrainingPlots(training)
        self.results = ResultsPanel(workspace, training, self.engine)
        self.sweep_window = SweepWindow(self, training, self.sweeps)
        self.runs = RunsPanel(workspace, training, self.sweeps, self.sweep_window.bring_up)
        self.run_status = RunStatus(workspace, training, passes, self.sweeps, self.engine)
        self.summary_window = SummaryWindow(self, workspace, self.analyst)
        self.profile_window = ProfileWindow(self, self.profiler)
        self.gradient_check_window = GradientCheckWindow(self, passes.gradient_check)
        self.checkup_window = CheckUpWindow(self, workspace, training.checkup)

    def _make_tools(self) -> None:
        self.finder = NodeFinder(self)
        self.node_tools = NodeTools(self)
        self.arranging = Arranging(self)
        self.clipboard = Clipboard(self)
        self.blocks = BlockTools(self)
        self.recovery = Recovery(self)

    def _make_pages(self) -> None:
        shown, data, documents = self.menus.actions, actions.data, actions.documents
        starts = data.IMPORT, data.IMPORT_FOLDER, documents.NEW, documents.OPEN
        self.welcome = Welcome(*(shown[action] for action in starts))
        controls = {
            "Previous": shown[actions.running.WALK_BACK],
            "Next": shown[actions.running.WALK_ON],
            "Stop": shown[actions.running.END_WALK],
        }
        self.pages = Pages(self, WalkBar(self.workspace, self.passes, controls))
        self.notice = self.pages.notice
        self.setCentralWidget(self.pages)
        self.tensor_window = TensorWindow(self, self.workspace, self.passes, controls)
        self.checkup_window.addActions([shown[documents.UNDO], shown[actions.running.TRAIN]])
        over_sweeps = documents.UNDO, documents.REDO, documents.SAVE, actions.running.STOP_SWEEP
        self.sweep_window.addActions([shown[action] for action in over_sweeps])

    def _make_surroundings(self) -> None:
        workspace, toolbar = self.workspace, self.menus.toolbar
        toolbar.addWidget(self.run_status)
        chooser = DataChooser(workspace, self.data, self.importing)
        settings = SettingsBar(workspace, self.engine, chooser)
        self.addToolBar(toolbar)
        self.addToolBarBreak()
        self.addToolBar(settings)
        self.setStatusBar(StatusBar(workspace, self.data))
        settings.explained.connect(self.statusBar().showMessage)
        settings.vary_requested.connect(self.sweep_window.vary)
        panels: dict[str, QWidget] = {
            "Nodes": self.node_palette,
            "Inspector": self.inspector,
            "Code": self.code,
            "Loss": self.plots.loss,
            "Accuracy": self.plots.score,
            "Results": self.results,
            "Runs": self.runs,
            "Gradients": self.plots.gradients,
            "Problems": self.problems,
        }
        self.docks = add_docks(self, panels)
        self.plots.gradients.put_switches_in(self.docks["Gradients"].titleBarWidget())
        self.menus.offer_panels(self.docks)
        self.window_layout = WindowLayout(self, self.docks, (toolbar, settings, self.statusBar()))

    def _show_editor(self, has_document: bool) -> None:
        self.has_document = has_document
        self.pages.show_canvas(has_document)
        self.menus.refresh()
        self._show_title()

    def _on_opened(self) -> None:
        self.notice.hide()
        if not self.has_document:
            self._show_editor(True)
            self.window_layout.show_panels()
        if (layout := self.layout()) is not None:
            layout.activate()  # fitting needs the canvas's final size
        self._fit_surroundings_to_scope()
        self.canvas.fit_all()
        self.canvas.setFocus()

    def _on_scope_changed(self) -> None:
        self.canvas.leave_scope()
        self._fit_surroundings_to_scope()
        self.canvas.show_scope()
        self.canvas.setFocus()

    def _fit_surroundings_to_scope(self) -> None:
        self.node_palette.offer_for(is_inside=bool(self.workspace.scope.route))
        self.breadcrumbs.refresh()
        self.pages.settle()

    def _show_title(self) -> None:
        # Doubled, the mark is a file's own, and no longer Qt's place for the asterisk.
        name = self.workspace.name.replace("[*]", "[*][*]")
        self.setWindowTitle(f"{name}[*] – Gradloom" if self.has_document else "[*]Gradloom")
        self.setWindowModified(self.workspace.is_modified)
