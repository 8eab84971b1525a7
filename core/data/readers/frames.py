"""A pandas or polars DataFrame as the origin of rows. It imports neither library."""

import sys
from dataclasses import dataclass, field
from typing import Any, Literal

from gradloom.core.document.sources import Origin

Library = Literal["pandas", "polars"]

_TYPES: dict[Library, tuple[str, ...]] = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
}


@dataclass(frozen=True, eq=False)
class Frame:
    """A DataFrame, which can be read wherever a further file can."""

    cells: Any = field(repr=False)
    library: Library
    name: str = "DataFrame"


Readable = Origin | Frame


def frame_of(data: Any) -> Frame | None:
    """The data as a Frame, if it is a DataFrame. Whoever made one has imported its library."""
    for library, names in _TYPES.items():
        module = sys.modules.get(library)
        if isinstance(data, tuple(getattr(module, name, ()) for name in names)):
            return Frame(data, library)
    return None
