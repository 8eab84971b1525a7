"""The canvas's part of the View menu: zooming, finding nodes and lighting paths."""

from collections.abc import Iterator

from gradloom.app.canvas.tools.finding import NodeFinder
from gradloom.app.canvas.view.annotations import Annotations
from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.contributions import (
    Action,
    Menu,
)

_ZOOM_STEP = 1.25
_ZOOM = Menu("View", "1_zoom")
_NAVIGATE = Menu("View", "2_navigate")
_FIND = Menu("View", "3_find")
_EXPLAIN = Menu("View", "4_explain")


def view_actions(
    workspace: Workspace, canvas: Canvas, finder: NodeFinder, annotations: Annotations
) -> Iterator[Action]:
    yield Action(
        "fit",
        "Fit to View",
        canvas.fit_all,
        (
            _ZOOM,
            Menu("toolbar", "2_edit", order=1),
            Menu("canvas", "7_view"),
        ),
        ("Ctrl+0",),
        icon="fit-to-screen-outline",
        help="Show the whole graph",
    )
    yield Action(
        "zoom_in",
        "Zoom In",
        lambda: canvas.zoom_by(_ZOOM_STEP),
        (_ZOOM,),
        ("Ctrl++", "Ctrl+="),
        help="Show the graph larger",
    )
    yield Action(
        "zoom_out",
        "Zoom Out",
        lambda: canvas.zoom_by(1 / _ZOOM_STEP),
        (_ZOOM,),
        ("Ctrl+-",),
        help="Show the graph smaller",
    )
    yield Action(
        "fit_selection",
        "Fit to Selection",
        finder.fit_selection,
        (_NAVIGATE,),
        ("F",),
        help="Fill the view with what is selected.",
        canvas_only=True,
    )
    yield Action(
        "minimap",
        "Minimap",
        finder.minimap.toggle,
        (_NAVIGATE,),
        ("Ctrl+M",),
        help="Show a map of the graph whenever part of it is out of view.",
        is_checked=lambda: finder.minimap.is_wanted,
    )
    yield Action(
        "find",
        "Find Node…",
        finder.open,
        (_FIND,),
        ("Ctrl+F",),
        help="Jump to a node by its name, in any subgraph.",
    )
    yield Action(
        "find_next",
        "Find Next",
        lambda: finder.step(1),
        (_FIND,),
        ("F3",),
        help="Jump to the next node that matches the search.",
    )
    yield Action(
        "find_previous",
        "Find Previous",
        lambda: finder.step(-1),
        (_FIND,),
        ("Shift+F3",),
        help="Jump to the previous node that matches the search.",
    )
    yield Action(
        "paths",
        "Light the Paths to the Loss",
        annotations.toggle_paths_to_loss,
        (
            _EXPLAIN,
            Menu("canvas", "5_explain"),
        ),
        ("Ctrl+L",),
        help="Show the wires by which the selected node reaches the loss",
        is_enabled=lambda: len(workspace.selection) == 1 and not workspace.inference,
    )
    yield Action(
        "inference",
        "Inference",
        lambda: workspace.set_inference(not workspace.inference),
        (_EXPLAIN,),
        ("Ctrl+I",),
        help="Show the graph as it runs when deployed",
        is_checked=lambda: workspace.inference,
    )
