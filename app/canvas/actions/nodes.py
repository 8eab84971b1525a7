"""The actions that add, connect, change and delete nodes."""

from collections.abc import Iterator
from functools import partial

from gradloom.app.canvas.palette import Palette
from gradloom.app.canvas.tools.node_tools import NodeTools
from gradloom.app.canvas.tools.weight_offers import has_weights
from gradloom.app.canvas.view import navigation
from gradloom.app.session.editing import edits
from gradloom.app.session.session import Session
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.contributions import (
    Action,
    Menu,
)
from gradloom.core.edits.rewiring import kindred_types
from gradloom.core.graph.records import NodeRecord

_ADD = Menu("Node", "1_add"), Menu("canvas", "1_change")
_CHANGE = Menu("Node", "2_change"), Menu("canvas", "1_change")
_REMOVE = Menu("Node", "3_remove"), Menu("canvas", "2_remove")

_WAYS = (
    ("Left", navigation.LEFT, "that feeds this one, or the next to the left"),
    ("Right", navigation.RIGHT, "that this one feeds, or the next to the right"),
    ("Up", navigation.UP, "above"),
    ("Down", navigation.DOWN, "below"),
)


def node_actions(session: Session, node_tools: NodeTools, palette: Palette) -> Iterator[Action]:
    workspace = session.workspace

    def has_one() -> bool:
        return len(workspace.selection) == 1

    yield Action(
        "add_next",
        "Add Next Node…",
        node_tools.add_next,
        _ADD,
        ("Tab",),
        help="Search for a node to wire in after the selected one, or to add at the cursor.",
        canvas_only=True,
    )
    yield Action(
        "add_node",
        "Add Node…",
        node_tools.add_at_cursor,
        _ADD[:1],
        ("Shift+A",),
        help="Search for a node to add at the cursor, without wires.",
        canvas_only=True,
    )
    yield Action(
        "search_palette",
        "Search the Palette",
        palette.focus_search,
        _ADD[:1],
        ("Ctrl+Shift+F",),
        icon="magnify",
        help="Search the list of node types.",
    )
    yield Action(
        "choose_data",
        "Choose Data…",
        node_tools.offer_data,
        _ADD[:1],
        ("D",),
        help="Search the built-in data sets for one to feed the Inputs.",
        canvas_only=True,
    )
    yield Action(
        "connect",
        "Connect…",
        node_tools.offer_connections,
        _CHANGE,
        ("C",),
        help="Wire the selected node to another by name and port, or remove one of its wires.",
        is_enabled=has_one,
        canvas_only=True,
    )
    yield Action(
        "change_type",
        "Change Type…",
        node_tools.offer_kindred,
        _CHANGE,
        ("T", "Shift+S"),
        help="Turn the selected node into a kindred type, keeping its wires and what else fits.",
        is_enabled=lambda: _has_kindred(workspace),
        canvas_only=True,
    )
    yield Action(
        "bypass",
        "Bypass",
        lambda: edits.toggle_bypass(workspace, workspace.selection),
        _CHANGE,
        ("M",),
        help="Let the selected nodes hand on their first input untouched, or work again.",
        is_enabled=lambda: any(node.can_be_bypassed for node in _selected(workspace)),
        is_checked=lambda: _is_bypassed(workspace),
        canvas_only=True,
    )
    yield Action(
        "freeze",
        "Freeze Weights",
        lambda: edits.toggle_frozen(workspace, workspace.selection),
        _CHANGE,
        ("Shift+F",),
        help="Keep training from changing the selected layers' weights, or let it again.",
        is_enabled=lambda: bool(edits.layers_in(workspace, workspace.selection)),
        is_checked=lambda: _is_frozen(workspace),
        canvas_only=True,
    )
    yield Action(
        "wire_weights",
        "Wire Weights…",
        node_tools.offer_weights,
        _CHANGE,
        ("Shift+W",),
        help="Add a penalty on the selected layer's weight, or tie it to another layer's.",
        is_enabled=lambda: has_weights(workspace),
        canvas_only=True,
    )
    yield Action(
        "edit_settings",
        "Edit Settings",
        session.settings_requested.emit,
        _CHANGE[:1],
        ("Return", "Enter"),
        help="Go to the selected node's settings. Escape comes back.",
        is_enabled=has_one,
        canvas_only=True,
    )
    for extend in (False, True):
        for key, direction, where in _WAYS:
            yield Action(
                f"{'extend' if extend else 'select'}_{key.lower()}",
                f"{'Extend' if extend else 'Select'} {key}",
                partial(node_tools.step, direction, extend=extend),
                _CHANGE[:1],
                (f"Shift+{key}" if extend else key,),
                help=f"{'Also select' if extend else 'Select'} the node {where}.",
                canvas_only=True,
                submenu="Move Selection",
            )
    yield Action(
        "rename",
        "Rename",
        session.rename_requested.emit,
        _REMOVE,
        ("F2",),
        icon="pencil-outline",
        help="Give the selected node another name.",
        is_enabled=has_one,
    )
    yield Action(
        "dissolve",
        "Dissolve",
        lambda: edits.dissolve(workspace, workspace.selection),
        _REMOVE,
        ("Ctrl+Del", "Ctrl+Backspace"),
        help="Delete the selected nodes, and join the wires on either side of them.",
        is_enabled=lambda: bool(workspace.selection),
        canvas_only=True,
    )
    yield Action(
        "delete",
        "Delete",
        node_tools.delete_selection,
        _REMOVE,
        ("Del", "Backspace"),
        icon="delete-outline",
        help="Delete the selected nodes, wires and notes.",
        is_enabled=lambda: node_tools.can_delete,
    )


def _selected(workspace: Workspace) -> list[NodeRecord]:
    nodes = workspace.graph.nodes
    return [nodes[node_id] for node_id in workspace.selection if node_id in nodes]


def _has_kindred(workspace: Workspace) -> bool:
    nodes = _selected(workspace)
    return len(nodes) == 1 and bool(kindred_types(workspace.graph, nodes[0].id))


def _is_bypassed(workspace: Workspace) -> bool:
    able = [node for node in _selected(workspace) if node.can_be_bypassed]
    return bool(able) and all(node.is_bypassed for node in able)


def _is_frozen(workspace: Workspace) -> bool:
    layers = edits.layers_in(workspace, workspace.selection)
    return bool(layers) and not any(layer.settings["trainable"] for layer in layers)
