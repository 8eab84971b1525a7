"""The actions that train, run a pass or sweep."""

from collections.abc import Iterator

from gradloom.app.session.session import Session
from gradloom.app.training.sweeps.sweep_window import SweepWindow
from gradloom.app.widgets.contributions import (
    Action,
    Menu,
)

_TRAIN = Menu("Run", "1_train"), Menu("toolbar", "3_train")
_INSPECT = Menu("Run", "2_inspect"), Menu("toolbar", "4_inspect")
_SWEEP = Menu("Run", "3_sweep")


def _can_reset(session: Session) -> bool:
    training, document = session.training, session.workspace.document
    changed = (key.node_id for key in document.values if not key.is_start)
    owners = (document.graph.owner_of(node_id).nodes[node_id] for node_id in changed)
    has_weights = any(node.settings.get("trainable") for node in owners)
    has_weights = has_weights or bool(document.moved_statistics()) or document.lacks_weights
    return has_weights or training.progress.step > 0 or not training.is_settled


def _pause(session: Session) -> None:
    session.training.pause()
    session.engine.cancel()  # the run may still be reading its data


def run_actions(session: Session, sweep_window: SweepWindow) -> Iterator[Action]:
    workspace, training = session.workspace, session.training
    passes, sweeps = session.passes, session.sweeps
    yield Action(
        "train",
        "Train",
        training.train,
        _TRAIN,
        ("F5",),
        icon="play",
        help="Train on from the current weights",
        is_enabled=lambda: session.can_run,
        caption="Train",
        is_primary=True,
    )
    yield Action(
        "pause",
        "Pause",
        lambda: _pause(session),
        _TRAIN,
        ("F6",),
        icon="pause",
        help="Stop for now and keep the weights",
        is_enabled=lambda: training.is_training,
    )
    yield Action(
        "step",
        "Step",
        training.step,
        _TRAIN,
        ("F10",),
        icon="skip-next",
        help="Train on one batch",
        is_enabled=lambda: session.can_run,
    )
    yield Action(
        "reset",
        "Reset",
        training.reset,
        _TRAIN,
        ("Shift+F5",),
        icon="restore",
        help="Go back to the starting weights; this can be undone",
        is_enabled=lambda: _can_reset(session),
        caption="Reset",
    )
    yield Action(
        "optimizer_groups",
        "Optimizer Groups…",
        session.groups_requested.emit,
        (Menu("Run", "1_train"),),
        help="Train parts of the model in turn, each with its own optimizer, as in a GAN",
    )
    yield Action(
        "forward",
        "Forward",
        lambda: passes.run(backward=False),
        _INSPECT,
        ("F7",),
        icon="arrow-right",
        help="Show each node's value",
        is_enabled=lambda: session.can_run,
        caption="Forward",
    )
    yield Action(
        "backward",
        "Backward",
        lambda: passes.run(backward=True),
        _INSPECT,
        ("F8",),
        icon="arrow-left",
        help="Show each node's value and gradient",
        is_enabled=lambda: session.can_run,
        caption="Backward",
    )
    yield Action(
        "sweep",
        "Sweep…",
        sweep_window.bring_up,
        (
            _SWEEP,
            Menu("toolbar", "4_inspect", order=1),
        ),
        ("Ctrl+F5",),
        icon="chart-scatter-plot",
        help="Sweep: train many variants of the model to find the best settings",
        is_enabled=lambda: bool(workspace.document.graph.nodes) or sweeps.is_running,
    )
    yield Action(
        "stop_sweep",
        "Stop Sweep",
        sweeps.stop,
        (_SWEEP,),
        ("Ctrl+F6",),
        help="Stop the sweep and keep the trials that have ended",
        is_enabled=lambda: sweeps.is_running,
    )
