"""Opening and saving, and undo."""

from typing import TYPE_CHECKING

from gradloom.app.actions.action import Action, Groups

if TYPE_CHECKING:
    pass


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

OPENING: Groups = ((NEW, OPEN),)
SAVING: Groups = ((SAVE, SAVE_AS),)
