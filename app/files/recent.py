"""The graph files that were last opened or saved. All windows share the list."""

import json
from pathlib import Path

from gradloom.app.session.data_source import is_there
from gradloom.app.system.preferences import preferences, recall

_KEY = "recent_files"
_MOST = 10


def recent_files() -> list[Path]:
    """The recent files that exist.

    The latest first. One that is missing stays remembered, since its drive may come back.
    """
    return [path for path in _remembered() if is_there(path)]


def remember_file(path: Path) -> None:
    latest = dict.fromkeys([path.absolute(), *_remembered()])
    preferences().setValue(_KEY, json.dumps([str(file) for file in latest][:_MOST]))


def forget_files() -> None:
    preferences().remove(_KEY)


def folder_text(path: Path) -> str:
    folder, home = path.parent, Path.home()
    return str("~" / folder.relative_to(home) if folder.is_relative_to(home) else folder)


def _remembered() -> list[Path]:
    try:
        names = json.loads(recall(_KEY, "[]"))
    except ValueError:
        return []
    return [Path(n) for n in names if isinstance(n, str)] if isinstance(names, list) else []
