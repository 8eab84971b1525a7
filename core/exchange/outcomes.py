"""What reading or writing a model in another format gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gradloom.core.document.document import Document


@dataclass(frozen=True, eq=False)
class Imported:
    """A model read from another format."""

    document: Document
    """Without positions."""
    notes: list[str] = field(default_factory=list)
    """Sentences on what was assumed, left out or could not be right."""


@dataclass(frozen=True, eq=False)
class Exported:
    """A model in another format, not yet written to disk."""

    files: Mapping[str, bytes]
    """By name, to be written side by side. The first is the main one."""
    notes: list[str] = field(default_factory=list)
    difference: float | None = None
    """The largest between the export's results and the canvas's, if it was run."""
