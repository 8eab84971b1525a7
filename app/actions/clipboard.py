"""Cut, copy, paste and selecting."""

from typing import TYPE_CHECKING

from gradloom.app.actions.action import Action, Groups

if TYPE_CHECKING:
    pass


SELECT_ALL = Action(
    "select_all",
    "Select All",
    lambda w: w.workspace.select(w.workspace.graph.nodes),
    ("Ctrl+A",),
    is_enabled=lambda w: bool(w.workspace.graph.nodes),
)

MENU: Groups = ((SELECT_ALL,),)
CANVAS_MENU: Groups = ((SELECT_ALL,),)
