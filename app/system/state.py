"""Where the editor keeps its autosaves and its log."""

import os
from pathlib import Path

from platformdirs import user_log_path, user_state_path


def state_folder() -> Path:
    return _chosen_folder() or user_state_path("gradloom", appauthor=False)


def log_path() -> Path:
    chosen = _chosen_folder()
    return (chosen / "log" if chosen else user_log_path("gradloom", appauthor=False)) / "editor.log"


def log_hint() -> str:
    """A sentence that points to the log; empty if the log could not be written."""
    return f"The details are in {log_path()}." if os.access(log_path(), os.W_OK) else ""


def _chosen_folder() -> Path | None:
    chosen = os.environ.get("GRADLOOM_STATE_DIR")
    return Path(chosen).absolute() if chosen else None
