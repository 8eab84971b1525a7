"""Subgraphs: going in and out of them, making and unmaking them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gradloom.app.session.action import Action, Groups
from gradloom.core.edits.anatomy import has_anatomy
from gradloom.core.edits.interfaces import neighbour
from gradloom.core.graph.records import NodeRecord

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


def _one_node(test: Callable[[NodeRecord], object]) -> Callable[["MainWindow"], bool]:
    return lambda w: (node := w.workspace.selected_node) is not None and bool(test(node))


def _move_port(name: str, step: int) -> Action:
    def can_move(window: "MainWindow") -> bool:
        node = window.workspace.selected_node
        return node is not None and neighbour(window.workspace.graph, node.id, step) is not None

    return Action(
        f"move_port_{name}",
        f"Move Port {name.title()}",
        lambda w: w.blocks.move_port(step),
        help=f"Put this Argument or Output one place {name}, and rewire the Calls to match.",
        is_enabled=can_move,
        submenu="Block",
    )


_is_call = _one_node(lambda node: node.type == "Call")

ENTER = Action(
    "enter",
    "Enter Subgraph",
    lambda w: w.workspace.enter(min(w.workspace.selection)),
    ("Alt+Down",),
    help="Edit the subgraph that the selected Call or While runs.",
    is_enabled=_one_node(lambda node: node.callees),
)
LEAVE = Action(
    "leave",
    "Leave Subgraph",
    lambda w: w.workspace.go_up(),
    ("Alt+Up",),
    help="Go back to the graph that calls this one.",
    is_enabled=lambda w: bool(w.workspace.scope.route),
)
GROUP = Action(
    "group",
    "Group",
    lambda w: w.blocks.group(),
    ("Ctrl+G",),
    help="Make the selected nodes a subgraph, with one Call in their place.",
    is_enabled=lambda w: bool(w.workspace.selection),
)
UNGROUP = Action(
    "ungroup",
    "Ungroup",
    lambda w: w.blocks.ungroup(),
    ("Ctrl+Shift+G",),
    help="Put the nodes of the selected Call's subgraph in its place.",
    is_enabled=_is_call,
)
LOOK_INSIDE = Action(
    "look_inside",
    "Look Inside Layer",
    lambda w: w.blocks.look_inside(),
    ("I",),
    help="Show what the selected layer, activation or loss is made of.",
    is_enabled=_one_node(has_anatomy),
    canvas_only=True,
    submenu="Block",
)
EXPAND = Action(
    "expand",
    "Expand into Nodes",
    lambda w: w.blocks.expand(),
    ("E",),
    help="Replace the selected layer by editable nodes with the same weights.",
    is_enabled=_one_node(has_anatomy),
    canvas_only=True,
    submenu="Block",
)
CALL_AGAIN = Action(
    "call_again",
    "Call Again with New Weights",
    lambda w: w.blocks.reuse(share=False),
    help="Add another Call of the same subgraph, which learns weights of its own.",
    is_enabled=_is_call,
    submenu="Block",
)
CALL_SHARED = Action(
    "call_shared",
    "Call Again with Shared Weights",
    lambda w: w.blocks.reuse(share=True),
    help="Add another Call of the same subgraph, which uses the same weights as this one.",
    is_enabled=_is_call,
    submenu="Block",
)
SAVE_BLOCK = Action(
    "save_block",
    "Save to Palette…",
    lambda w: w.blocks.saved.ask_to_save(),
    help="Keep the selection as a block that any document can use.",
    is_enabled=lambda w: bool(w.workspace.selection),
    submenu="Block",
)

_MORE = (LOOK_INSIDE, EXPAND, CALL_AGAIN, CALL_SHARED, SAVE_BLOCK)
MENU: Groups = (
    (GROUP, UNGROUP, ENTER, LEAVE, *_MORE, _move_port("earlier", -1), _move_port("later", 1)),
)
CANVAS_MENU: Groups = MENU
