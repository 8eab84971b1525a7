"""The training feature: the plots, the list of runs, and sweeps."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from gradloom.app.session.session import Session
from gradloom.app.training.actions import run_actions
from gradloom.app.training.groups_window import GroupsWindow
from gradloom.app.training.plots import TrainingPlots
from gradloom.app.training.runs.panel import RunsPanel
from gradloom.app.training.sweeps.sweep_window import SweepWindow
from gradloom.app.widgets.contributions import (
    ActionHost,
    Contribution,
    Panel,
    Place,
)
from gradloom.app.widgets.dock import dock_of


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    training, sweeps = session.training, session.sweeps
    plots = TrainingPlots(training)
    sweep_window = SweepWindow(parent, training, sweeps)
    runs = RunsPanel(session.workspace, training, sweeps, sweep_window.bring_up)
    groups = GroupsWindow(parent, session)
    session.groups_requested.connect(groups.bring_up)
    plots.score_title_changed.connect(plots.score.setWindowTitle)
    session.vary_requested.connect(sweep_window.vary)
    sweeps.started.connect(lambda: dock_of(runs).bring_up())

    yield Panel("Loss", plots.loss, Place.LOWER_RIGHT, order=-3)
    yield Panel(
        "Accuracy",
        plots.score,
        Place.LOWER_RIGHT,
        order=-2,
        applies=lambda: session.workspace.answers_rows,
    )
    yield Panel("Gradients", plots.gradients, Place.LOWER_RIGHT, order=-1)
    yield Panel("Runs", runs, Place.RIGHT, order=5)  # apart from the curves that it overlays
    yield ActionHost(sweep_window, ("undo", "redo", "save", "stop_sweep"))
    yield ActionHost(groups, ("undo", "redo", "save", "train", "pause"))
    yield from run_actions(session, sweep_window)
