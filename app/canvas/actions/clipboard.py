"""The actions that cut, copy, paste and select."""

from collections.abc import Iterator

from gradloom.app.canvas.tools.clipboard import Clipboard
from gradloom.app.widgets.contributions import (
    Action,
    Menu,
)

_CLIPBOARD = Menu("Edit", "2_clipboard"), Menu("canvas", "3_clipboard")


def clipboard_actions(clipboard: Clipboard) -> Iterator[Action]:
    yield Action(
        "cut",
        "Cut",
        clipboard.cut,
        _CLIPBOARD,
        ("Ctrl+X",),
        help="Move the selection to the clipboard",
        is_enabled=lambda: clipboard.has_selection,
        canvas_only=True,
    )
    yield Action(
        "copy",
        "Copy",
        clipboard.copy,
        _CLIPBOARD,
        ("Ctrl+C",),
        help="Copy the selection with its wires, subgraphs and learned weights",
        is_enabled=lambda: clipboard.has_selection,
        canvas_only=True,
    )
    yield Action(
        "paste",
        "Paste",
        clipboard.paste,
        _CLIPBOARD,
        ("Ctrl+V",),
        help="Add the nodes that were copied here or in another window",
        canvas_only=True,
    )
    yield Action(
        "duplicate",
        "Duplicate",
        clipboard.duplicate,
        _CLIPBOARD,
        ("Ctrl+D",),
        help="Add a copy of the selection beside it",
        is_enabled=lambda: clipboard.has_selection,
    )
    yield Action(
        "select_all",
        "Select All",
        clipboard.select_all,
        (Menu("Edit", "3_select"),),
        ("Ctrl+A",),
        help="Select every node and note of this level",
        is_enabled=lambda: clipboard.can_select,
    )
