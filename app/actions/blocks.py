"""Subgraphs: going in and out of them, making and unmaking them."""

from typing import TYPE_CHECKING

from gradloom.app.actions.action import Action, Groups

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow


def _can_enter(window: "MainWindow") -> bool:
    selection, nodes = window.workspace.selection, window.workspace.graph.nodes
    return len(selection) == 1 and bool(nodes[min(selection)].callees)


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

MENU: Groups = ((ENTER, LEAVE),)
CANVAS_MENU: Groups = ((ENTER, LEAVE),)
