"""Running text as a table's column. It is held once, as UTF-8, and its rows are its lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.table import Column, Table
from gradloom.core.document.sources import TEXT

_BLOCK_BYTES = 1 << 16
_FIRST_LINES, _LONGEST_LINE_BYTES = 100, 1000
_FOLLOWER_MASK, _FOLLOWER = 0b1100_0000, 0b1000_0000
"""The bytes of a character after its first look like this."""


@dataclass(frozen=True, eq=False)
class Prose(Sequence[str]):
    """A text whose lines end in line feeds. As a sequence, it is its first lines, for show."""

    data: bytes = field(repr=False)

    def __len__(self) -> int:
        return len(self._first_lines)

    def __getitem__(self, index: Any) -> Any:
        return self._first_lines[index]

    @cached_property
    def _first_lines(self) -> list[str]:
        lines = self.data[:_BLOCK_BYTES].split(b"\n")[:_FIRST_LINES]
        return [line[:_LONGEST_LINE_BYTES].decode(errors="ignore") for line in lines]

    @property
    def line_count(self) -> int:
        return self.data.count(b"\n") + (not self.data.endswith(b"\n"))

    def cut_near(self, place: int) -> int:
        """The first place from this one on at which a character starts."""
        while place < len(self.data) and self.data[place] & _FOLLOWER_MASK == _FOLLOWER:
            place += 1
        return min(place, len(self.data))

    def blocks(self, start: int = 0, end: int | None = None) -> Iterator[str]:
        """The text between two places, cut before a space, where tokenizers cut it too."""
        end = len(self.data) if end is None else end
        while start < end:
            stop = min(start + _BLOCK_BYTES, end)
            if stop < end:
                space = self.data.rfind(b" ", start + _BLOCK_BYTES // 2, stop)
                stop = space if space > 0 else self.cut_near(stop)
            yield self.data[start:stop].decode()
            start = stop

    def character_counts(self, end: int | None = None) -> Array:
        """By code point, how often each character occurs before a place."""
        counts = np.zeros(0, np.int64)
        for block in self.blocks(0, end):
            found = np.bincount(code_points(block), minlength=len(counts))
            found[: len(counts)] += counts
            counts = found
        return counts


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "replace"), "<u4")


def prose_column(data: bytes, name: str = TEXT) -> Column:
    text = Prose(data)
    return Column(name, "prose", np.arange(len(text), dtype=np.int32), text)


def prose_of(column: Column) -> Prose:
    if not isinstance(column.labels, Prose):
        raise DataError("A language model takes running text, from a plain text file.")
    return column.labels


def is_prose(table: Table) -> bool:
    return table.columns[0].kind == "prose"
