"""An action's own keys, and those that this platform's users expect for it."""

from collections.abc import Sequence

from PySide6.QtGui import QKeySequence

from gradloom.app.widgets.contributions import Action

_Standard = QKeySequence.StandardKey
_STANDARD = {
    "new": _Standard.New,
    "open": _Standard.Open,
    "save": _Standard.Save,
    "save_as": _Standard.SaveAs,
    "close": _Standard.Close,
    "quit": _Standard.Quit,
    "undo": _Standard.Undo,
    "redo": _Standard.Redo,
    "cut": _Standard.Cut,
    "copy": _Standard.Copy,
    "paste": _Standard.Paste,
    "select_all": _Standard.SelectAll,
    "find": _Standard.Find,
    "find_next": _Standard.FindNext,
    "find_previous": _Standard.FindPrevious,
    "zoom_in": _Standard.ZoomIn,
    "zoom_out": _Standard.ZoomOut,
    "shortcuts": _Standard.HelpContents,
}


def shortcuts_of(actions: Sequence[Action]) -> dict[Action, list[QKeySequence]]:
    """Each action's keys: its declared ones, then the standard ones that are not yet taken."""
    shortcuts = {action: [QKeySequence(keys) for keys in action.shortcuts] for action in actions}
    taken = {keys.toString() for own in shortcuts.values() for keys in own}
    for action, own in shortcuts.items():
        for keys in QKeySequence.keyBindings(_STANDARD.get(action.id, _Standard.UnknownKey)):
            if keys.toString() not in taken:
                taken.add(keys.toString())
                own.append(keys)
    return shortcuts
