"""The split history, as a graph file holds it."""

from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, structs

from gradloom.core.base.errors import FileError
from gradloom.core.document.split_history import SKETCH_LENGTH, PlainSplit, Sketch, SplitHistory
from gradloom.core.formats.graph_file.structs import Count, Entry, mirror

_Share = Annotated[float, Meta(ge=0, lt=1)]

PlainSplitEntry: Any = mirror(PlainSplit, {int: Count, float: _Share})
_Means = Annotated[
    tuple[Annotated[float, Meta(ge=-1, le=1)], ...],
    Meta(min_length=SKETCH_LENGTH, max_length=SKETCH_LENGTH),
]
SketchEntry: Any = mirror(Sketch, {int: Count, tuple[float, ...]: _Means})


class FingerprintsEntry(Entry):
    """Eight little-endian bytes for each row, taken from these feature columns."""

    columns: tuple[str, ...]
    base64: bytes


class SplitHistoryEntry(Entry, omit_defaults=True):
    """The rows that the weights were trained, validated and tested on."""

    rows: tuple[FingerprintsEntry, ...] = ()
    unlisted: PlainSplitEntry | None = None
    sketches: tuple[SketchEntry, SketchEntry] | None = None


def history_entry(history: SplitHistory) -> SplitHistoryEntry | None:
    rows = tuple(
        FingerprintsEntry(key, history.rows[key].astype("<u8").tobytes())
        for key in sorted(history.rows)
    )
    unlisted = history.unlisted and PlainSplitEntry(**asdict(history.unlisted))
    sketches: Any = tuple(SketchEntry(**asdict(sketch)) for sketch in history.sketches) or None
    return SplitHistoryEntry(rows, unlisted, sketches) if rows or unlisted else None


def history_of(entry: SplitHistoryEntry | None) -> SplitHistory:
    if entry is None:
        return SplitHistory()
    rows = {}
    for listed in entry.rows:
        whole = np.frombuffer(listed.base64, "<u8", len(listed.base64) // 8).astype(np.uint64)
        if whole.nbytes != len(listed.base64) or (whole[1:] >> 2 < whole[:-1] >> 2).any():
            raise FileError("Its fingerprints must take eight bytes each, and ascend.")
        rows[listed.columns] = whole
    unlisted = entry.unlisted and PlainSplit(**structs.asdict(entry.unlisted))
    sketches = tuple(Sketch(**structs.asdict(sketch)) for sketch in entry.sketches or ())
    return SplitHistory(rows, unlisted, sketches)
