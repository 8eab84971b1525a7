"""The actions on subgraphs: entering and leaving them, grouping, ungrouping and expanding."""

from collections.abc import Callable, Iterator
from functools import partial

from gradloom.app.canvas.tools.blocks import BlockTools
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.contributions import (
    Action,
    Menu,
)
from gradloom.core.edits.anatomy import has_anatomy
from gradloom.core.edits.interfaces import neighbour
from gradloom.core.graph.records import NodeRecord

_BLOCKS = Menu("Node", "4_blocks"), Menu("canvas", "4_blocks")


def block_actions(workspace: Workspace, blocks: BlockTools) -> Iterator[Action]:
    def one_node(test: Callable[[NodeRecord], object]) -> Callable[[], bool]:
        return lambda: (node := workspace.selected_node) is not None and bool(test(node))

    def can_move_port(step: int) -> Callable[[], bool]:
        return one_node(lambda node: neighbour(workspace.graph, node.id, step) is not None)

    is_call = one_node(lambda node: node.type == "Call")

    yield Action(
        "group",
        "Group",
        blocks.group,
        _BLOCKS,
        ("Ctrl+G",),
        help="Make the selected nodes a subgraph, with one Call in their place.",
        is_enabled=lambda: bool(workspace.selection),
    )
    yield Action(
        "ungroup",
        "Ungroup",
        blocks.ungroup,
        _BLOCKS,
        ("Ctrl+Shift+G",),
        help="Put the nodes of the selected Call's subgraph in its place.",
        is_enabled=is_call,
    )
    yield Action(
        "enter",
        "Enter Subgraph",
        lambda: workspace.enter(min(workspace.selection)),
        _BLOCKS,
        ("Alt+Down",),
        help="Edit the subgraph that the selected Call or While runs.",
        is_enabled=one_node(lambda node: node.callees),
    )
    yield Action(
        "leave",
        "Leave Subgraph",
        workspace.go_up,
        _BLOCKS,
        ("Alt+Up",),
        help="Go back to the graph that calls this one.",
        is_enabled=lambda: bool(workspace.scope.route),
    )
    yield Action(
        "look_inside",
        "Look Inside Layer",
        blocks.look_inside,
        _BLOCKS,
        ("I",),
        help="Show what the selected layer, activation or loss is made of.",
        is_enabled=one_node(has_anatomy),
        canvas_only=True,
        submenu="Block",
    )
    yield Action(
        "expand",
        "Expand into Nodes",
        blocks.expand,
        _BLOCKS,
        ("E",),
        help="Replace the selected layer by editable nodes with the same weights.",
        is_enabled=one_node(has_anatomy),
        canvas_only=True,
        submenu="Block",
    )
    yield Action(
        "call_again",
        "Call Again with New Weights",
        lambda: blocks.reuse(share=False),
        _BLOCKS,
        help="Add another Call of the same subgraph, which learns weights of its own.",
        is_enabled=is_call,
        submenu="Block",
    )
    yield Action(
        "call_shared",
        "Call Again with Shared Weights",
        lambda: blocks.reuse(share=True),
        _BLOCKS,
        help="Add another Call of the same subgraph, which uses the same weights as this one.",
        is_enabled=is_call,
        submenu="Block",
    )
    yield Action(
        "save_block",
        "Save to Palette…",
        blocks.saved.ask_to_save,
        _BLOCKS,
        help="Keep the selection as a block that any document can use.",
        is_enabled=lambda: bool(workspace.selection),
        submenu="Block",
    )
    for name, step in (("earlier", -1), ("later", 1)):
        yield Action(
            f"move_port_{name}",
            f"Move Port {name.title()}",
            partial(blocks.move_port, step),
            _BLOCKS,
            help=f"Put this Argument or Output one place {name}, and rewire the Calls to match.",
            is_enabled=can_move_port(step),
            submenu="Block",
        )
