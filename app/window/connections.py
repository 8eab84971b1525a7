"""Introduces the window's parts to each other."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gradloom.app.files.data_watcher import DataWatcher
from gradloom.app.files.drops import FileDrops
from gradloom.app.files.recent import remember_file
from gradloom.app.session.training.controller import Phase

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


def connect_parts(window: "MainWindow") -> None:
    _connect_files(window)
    _connect_canvas(window)
    _connect_training(window)
    _connect_sweeps(window)
    _connect_notice(window)
    _keep_menus_fresh(window)


def _connect_files(window: "MainWindow") -> None:
    DataWatcher(window.data, window.training, window.sweeps)
    FileDrops(window).dropped.connect(partial(_take_drop, window))
    window.welcome.example_chosen.connect(window.files.open_example)
    window.welcome.file_chosen.connect(window.files.open_path)
    window.files.used.connect(remember_file)
    window.files.imported.connect(remember_file)


def _take_drop(window: "MainWindow", paths: list[Path]) -> None:
    window.activateWindow()
    if len(paths) == 1:
        window.importing.take(paths[0])
    else:
        window.workspace.notify("warning", "Drop one file, or the folder that holds them all.")


def _connect_canvas(window: "MainWindow") -> None:
    canvas = window.canvas
    window.node_palette.chosen.connect(canvas.add_in_free_location)
    canvas.rename_requested.connect(window.start_renaming)
    canvas.menu_requested.connect(window.menus.canvas_menu.popup)
    window.problems.mended.connect(canvas.show_mended)
    window.problems.title_changed.connect(window.docks["Problems"].setWindowTitle)


def _connect_training(window: "MainWindow") -> None:
    training, last_phase = window.training, window.training.phase

    def follow() -> None:
        nonlocal last_phase
        has_just_finished = training.phase is Phase.FINISHED and last_phase is not Phase.FINISHED
        last_phase = training.phase
        if has_just_finished and window.importing.source:
            window.docks["Results"].raise_()
        if training.is_training and window.passes.walk is not None:
            window.passes.clear()

    training.updated.connect(follow)
    window.plots.score_title_changed.connect(window.docks["Accuracy"].setWindowTitle)


def _connect_sweeps(window: "MainWindow") -> None:
    window.sweeps.started.connect(window.docks["Runs"].bring_up)
    # Or the plots would stay with the sweep of a selected trial.
    window.sweeps.started.connect(lambda: window.training.history.select(()))
    window.sweeps.worker.remarked.connect(window.show_remark)
    window.closed.connect(window.sweeps.close)


def _connect_notice(window: "MainWindow") -> None:
    workspace, notice = window.workspace, window.notice
    workspace.noticed.connect(notice.announce)
    workspace.reveal_requested.connect(window.pages.uncover_selection)
    window.engine.remarked.connect(window.show_remark)
    # Editing, or running again, is moving on from the last message.
    workspace.undo_stack.indexChanged.connect(notice.hide)
    window.menus.about_to_run.connect(notice.hide)


def _keep_menus_fresh(window: "MainWindow") -> None:
    for signal in (
        window.workspace.undo_stack.indexChanged,
        window.workspace.analyzed,
        window.workspace.selection_changed,
        window.canvas.graph_scene.selectionChanged,
        window.training.updated,
        window.training.checkup.updated,
        window.profiler.updated,
        window.sweeps.updated,
        window.passes.updated,
    ):
        signal.connect(window.menus.refresh)
