"""Each action, declared once. Menus, the toolbar and shortcuts derive from this list."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow

_ZOOM_STEP = 1.25


@dataclass(frozen=True)
class Action:
    id: str
    title: str
    run: Callable[["MainWindow"], object]
    shortcuts: tuple[str, ...] = ()
    icon: str = ""
    help: str = ""
    is_enabled: Callable[["MainWindow"], bool] = lambda _: True
    needs_document: bool = True
    is_checked: Callable[["MainWindow"], bool] | None = None


def _is_at_rest(window: "MainWindow") -> bool:
    return not window.training.is_training and bool(window.workspace.document.graph.nodes)


def _can_reset(window: "MainWindow") -> bool:
    training, document = window.training, window.workspace.document
    owners = (document.graph.owner_of(key.node_id).nodes[key.node_id] for key in document.values)
    has_weights = any(node.settings.get("trainable") for node in owners)
    return has_weights or training.progress.step > 0 or not training.is_settled


def _pause(window: "MainWindow") -> None:
    window.training.pause()
    window.engine.cancel()  # the run may still be reading its data


def _can_enter(window: "MainWindow") -> bool:
    selection, nodes = window.workspace.selection, window.workspace.graph.nodes
    return len(selection) == 1 and bool(nodes[min(selection)].callees)


NEW = Action(
    "new", "New", lambda w: w.files.new(), ("Ctrl+N",), "file-outline", needs_document=False
)
OPEN = Action(
    "open",
    "Open…",
    lambda w: w.files.open(),
    ("Ctrl+O",),
    "folder-open-outline",
    needs_document=False,
)
IMPORT = Action(
    "import",
    "Import Data…",
    lambda w: w.importing.import_file(),
    ("Ctrl+D",),
    "table-arrow-left",
    needs_document=False,
)
IMPORT_FOLDER = Action(
    "import_folder",
    "Import Picture Folder…",
    lambda w: w.importing.import_folder(),
    ("Ctrl+Shift+D",),
    needs_document=False,
)
IMPORT_OPTIONS = Action(
    "import_options",
    "Import Options…",
    lambda w: w.importing.reopen(),
    is_enabled=lambda w: w.importing.source is not None,
)
SAVE = Action("save", "Save", lambda w: w.files.save(), ("Ctrl+S",), "content-save-outline")
SAVE_AS = Action("save_as", "Save As…", lambda w: w.files.save_as(), ("Ctrl+Shift+S",))
QUIT = Action("quit", "Quit", lambda w: w.close(), ("Ctrl+Q",), needs_document=False)

UNDO = Action(
    "undo",
    "Undo",
    lambda w: w.workspace.undo_stack.undo(),
    ("Ctrl+Z",),
    "undo",
    is_enabled=lambda w: w.workspace.undo_stack.canUndo(),
)
REDO = Action(
    "redo",
    "Redo",
    lambda w: w.workspace.undo_stack.redo(),
    ("Ctrl+Shift+Z", "Ctrl+Y"),
    "redo",
    is_enabled=lambda w: w.workspace.undo_stack.canRedo(),
)
FIND = Action("find", "Search the Palette", lambda w: w.search_palette(), ("Ctrl+F",), "magnify")
RENAME = Action(
    "rename",
    "Rename",
    lambda w: w.start_renaming(),
    ("F2",),
    "pencil-outline",
    is_enabled=lambda w: len(w.workspace.selection) == 1,
)
DELETE = Action(
    "delete",
    "Delete",
    lambda w: w.canvas.delete_selection(),
    ("Del", "Backspace"),
    "delete-outline",
    is_enabled=lambda w: bool(w.canvas.graph_scene.selectedItems()),
)
SELECT_ALL = Action(
    "select_all",
    "Select All",
    lambda w: w.workspace.select(w.workspace.graph.nodes),
    ("Ctrl+A",),
    is_enabled=lambda w: bool(w.workspace.graph.nodes),
)

FIT = Action(
    "fit", "Fit to View", lambda w: w.canvas.fit_all(), ("Ctrl+0",), "fit-to-screen-outline"
)
ZOOM_IN = Action("zoom_in", "Zoom In", lambda w: w.canvas.zoom_by(_ZOOM_STEP), ("Ctrl++", "Ctrl+="))
ZOOM_OUT = Action("zoom_out", "Zoom Out", lambda w: w.canvas.zoom_by(1 / _ZOOM_STEP), ("Ctrl+-",))
ENTER = Action(
    "enter",
    "Enter Subgraph",
    lambda w: w.workspace.enter(min(w.workspace.selection)),
    ("Alt+Down",),
    is_enabled=_can_enter,
)
LEAVE = Action(
    "leave",
    "Leave Subgraph",
    lambda w: w.workspace.go_up(),
    ("Alt+Up",),
    is_enabled=lambda w: bool(w.workspace.level.route),
)
PATHS = Action(
    "paths",
    "Light the Paths to the Loss",
    lambda w: w.annotations.toggle_paths_to_loss(),
    ("Ctrl+L",),
    is_enabled=lambda w: len(w.workspace.selection) == 1 and not w.workspace.inference,
)
INFERENCE = Action(
    "inference",
    "Inference",
    lambda w: w.workspace.set_inference(not w.workspace.inference),
    ("Ctrl+I",),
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
    is_enabled=lambda w: w.passes.can_walk(1),
)
WALK_BACK = Action(
    "walk_back",
    "Previous Node",
    lambda w: w.passes.walk_on(-1),
    ("Ctrl+,",),
    "chevron-left",
    is_enabled=lambda w: w.passes.can_walk(-1),
)
END_WALK = Action(
    "end_walk",
    "Stop Debugging",
    lambda w: w.passes.clear(),
    ("Shift+F9",),
    "stop",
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
PREDICT = Action(
    "predict",
    "Predict on File…",
    lambda w: w.importing.predict(is_folder=False),
    ("Ctrl+P",),
    "lightbulb-on-outline",
    "Run the trained model on a new file or folder",
    lambda w: w.importing.can_predict,
)
PREDICT_FOLDER = Action(
    "predict_folder",
    "Predict on Folder…",
    lambda w: w.importing.predict(is_folder=True),
    ("Ctrl+Shift+P",),
    is_enabled=lambda w: w.importing.can_predict,
)

Groups = tuple[tuple[Action, ...], ...]
"""Separators go between the groups."""

MENUS: dict[str, Groups] = {
    "File": ((NEW, OPEN), (IMPORT, IMPORT_FOLDER, IMPORT_OPTIONS), (SAVE, SAVE_AS), (QUIT,)),
    "Edit": ((UNDO, REDO), (RENAME, DELETE, SELECT_ALL), (FIND,)),
    "View": ((FIT, ZOOM_IN, ZOOM_OUT), (ENTER, LEAVE), (PATHS, INFERENCE)),
    "Run": (
        (TRAIN, PAUSE, STEP, RESET),
        (FORWARD, BACKWARD, WALK, CHECK_UP),
        (PREDICT, PREDICT_FOLDER),
        (WALK_ON, WALK_BACK, END_WALK),
    ),
}
TOOLBAR: Groups = ((NEW, OPEN, IMPORT, SAVE), (UNDO, REDO, FIT), *MENUS["Run"][:2], (PREDICT,))
CANVAS_MENU: Groups = ((RENAME, DELETE), (PATHS,), (ENTER, LEAVE), (SELECT_ALL, FIT))
