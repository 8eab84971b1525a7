"""Moving about the canvas."""

from gradloom.app.actions.action import Action, Groups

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

VIEW_MENU: Groups = ((FIT_SELECTION, MINIMAP), (FIND, FIND_NEXT, FIND_PREVIOUS))
