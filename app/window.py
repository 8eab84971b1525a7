"""The main window: it makes the parts, and introduces them to each other."""

import logging
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QVBoxLayout, QWidget

from gradloom.app import actions
from gradloom.app.arranging import Arranging
from gradloom.app.blocks import Blocks
from gradloom.app.canvas.annotations import Annotations
from gradloom.app.canvas.view import Canvas
from gradloom.app.clipboard import Clipboard
from gradloom.app.data_source import DataController
from gradloom.app.diagnosis import Diagnosis
from gradloom.app.docks import add_docks, size_docks
from gradloom.app.drops import FileDrops
from gradloom.app.files import Files
from gradloom.app.importing import Importing
from gradloom.app.menus import Menus
from gradloom.app.node_tools import NodeTools
from gradloom.app.panels.breadcrumbs import Breadcrumbs
from gradloom.app.panels.checkup_window import CheckUpWindow
from gradloom.app.panels.data_banner import DataBanner
from gradloom.app.panels.data_chooser import DataChooser
from gradloom.app.panels.gradient_check_window import GradientCheckWindow
from gradloom.app.panels.inspector import Inspector
from gradloom.app.panels.notice import Notice
from gradloom.app.panels.palette import Palette
from gradloom.app.panels.predictions_window import PredictionsWindow
from gradloom.app.panels.problems import ProblemsPanel
from gradloom.app.panels.settings_bar import SettingsBar
from gradloom.app.panels.status import RunStatus, StatusBar
from gradloom.app.panels.tensor_window import TensorWindow
from gradloom.app.panels.training_plots import TrainingPlots
from gradloom.app.panels.walk_bar import WalkBar
from gradloom.app.panels.welcome import Welcome
from gradloom.app.recovery import Recovery
from gradloom.app.results.panel import ResultsPanel
from gradloom.app.runs.panel import RunsPanel
from gradloom.app.theme import application_icon
from gradloom.app.training.controller import Phase, TrainingController
from gradloom.app.training.passes import PassController
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.engine import Engine
from gradloom.app.workers.serve import Remark
from gradloom.app.workspace import Workspace


