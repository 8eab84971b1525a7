"""Where each action is offered."""

from gradloom.app.canvas.actions import arranging, blocks, clipboard, nodes, viewing
from gradloom.app.data import actions as data
from gradloom.app.files import actions as documents
from gradloom.app.session.action import Action, Groups
from gradloom.app.training import actions as running
from gradloom.app.window import actions as desktop

__all__ = [
    "ALL",
    "CANVAS_MENU",
    "CAPTIONED",
    "MENUS",
    "TOOLBAR",
    "arranging",
    "blocks",
    "clipboard",
    "data",
    "desktop",
    "documents",
    "nodes",
    "running",
    "viewing",
]

_TRAINING: Groups = (
    (running.TRAIN, running.PAUSE, running.STEP, running.RESET),
    (running.FORWARD, running.BACKWARD, running.WALK, running.CHECK_UP),
)

MENUS: dict[str, Groups] = {
    "File": (
        *documents.OPENING,
        (data.IMPORT, data.IMPORT_FOLDER, data.IMPORT_OPTIONS),
        *documents.SAVING,
        (desktop.NEW_WINDOW, desktop.CLOSE, documents.QUIT),
    ),
    "Edit": ((documents.UNDO, documents.REDO), *clipboard.MENU),
    "Node": (*nodes.MENU, *blocks.MENU),
    "Arrange": arranging.MENU,
    "View": (
        *viewing.VIEW_MENU,
        (running.PATHS, running.INFERENCE, desktop.SUMMARY),
        (*desktop.THEMES, desktop.RESET_LAYOUT),
    ),
    "Run": (
        *_TRAINING,
        (running.SWEEP, running.STOP_SWEEP),
        (running.PROFILE,),
        (data.PREDICT, data.PREDICT_FOLDER),
        (running.WALK_ON, running.WALK_BACK, running.END_WALK),
    ),
    "Help": desktop.HELP_MENU,
}
TOOLBAR: Groups = (
    (documents.NEW, documents.OPEN, data.IMPORT, documents.SAVE),
    (documents.UNDO, documents.REDO, viewing.FIT),
    _TRAINING[0],
    (*_TRAINING[1], running.SWEEP),
    (data.PREDICT,),
)
CAPTIONED = (running.TRAIN, running.RESET, *_TRAINING[1], data.PREDICT)
"""The toolbar has room for the titles of these."""
CANVAS_MENU: Groups = (
    *nodes.CANVAS_MENU,
    *clipboard.CANVAS_MENU,
    *blocks.CANVAS_MENU,
    (running.PATHS,),
    *arranging.CANVAS_MENU,
    (viewing.FIT,),
)
ALL: list[Action] = [
    action for groups in (*MENUS.values(), CANVAS_MENU) for group in groups for action in group
]
