"""Adding, wiring and changing nodes."""

from typing import TYPE_CHECKING

from gradloom.app.actions.action import Action, Groups

if TYPE_CHECKING:
    pass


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

MENU: Groups = ((FIND,), (RENAME, DELETE))
CANVAS_MENU: Groups = ((RENAME, DELETE),)