class MainWindow(QMainWindow):
    """Whoever makes the workers stops them."""

    # What the actions work on.
    workspace: Workspace
    training: TrainingController
    passes: PassController
    files: Files
    data: DataController
    importing: Importing
    predictions: PredictionsWindow
    canvas: Canvas
    annotations: Annotations
    recovery: Recovery
    blocks: Blocks
    clipboard: Clipboard
    arranging: Arranging
    node_tools: NodeTools

    closed = Signal()
    """For good, with its work saved or given up."""

    def __init__(
        self, engine: Worker[Engine], reader: Worker[DataReader], analyst: Worker[Analyst]
    ) -> None:
        super().__init__()
        self.engine, self.reader, self.analyst = engine, reader, analyst
        self.has_document = False
        self._may_close = False
        self.workspace = workspace = Workspace(self)
        self.diagnosis = Diagnosis(workspace, analyst)
        self.training = TrainingController(workspace, engine)
        self.passes = PassController(workspace, engine)
        self.data = DataController(workspace, reader)
        self.files = Files(self, workspace, self.training)
        self.importing = Importing(self, reader)
        self.predictions = PredictionsWindow(self, self.training, engine, reader)
        self._phase = self.training.phase

        self.canvas = Canvas(workspace, self.diagnosis, self.passes)
        self.annotations = Annotations(workspace, self.diagnosis, self.canvas)
        self.breadcrumbs = Breadcrumbs(workspace)
        self.node_palette = Palette()
        self.inspector = Inspector(workspace, self.passes)
        self.problems = ProblemsPanel(workspace, self.diagnosis)
        self.plots = TrainingPlots(self.training)
        self.results = ResultsPanel(workspace, self.training, engine)
        self.runs = RunsPanel(workspace, self.training)
        self.run_status = RunStatus(workspace, self.training, self.passes, engine)
        self.node_tools = NodeTools(self)
        self.arranging = Arranging(self)
        self.clipboard = Clipboard(self)
        self.blocks = Blocks(self)
        self.recovery = Recovery(self)
        self.menus = Menus(self)
        starts = (
            actions.data.IMPORT,
            actions.data.IMPORT_FOLDER,
            actions.documents.NEW,
            actions.documents.OPEN,
        )
        self.welcome = Welcome(*(self.menus.actions[action] for action in starts))
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._canvas_page = QWidget()
        self._canvas_column = QVBoxLayout(self._canvas_page)
        self._canvas_column.setContentsMargins(0, 0, 0, 0)
        self._canvas_column.setSpacing(0)
        self._canvas_column.addWidget(DataBanner(self.data, self.importing))
        self._canvas_column.addWidget(self.breadcrumbs)
        self._canvas_column.addWidget(self.canvas, 1)
        self._canvas_column.addWidget(self.annotations.legend)
        self._pages.addWidget(self._canvas_page)
        self.setCentralWidget(self._pages)
        self.notice = Notice(self._pages)
        self._add_bars()
        self._add_docks()
        self._add_diagnostics()
        self._connect()
        self.setWindowIcon(application_icon())
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self._show_editor(False)
        self._show_title()
        self._pages.setFocus()

    def search_palette(self) -> None:
        self.docks["Nodes"].bring_up()
        self.node_palette.focus_search()

    def start_renaming(self) -> None:
        self.docks["Inspector"].bring_up()
        self.inspector.focus_name()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.canvas.setFocus()  # commits a value that is still being typed
        event.setAccepted(self._may_close or not self.workspace.is_modified)
        if event.isAccepted():
            # Both signal as they are destroyed, when their listeners are already half gone.
            self.workspace.undo_stack.blockSignals(True)
            self.canvas.graph_scene.blockSignals(True)
            self.closed.emit()
        else:
            self.files.when_safe(self._close_for_good)

    def _close_for_good(self) -> None:
        self._may_close = True
        QTimer.singleShot(0, self, self.close)  # once the dialog that led here has gone

    def _add_bars(self) -> None:
        workspace, toolbar = self.workspace, self.menus.toolbar
        toolbar.addWidget(self.run_status)
        chooser = DataChooser(workspace, self.data, self.importing)
        settings = SettingsBar(workspace, self.engine, chooser)
        self.addToolBar(toolbar)
        self.addToolBarBreak()
        self.addToolBar(settings)
        self.setStatusBar(StatusBar(workspace, self.data))
        self._bars = toolbar, settings, self.statusBar()

    def _add_docks(self) -> None:
        panels = {
            "Nodes": self.node_palette,
            "Inspector": self.inspector,
            "Loss": self.plots.loss,
            "Accuracy": self.plots.score,
            "Results": self.results,
            "Runs": self.runs,
            "Gradients": self.plots.gradients,
            "Problems": self.problems,
        }
        self.docks = add_docks(self, panels)
        self.menus.by_title["View"].addSeparator()
        self.menus.by_title["View"].addActions([d.toggleViewAction() for d in self.docks.values()])

    def _add_diagnostics(self) -> None:
        workspace, passes, shown = self.workspace, self.passes, self.menus.actions
        controls = {
            "Previous": shown[actions.running.WALK_BACK],
            "Next": shown[actions.running.WALK_ON],
            "Stop": shown[actions.running.END_WALK],
        }
        # Below the canvas, since notices float over its top.
        self._canvas_column.addWidget(WalkBar(workspace, passes, controls))
        self.tensor_window = TensorWindow(self, workspace, passes, controls)
        self.gradient_check_window = GradientCheckWindow(self, passes.gradient_check)
        self.checkup_window = CheckUpWindow(self, workspace, self.training.checkup)
        self.checkup_window.addActions(
            [shown[actions.documents.UNDO], shown[actions.running.TRAIN]]
        )
        self.plots.gradients.put_switches_in(self.docks["Gradients"].titleBarWidget())
        self.training.updated.connect(self._end_walk_if_training)
        for signal in (passes.updated, self.training.checkup.updated):
            signal.connect(self.menus.refresh)

    def _end_walk_if_training(self) -> None:
        if self.training.is_training and self.passes.walk is not None:
            self.passes.clear()

    def _connect(self) -> None:
        workspace, stack = self.workspace, self.workspace.undo_stack
        workspace.opened.connect(self._on_opened)
        workspace.level_changed.connect(self._on_level_changed)
        workspace.title_changed.connect(self._show_title)
        workspace.noticed.connect(self.notice.announce)
        self.engine.remarked.connect(self._on_remark)
        FileDrops(self).dropped.connect(self._on_drop)
        self.training.updated.connect(self._show_results_when_finished)
        self.data.updated.connect(self._place_notice)
        self.welcome.example_chosen.connect(self.files.open_example)
        self.node_palette.chosen.connect(self.canvas.add_in_free_spot)
        self.canvas.rename_requested.connect(self.start_renaming)
        self.canvas.menu_requested.connect(self.menus.canvas_menu.popup)
        workspace.reveal_requested.connect(lambda: self.canvas.keep_selection_clear_of(self.notice))
        self.problems.mended.connect(self.canvas.show_mended)
        self.problems.title_changed.connect(self.docks["Problems"].setWindowTitle)
        self.plots.score_title_changed.connect(self.docks["Accuracy"].setWindowTitle)
        # Editing, or running again, is moving on from the last message.
        stack.indexChanged.connect(self.notice.hide)
        self.menus.about_to_run.connect(self.notice.hide)
        for signal in (
            stack.indexChanged,
            workspace.analyzed,
            workspace.selection_changed,
            self.canvas.graph_scene.selectionChanged,
            self.training.updated,
        ):
            signal.connect(self.menus.refresh)

    def _show_editor(self, has_document: bool) -> None:
        self.has_document = has_document
        self._pages.setCurrentWidget(self._canvas_page if has_document else self.welcome)
        for part in (*self._bars, *self.docks.values()):
            part.setVisible(has_document)
        for dock in self.docks.values():
            dock.toggleViewAction().setEnabled(has_document)
        self.menus.refresh()

    def _on_drop(self, paths: list[Path]) -> None:
        self.activateWindow()
        if len(paths) == 1:
            self.importing.take(paths[0])
        else:
            self.workspace.notify("warning", "Drop one file, or the folder that holds them all.")

    def _show_results_when_finished(self) -> None:
        last, self._phase = self._phase, self.training.phase
        if self._phase is Phase.FINISHED and last is not self._phase and self.importing.source:
            self.docks["Results"].raise_()

    def _on_opened(self) -> None:
        self.notice.hide()
        if not self.has_document:
            self._show_editor(True)
            size_docks(self, self.docks)
        if (layout := self.layout()) is not None:
            layout.activate()  # fitting needs the canvas's final size
        self._fit_surroundings_to_level()
        self.canvas.fit_all()
        self.canvas.setFocus()

    def _on_level_changed(self) -> None:
        self.canvas.leave_level()
        self._fit_surroundings_to_level()
        self.canvas.show_level()
        self.canvas.setFocus()

    def _fit_surroundings_to_level(self) -> None:
        self.node_palette.offer_for(is_inside=bool(self.workspace.level.route))
        self.breadcrumbs.refresh()
        self._place_notice()

    def _place_notice(self) -> None:
        self._canvas_column.activate()
        self.notice.keep_below(self.canvas.y())

    def _show_title(self) -> None:
        name = f"{self.workspace.name}[*] – " if self.has_document else "[*]"
        self.setWindowTitle(f"{name}Gradloom")
        self.setWindowModified(self.workspace.is_modified)

    def _on_remark(self, remark: Remark) -> None:
        if remark.level >= logging.WARNING:
            self.workspace.notify("warning", remark.message)
