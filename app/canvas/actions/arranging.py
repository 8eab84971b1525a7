"""Keeping the canvas in order: the Arrange menu."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gradloom.app.session.action import Action, Groups
from gradloom.app.session.editing import arrange_edits

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


def _selects(least: int) -> Callable[["MainWindow"], bool]:
    return lambda w: w.arranging.count_selected() >= least


def _has_content(window: "MainWindow") -> bool:
    return bool(window.workspace.graph.nodes or window.arranging.notes.items)


def _aligning(name: str, part: str, key: str, axis: arrange_edits.Axis, side: float) -> Action:
    return Action(
        f"align_{name.lower()}",
        f"Align {name}",
        lambda w: arrange_edits.align(w.workspace, w.arranging.selection(), axis, side),
        (f"Alt+Shift+{key}",),
        help=f"Line up the {part}.",
        is_enabled=_selects(2),
        submenu="Align",
    )


def _distributing(name: str, key: str, axis: arrange_edits.Axis) -> Action:
    return Action(
        f"distribute_{name.lower()}",
        f"Distribute {name}",
        lambda w: arrange_edits.distribute(w.workspace, w.arranging.selection(), axis),
        (f"Alt+Shift+{key}",),
        help=f"Space the selection evenly, {name.lower()}.",
        is_enabled=_selects(3),
        submenu="Align",
    )


def _nudging(name: str, across: int, down: int) -> Action:
    return Action(
        f"nudge_{name.lower()}",
        f"Nudge {name}",
        lambda w: w.arranging.nudge(across, down),
        (f"Ctrl+{name}",),
        help=f"Move the selection a little {name.lower()}.",
        is_enabled=_selects(1),
        canvas_only=True,
        submenu="Nudge",
    )


def _exporting(suffix: str, *shortcuts: str) -> Action:
    return Action(
        f"export_{suffix}",
        f"Export Canvas as {suffix.upper()}…",
        lambda w: w.arranging.export(suffix),
        shortcuts,
        help=f"Save this level, with its notes and frames, as a picture in {suffix.upper()}.",
        is_enabled=_has_content,
    )


LAY_OUT = Action(
    "lay_out",
    "Lay Out",
    lambda w: w.arranging.lay_out(),
    ("L",),
    help="Tidy the selected nodes, or the whole level.",
    is_enabled=_has_content,
    canvas_only=True,
)
ALIGNING = (
    _aligning("Left", "left edges", "L", 0, 0),
    _aligning("Centres", "centres, in a column", "C", 0, 0.5),
    _aligning("Right", "right edges", "R", 0, 1),
    _aligning("Top", "top edges", "T", 1, 0),
    _aligning("Middles", "centres, in a row", "M", 1, 0.5),
    _aligning("Bottom", "bottom edges", "B", 1, 1),
    _distributing("Horizontally", "H", 0),
    _distributing("Vertically", "V", 1),
)
NUDGING = (
    _nudging("Left", -1, 0),
    _nudging("Right", 1, 0),
    _nudging("Up", 0, -1),
    _nudging("Down", 0, 1),
)
SNAPPING = Action(
    "snapping",
    "Snap to Grid",
    lambda w: w.arranging.toggle_snapping(),
    ("Alt+Shift+G",),
    help="Keep whatever is dragged on the grid's dots.",
    is_checked=lambda w: w.arranging.snaps,
)
SNAP_NOW = Action(
    "snap_now",
    "Snap Selection Now",
    lambda w: arrange_edits.snap(w.workspace, w.arranging.selection()),
    ("Alt+Shift+S",),
    help="Move the selection onto the nearest dots of the grid.",
    is_enabled=_selects(1),
)
ADD_NOTE = Action(
    "add_note",
    "Add Note",
    lambda w: w.arranging.add_note(),
    ("N",),
    help="Write a note on the canvas.",
    canvas_only=True,
)
ADD_FRAME = Action(
    "add_frame",
    "Add Frame",
    lambda w: w.arranging.add_frame(),
    ("Ctrl+J",),
    help="Put a titled frame around the selection, or add an empty one.",
)
EDIT_NOTE = Action(
    "edit_note",
    "Edit Text",
    lambda w: w.arranging.notes.start_writing(w.arranging.selected_notes()[0]),
    ("Alt+Shift+E",),
    help="Change the text of the selected note, or the title of the selected frame.",
    is_enabled=lambda w: len(w.arranging.selected_notes()) == 1,
)

MENU: Groups = (
    (LAY_OUT, *ALIGNING, *NUDGING),
    (SNAPPING, SNAP_NOW),
    (ADD_NOTE, ADD_FRAME, EDIT_NOTE),
    (_exporting("png", "Ctrl+E"), _exporting("svg")),
)
CANVAS_MENU: Groups = ((ADD_NOTE, ADD_FRAME, LAY_OUT, *ALIGNING),)
