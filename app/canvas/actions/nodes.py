"""Adding, wiring and changing nodes."""

from typing import TYPE_CHECKING

from gradloom.app.canvas.view import navigation
from gradloom.app.session.action import Action, Groups
from gradloom.app.session.editing import edits
from gradloom.core.edits.rewiring import kindred_types
from gradloom.core.graph.records import NodeRecord

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


def _has_one(window: "MainWindow") -> bool:
    return len(window.workspace.selection) == 1


def _selected(window: "MainWindow") -> list[NodeRecord]:
    nodes = window.workspace.graph.nodes
    return [nodes[node_id] for node_id in window.workspace.selection if node_id in nodes]


def _has_kindred(window: "MainWindow") -> bool:
    nodes = _selected(window)
    return len(nodes) == 1 and bool(kindred_types(window.workspace.graph, nodes[0].id))


def _is_bypassed(window: "MainWindow") -> bool:
    able = [node for node in _selected(window) if node.can_be_bypassed]
    return bool(able) and all(node.is_bypassed for node in able)


def _is_frozen(window: "MainWindow") -> bool:
    layers = edits.layers_in(window.workspace, window.workspace.selection)
    return bool(layers) and not any(layer.settings["trainable"] for layer in layers)


def _step(key: str, direction: navigation.Direction, where: str, *, extend: bool) -> Action:
    return Action(
        f"{'extend' if extend else 'select'}_{key.lower()}",
        f"{'Extend' if extend else 'Select'} {key}",
        lambda w: w.node_tools.step(direction, extend=extend),
        (f"Shift+{key}" if extend else key,),
        help=f"{'Also select' if extend else 'Select'} the node {where}.",
        canvas_only=True,
        submenu="Move Selection",
    )


ADD_NEXT = Action(
    "add_next",
    "Add Next Node…",
    lambda w: w.node_tools.add_next(),
    ("Tab",),
    help="Search for a node to wire in after the selected one, or to add at the cursor.",
    canvas_only=True,
)
ADD = Action(
    "add_node",
    "Add Node…",
    lambda w: w.node_tools.add_at_cursor(),
    ("Shift+A",),
    help="Search for a node to add at the cursor, without wires.",
    canvas_only=True,
)
FIND = Action(
    "search_palette",
    "Search the Palette",
    lambda w: w.search_palette(),
    ("Ctrl+Shift+F",),
    "magnify",
    help="Search the list of node types.",
)
CHOOSE_DATA = Action(
    "choose_data",
    "Choose Data…",
    lambda w: w.node_tools.offer_data(),
    ("D",),
    help="Search the built-in data sets for one to feed the Inputs.",
    canvas_only=True,
)
CONNECT = Action(
    "connect",
    "Connect…",
    lambda w: w.node_tools.offer_connections(),
    ("C",),
    help="Wire the selected node to another by name and port, or remove one of its wires.",
    is_enabled=_has_one,
    canvas_only=True,
)
CHANGE_TYPE = Action(
    "change_type",
    "Change Type…",
    lambda w: w.node_tools.offer_kindred(),
    ("T", "Shift+S"),
    help="Turn the selected node into a kindred type, keeping its wires and what else fits.",
    is_enabled=_has_kindred,
    canvas_only=True,
)
BYPASS = Action(
    "bypass",
    "Bypass",
    lambda w: edits.toggle_bypass(w.workspace, w.workspace.selection),
    ("M",),
    help="Let the selected nodes hand on their first input untouched, or work again.",
    is_enabled=lambda w: any(node.can_be_bypassed for node in _selected(w)),
    is_checked=_is_bypassed,
    canvas_only=True,
)
FREEZE = Action(
    "freeze",
    "Freeze Weights",
    lambda w: edits.toggle_frozen(w.workspace, w.workspace.selection),
    ("Shift+F",),
    help="Keep training from changing the selected layers' weights, or let it again.",
    is_enabled=lambda w: bool(edits.layers_in(w.workspace, w.workspace.selection)),
    is_checked=_is_frozen,
    canvas_only=True,
)
SETTINGS = Action(
    "edit_settings",
    "Edit Settings",
    lambda w: w.node_tools.edit_settings(),
    ("Return", "Enter"),
    help="Go to the selected node's settings. Escape comes back.",
    is_enabled=_has_one,
    canvas_only=True,
)
RENAME = Action(
    "rename",
    "Rename",
    lambda w: w.start_renaming(),
    ("F2",),
    "pencil-outline",
    help="Give the selected node another name.",
    is_enabled=_has_one,
)
DISSOLVE = Action(
    "dissolve",
    "Dissolve",
    lambda w: edits.dissolve(w.workspace, w.workspace.selection),
    ("Ctrl+Del", "Ctrl+Backspace"),
    help="Delete the selected nodes, and join the wires on either side of them.",
    is_enabled=lambda w: bool(w.workspace.selection),
    canvas_only=True,
)
DELETE = Action(
    "delete",
    "Delete",
    lambda w: w.node_tools.delete_selection(),
    ("Del", "Backspace"),
    "delete-outline",
    help="Delete the selected nodes, wires and notes.",
    is_enabled=lambda w: bool(w.canvas.graph_scene.selectedItems()),
)
_WAYS = (
    ("Left", navigation.LEFT, "that feeds this one, or the next to the left"),
    ("Right", navigation.RIGHT, "that this one feeds, or the next to the right"),
    ("Up", navigation.UP, "above"),
    ("Down", navigation.DOWN, "below"),
)
_STEPS = tuple(_step(*way, extend=extend) for extend in (False, True) for way in _WAYS)

MENU: Groups = (
    (ADD_NEXT, ADD, FIND, CHOOSE_DATA),
    (CONNECT, CHANGE_TYPE, BYPASS, FREEZE, SETTINGS, *_STEPS),
    (RENAME, DISSOLVE, DELETE),
)
CANVAS_MENU: Groups = ((ADD_NEXT, CONNECT, CHANGE_TYPE, BYPASS, FREEZE), (RENAME, DISSOLVE, DELETE))
