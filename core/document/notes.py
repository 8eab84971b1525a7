"""Text on the canvas. It has no part in what the graph computes."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Note:
    """A note or a frame, with its bounds."""

    text: str
    x: float
    y: float
    width: float
    height: float
    kind: Literal["note", "frame"] = "note"
    """A frame lies behind the nodes within its bounds, with its text as a title."""
    subgraph: str | None = None
    """Where it lies; None is the top level."""
