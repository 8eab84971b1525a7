"""Zooming, and finding nodes."""

from gradloom.app.session.action import Action, Groups

_ZOOM_STEP = 1.25

FIT = Action(
    "fit",
    "Fit to View",
    lambda w: w.canvas.fit_all(),
    ("Ctrl+0",),
    "fit-to-screen-outline",
    "Show the whole graph",
)
ZOOM_IN = Action(
    "zoom_in",
    "Zoom In",
    lambda w: w.canvas.zoom_by(_ZOOM_STEP),
    ("Ctrl++", "Ctrl+="),
    help="Show the graph larger",
)
ZOOM_OUT = Action(
    "zoom_out",
    "Zoom Out",
    lambda w: w.canvas.zoom_by(1 / _ZOOM_STEP),
    ("Ctrl+-",),
    help="Show the graph smaller",
)
FIT_SELECTION = Action(
    "fit_selection",
    "Fit to Selection",
    lambda w: w.finder.fit_selection(),
    ("F",),
    help="Fill the view with what is selected.",
    canvas_only=True,
)
MINIMAP = Action(
    "minimap",
    "Minimap",
    lambda w: w.finder.minimap.toggle(),
    ("Ctrl+M",),
    help="Show a map of the graph whenever part of it is out of view.",
    is_checked=lambda w: w.finder.minimap.is_wanted,
)
FIND = Action(
    "find",
    "Find Node…",
    lambda w: w.finder.open(),
    ("Ctrl+F",),
    help="Jump to a node by its name, in any subgraph.",
)
FIND_NEXT = Action(
    "find_next",
    "Find Next",
    lambda w: w.finder.step(1),
    ("F3",),
    help="Jump to the next node that matches the search.",
)
FIND_PREVIOUS = Action(
    "find_previous",
    "Find Previous",
    lambda w: w.finder.step(-1),
    ("Shift+F3",),
    help="Jump to the previous node that matches the search.",
)

VIEW_MENU: Groups = (
    (FIT, ZOOM_IN, ZOOM_OUT),
    (FIT_SELECTION, MINIMAP),
    (FIND, FIND_NEXT, FIND_PREVIOUS),
)
