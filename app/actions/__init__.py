"""Where each action is offered."""

from gradloom.app.actions import arranging, blocks, clipboard, data, documents, nodes, running
from gradloom.app.actions.action import Groups

__all__ = [
    "CANVAS_MENU",
    "MENUS",
    "TOOLBAR",
    "arranging",
    "blocks",
    "clipboard",
    "data",
    "documents",
    "nodes",
    "running",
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
        (documents.QUIT,),
    ),
    "Edit": ((documents.UNDO, documents.REDO), *clipboard.MENU),
    "Node": (*nodes.MENU, *blocks.MENU),
    "Arrange": arranging.MENU,
    "View": (*arranging.VIEW_MENU, (running.PATHS, running.INFERENCE)),
    "Run": (
        *_TRAINING,
        (data.PREDICT, data.PREDICT_FOLDER),
        (running.WALK_ON, running.WALK_BACK, running.END_WALK),
    ),
}
TOOLBAR: Groups = (
    (documents.NEW, documents.OPEN, data.IMPORT, documents.SAVE),
    (documents.UNDO, documents.REDO, arranging.FIT),
    *_TRAINING,
    (data.PREDICT,),
)
CANVAS_MENU: Groups = (
    *nodes.CANVAS_MENU,
    *clipboard.CANVAS_MENU,
    *blocks.CANVAS_MENU,
    (running.PATHS,),
    *arranging.CANVAS_MENU,
)
