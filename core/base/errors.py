"""The exception classes for every failure that a user can cause, and helpers for their messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

_EXCERPT_MARGIN = 36


class Place(NamedTuple):
    """A stretch of one line of text that a user wrote, such as the mistake in a formula."""

    line: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.line[self.start : self.end]

    def excerpt(self) -> str:
        """Two indented lines to append to a message: the text around it, and carets under it."""
        first, last = max(self.start - _EXCERPT_MARGIN, 0), self.start + _EXCERPT_MARGIN
        before = "…" * (first > 0) + self.line[first : self.start]
        after = self.line[self.start : last] + "…" * (last < len(self.line))
        carets = "^" * (min(self.end, last) - self.start)
        return f"\n    {before}{after}\n    {' ' * len(before)}{carets}"


class GradloomError(Exception):
    """A failure with a message fit to show. `nodes` names the nodes at fault, culprit first."""

    def __init__(self, message: str, nodes: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.nodes = tuple(nodes)


class GraphError(GradloomError):
    """An edit that was refused, or a graph that cannot run as it stands."""


class FileError(GradloomError):
    """A file that cannot be read or written."""


class DataError(GradloomError):
    """Values that do not fit the node or the setting that they are meant for."""


class RunError(GradloomError):
    """A failure while running: a bad index, too little memory, a non-finite training step."""


class DeviceError(GradloomError):
    """A device that is absent or faulty."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append that offers the nearest known word, or nothing."""
    by_folded = {name.casefold(): name for name in known}
    matches = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[matches[0]]}'?" if matches else ""


def listed(names: Sequence[str], most: int = 20) -> str:
    """Names in quotes, for a message."""
    shown = ", ".join(f"{name!r:.60}" for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
