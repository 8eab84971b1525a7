"""Training, and looking into a pass."""

from typing import TYPE_CHECKING

from gradloom.app.session.action import Action

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


def _is_at_rest(window: "MainWindow") -> bool:
    return not window.training.is_training and bool(window.workspace.document.graph.nodes)


def _can_reset(window: "MainWindow") -> bool:
    training, document = window.training, window.workspace.document
    changed = (key.node_id for key in document.values if not key.is_start)
    owners = (document.graph.owner_of(node_id).nodes[node_id] for node_id in changed)
    has_weights = any(node.settings.get("trainable") for node in owners)
    has_weights = has_weights or bool(document.moved_statistics())
    return has_weights or training.progress.step > 0 or not training.is_settled


def _pause(window: "MainWindow") -> None:
    window.training.pause()
    window.engine.cancel()  # the run may still be reading its data


PATHS = Action(
    "paths",
    "Light the Paths to the Loss",
    lambda w: w.annotations.toggle_paths_to_loss(),
    ("Ctrl+L",),
    help="Show the wires by which the selected node reaches the loss",
    is_enabled=lambda w: len(w.workspace.selection) == 1 and not w.workspace.inference,
)
INFERENCE = Action(
    "inference",
    "Inference",
    lambda w: w.workspace.set_inference(not w.workspace.inference),
    ("Ctrl+I",),
    help="Show the graph as it runs when deployed",
    is_checked=lambda w: w.workspace.inference,
)
TRAIN = Action(
    "train",
    "Train",
    lambda w: w.training.train(),
    ("F5",),
    "play",
    "Train on from the current weights",
    _is_at_rest,
)
PAUSE = Action(
    "pause",
    "Pause",
    _pause,
    ("F6",),
    "pause",
    "Stop for now and keep the weights",
    lambda w: w.training.is_training,
)
STEP = Action(
    "step",
    "Step",
    lambda w: w.training.step(),
    ("F10",),
    "skip-next",
    "Train on one batch",
    _is_at_rest,
)
RESET = Action(
    "reset",
    "Reset",
    lambda w: w.training.reset(),
    ("Shift+F5",),
    "restore",
    "Go back to the starting weights; this can be undone",
    _can_reset,
)
FORWARD = Action(
    "forward",
    "Forward",
    lambda w: w.passes.run(backward=False),
    ("F7",),
    "arrow-right",
    "Show each node's value",
    _is_at_rest,
)
BACKWARD = Action(
    "backward",
    "Backward",
    lambda w: w.passes.run(backward=True),
    ("F8",),
    "arrow-left",
    "Show each node's value and gradient",
    _is_at_rest,
)
WALK = Action(
    "walk",
    "Debug",
    lambda w: w.passes.start_walk(),
    ("F9",),
    "debug-step-over",
    "Walk one batch node by node, forward and then backward",
    _is_at_rest,
)
WALK_ON = Action(
    "walk_on",
    "Next Node",
    lambda w: w.passes.walk_on(1),
    ("Ctrl+.",),
    "chevron-right",
    "Go on to the next node of the walk",
    is_enabled=lambda w: w.passes.can_walk(1),
)
WALK_BACK = Action(
    "walk_back",
    "Previous Node",
    lambda w: w.passes.walk_on(-1),
    ("Ctrl+,",),
    "chevron-left",
    "Go back to the previous node of the walk",
    is_enabled=lambda w: w.passes.can_walk(-1),
)
END_WALK = Action(
    "end_walk",
    "Stop Debugging",
    lambda w: w.passes.clear(),
    ("Shift+F9",),
    "stop",
    "End the walk and clear its values",
    is_enabled=lambda w: w.passes.walk is not None,
)
CHECK_UP = Action(
    "check_up",
    "Check-up",
    lambda w: w.training.check_up(),
    ("Ctrl+K",),
    "stethoscope",
    "Test whether the model can learn, and find a learning rate, on a copy of the weights",
    lambda w: _is_at_rest(w) and not w.training.checkup.is_waiting,
)
SWEEP = Action(
    "sweep",
    "Sweep…",
    lambda w: w.sweep_window.bring_up(),
    ("Ctrl+F5",),
    "chart-scatter-plot",
    "Sweep: train many variants of the model to find the best settings",
    lambda w: bool(w.workspace.document.graph.nodes) or w.sweeps.is_running,
)
STOP_SWEEP = Action(
    "stop_sweep",
    "Stop Sweep",
    lambda w: w.sweeps.stop(),
    ("Ctrl+F6",),
    help="Stop the sweep and keep the trials that have ended",
    is_enabled=lambda w: w.sweeps.is_running,
)
PROFILE = Action(
    "profile",
    "Profile",
    lambda w: w.profiler.measure(),
    ("Ctrl+Shift+T",),
    help="Measure the time and memory that each node takes in a training step",
    is_enabled=lambda w: _is_at_rest(w) and not w.profiler.is_waiting,
)
