"""Cut, copy, paste and selecting."""

from gradloom.app.session.action import Action, Groups

CUT = Action(
    "cut",
    "Cut",
    lambda w: w.clipboard.cut(),
    ("Ctrl+X",),
    help="Move the selection to the clipboard",
    is_enabled=lambda w: w.clipboard.has_selection,
    canvas_only=True,
)
COPY = Action(
    "copy",
    "Copy",
    lambda w: w.clipboard.copy(),
    ("Ctrl+C",),
    help="Copy the selection with its wires, subgraphs and learned weights",
    is_enabled=lambda w: w.clipboard.has_selection,
    canvas_only=True,
)
PASTE = Action(
    "paste",
    "Paste",
    lambda w: w.clipboard.paste(),
    ("Ctrl+V",),
    help="Add the nodes that were copied here or in another window",
    canvas_only=True,
)
DUPLICATE = Action(
    "duplicate",
    "Duplicate",
    lambda w: w.clipboard.duplicate(),
    ("Ctrl+D",),
    help="Add a copy of the selection beside it",
    is_enabled=lambda w: w.clipboard.has_selection,
)
SELECT_ALL = Action(
    "select_all",
    "Select All",
    lambda w: w.clipboard.select_all(),
    ("Ctrl+A",),
    help="Select every node and note of this level",
    is_enabled=lambda w: bool(w.workspace.graph.nodes or w.arranging.notes.items),
)

MENU: Groups = ((CUT, COPY, PASTE, DUPLICATE), (SELECT_ALL,))
CANVAS_MENU: Groups = ((CUT, COPY, PASTE, DUPLICATE),)
