"""What a reader is asked for."""

import stat
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gradloom.core.data.table import fold
from gradloom.core.data.tables.spellings import Mark
from gradloom.core.errors import DataError, FileError
from gradloom.core.graph.sources import Kind, Reading


@dataclass(frozen=True, eq=False)
class Request:
    path: Path
    reading: Reading
    kinds: Mapping[str, Kind]
    only: Collection[str] | None
    settled: dict[int, Mark] = field(default_factory=dict)
    """By place, the number columns whose decimal mark is certain by now. They may come parsed."""

    def __post_init__(self) -> None:
        status = self.path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError("It is a folder or a device, not a file.")
        if not status.st_size:
            raise DataError("The file is empty.")

    @property
    def activity(self) -> str:
        return f"Reading {self.path.name}"

    @cached_property
    def known_names(self) -> set[str]:
        """Those that the caller expects, folded. A row that holds them is the header."""
        return {*self._kinds, *self._only}

    def kind_of(self, name: str) -> Kind | None:
        return self.kinds.get(name) or self._kinds.get(fold(name))

    def wants(self, name: str) -> bool:
        return self.only is None or fold(name) in self._only

    def lists_all(self, names: Collection[str]) -> bool:
        """Whether to give unwanted columns too, so that a message about an absent one can."""
        return not self._only or not self._only <= set(map(fold, names))

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        return {fold(name): kind for name, kind in self.kinds.items()}

    @cached_property
    def _only(self) -> set[str]:
        return set(map(fold, self.only or ()))
