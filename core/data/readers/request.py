"""What a reader is asked for."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.table import name_key
from gradloom.core.document.sources import Kind, PixelRange, ReadOptions

PixelScale = PixelRange | Literal["fitted", "usual"]
"""For deep images: a given range, one fitted to the folder, or the usual one of their format."""


@dataclass(frozen=True, eq=False)
class ReadRequest:
    """A path to read, with the options and the columns that the caller expects."""

    path: Path
    reading: ReadOptions = field(default_factory=ReadOptions)
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    """By column. They override what the cells suggest."""
    only: Collection[str] | None = None
    """The columns that matter. The others may be left out, and raise nothing."""
    known_labels: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By column, what training took as labels. Among a few rows, 'NA' would seem missing."""
    pixel_scale: PixelScale = "fitted"
    is_table: bool = False
    """Whether a text file is a table, even if it looks like running text."""
    notes: list[str] = field(default_factory=list)
    """The readers of arrays and images gather theirs here."""
    is_silent: bool = False
    """Whether to hide the progress, as for a small file that the user did not choose."""

    def reporter(self, total: int) -> Callable[[int], None]:
        """A callback for how much of the file has been read."""
        return (lambda _: None) if self.is_silent else reporter(f"Reading {self.path.name}", total)

    @cached_property
    def known_names(self) -> set[str]:
        """The keys of the column names that the caller expects. A row of them is the header."""
        return {*self._kinds, *self._only}

    def name_for(self, kind: Kind) -> str | None:
        """The name under which the caller expects a column of this kind."""
        return next((name for name, expected in self.kinds.items() if expected == kind), None)

    def kind_of(self, name: str) -> Kind | None:
        return self.kinds.get(name) or self._kinds.get(name_key(name))

    def labels_of(self, name: str) -> Collection[str]:
        return self.known_labels.get(name) or self._labels.get(name_key(name), ())

    def wants(self, name: str) -> bool:
        return self.only is None or name_key(name) in self._only

    def lists_all(self, names: Collection[str]) -> bool:
        """Whether to give unwanted columns too, so that a message about an absent one can."""
        return not self._only or not self._only <= set(map(name_key, names))

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        return {name_key(name): kind for name, kind in self.kinds.items()}

    @cached_property
    def _labels(self) -> dict[str, Collection[str]]:
        return {name_key(name): labels for name, labels in self.known_labels.items()}

    @cached_property
    def _only(self) -> set[str]:
        return set(map(name_key, self.only or ()))
