"""Keeps a large table's columns in the data cache, so that its file is parsed once."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cache, partial
from typing import Any

from gradloom.core.base.array_cache import Entry, cached, kept_entry
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.table import Column, Table, TypedLabels

_ARRAYS = ("values", "utc_offsets")
_PLAIN = tuple(field.name for field in fields(Column) if field.name not in (*_ARRAYS, "typed"))


def read_kept(read: Callable[[ReadRequest], Table], request: ReadRequest) -> Table:
    """What a reader of tables gives, from the cache if it has read that file in this way."""
    key = _key(request)
    typed: dict[str, TypedLabels] = {}

    def parsed() -> Entry:
        table = read(request)
        typed.update((c.name, c.typed) for c in table.columns if c.typed is not None)
        before = vars(request.reading)
        detected = {name: v for name, v in vars(table.reading).items() if v != before[name]}
        return _entry(table.columns, reading=detected, notes=table.notes, sheets=table.sheets)

    def as_typed(name: str) -> Column:
        def make() -> Entry:
            if not typed:
                parsed()
            if name not in typed:
                raise DataError("It changed while it was being read.")
            return _entry([typed[name].read()])

        return _columns(cached((key, name), make, [request.path]), as_typed)[0]

    entry = _whole_table(request) or cached(key, parsed, [request.path])
    reading = replace(request.reading, **entry.facts["reading"])
    columns = _columns(entry, as_typed)
    if not request.lists_all([column.name for column in columns]):
        columns = [column for column in columns if request.wants(column.name)]
    return Table(columns, reading, entry.facts["notes"], sheets=entry.facts["sheets"])


def _key(request: ReadRequest) -> object:
    only = None if request.only is None else sorted(request.only)
    labels = {name: sorted(known) for name, known in request.known_labels.items()}
    return "table", request.reading, sorted(request.kinds.items()), only, sorted(labels.items())


def _whole_table(request: ReadRequest) -> Entry | None:
    """An earlier reading of all columns, if asking for these by name and kind changes nothing.

    So training takes over what the import has read. Notes and dates depend on what is asked for.
    """
    if not request.only or request.known_labels:
        return None
    entry = kept_entry(_key(ReadRequest(request.path, request.reading)), [request.path])
    if entry is None or entry.facts["notes"] or entry.facts["reading"].get("header") == 0:
        return None
    found = [dict(zip(_PLAIN, plain, strict=True)) for plain in entry.facts["columns"]]
    kinds = {column["name"]: column["kind"] for column in found}
    is_alike = set(request.only) <= kinds.keys() and request.kinds.items() <= kinds.items()
    return entry if is_alike and "date" not in kinds.values() else None


def _entry(columns: Sequence[Column], **facts: object) -> Entry:
    arrays: dict[str, Array] = {}
    for place, column in enumerate(columns):
        held = ((name, getattr(column, name)) for name in _ARRAYS)
        arrays |= {f"{place} {name}": array for name, array in held if array is not None}
    plain = [[getattr(column, name) for name in _PLAIN] for column in columns]
    return Entry(arrays, {"columns": plain, "typed": [bool(c.typed) for c in columns], **facts})


def _columns(entry: Entry, as_typed: Callable[[str], Column]) -> list[Column]:
    columns = []
    for place, plain in enumerate(entry.facts["columns"]):
        known: dict[str, Any] = dict(zip(_PLAIN, plain, strict=True))
        known |= {name: entry.arrays.get(f"{place} {name}") for name in _ARRAYS}
        if entry.facts["typed"][place]:
            known["typed"] = TypedLabels(known["values"], cache(partial(as_typed, known["name"])))
        columns.append(Column(**known))
    return columns
