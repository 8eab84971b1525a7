"""Lays named arrays side by side as a table, going by their names for targets and splits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradloom.core.base.array_cache import Entry, derived, is_on_disk, joined_rows, new_array
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.lazy_arrays import row_blocks
from gradloom.core.base.limits import require_memory
from gradloom.core.data.readers.arrays.columns import (
    EXACT_IN_FLOAT32,
    IMAGE,
    as_text,
    block_column,
    is_numeric,
    is_one_hot,
    is_one_image,
    looks_like_images,
    plain_column,
)
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.usual_names import SPLITS, Side, SplitName, parse_name
from gradloom.core.data.table import Column, Part, Table, fold, name_key

UNNAMED = "x"
"""The array of an npy or IDX file."""

_NARROW = 64
_NARROW_ALONE = 2048  # without a target beside it, one of its columns may be the target
_MOST_CLASSES = 1000
_BARE = "column"
_NUMBERED = re.compile(r"(.+) ([0-9]{1,9})")


@dataclass(frozen=True)
class _Joined:
    """The arrays of one name, such as x_train and x_test, one after the other."""

    name: str
    side: Side | None
    values: Array
    covered: Array
    """For each row of the table, whether `values` has it: x_test may come without y_test."""


def array_table(arrays: Mapping[str, Array], request: ReadRequest) -> Table:
    """A Table of named arrays.

    Text arrays called class_names and feature_names name the classes and the columns.
    """
    names: dict[Side | None, list[str]] = {}
    groups: dict[str, dict[SplitName | None, Array]] = {}
    sides: dict[str, Side | None] = {}
    for name, array in arrays.items():
        stem, split, side, _ = parse_name(name)
        if name.lower() == "classes" and any(
            parse_name(n).side == "target" for n in {*arrays} - {name}
        ):
            side = "class names"
        if side in ("class names", "feature names") and array.ndim == 1:
            names[side] = as_text(array) if array.dtype.kind in "US" else []
        elif array.ndim == 0 or array.size == 0:
            request.notes.append(f"The array {name!r:.60} has no rows, and was left out.")
        else:
            stem = next((known for known in groups if fold(known) == fold(stem)), stem or UNNAMED)
            if split in groups.get(stem, ()):
                stem, split = name, None
            groups.setdefault(stem, {})[split], sides[stem] = array, side
    if not groups:
        raise DataError("It has no rows. Save an array with one entry for each example.")
    if list(groups) == ["arr_0", "arr_1"]:
        small, large = sorted(("arr_1", "arr_0"), key=lambda stem: groups[stem][None].size)
        sides.update({small: "target", large: "features"})
    joined, lengths = _join(groups, sides, request)
    columns, target = _columns(joined, names, request)
    shape = next((column.values.shape[1:] for column in columns if column.kind == "image"), None)
    return Table(
        columns,
        replace(request.reading, image_shape=shape or request.reading.image_shape),
        request.notes,
        parts=rows_by_part(list(lengths), list(lengths.values())),
        suggested_target=target,
    )


def rows_by_part(splits: Sequence[SplitName | None], lengths: Sequence[int]) -> dict[Part, Array]:
    """The validation and test rows, from consecutive splits of these lengths.

    Without training rows, the first split that there is serves for training.
    """
    codes = np.repeat([SPLITS.index(split or "training") for split in splits], lengths)
    return {
        split: np.flatnonzero(codes == code)
        for code, split in enumerate(SPLITS)
        if split != "training" and code > codes.min() and code in codes
    }


def _join(
    groups: Mapping[str, Mapping[SplitName | None, Array]],
    sides: Mapping[str, Side | None],
    request: ReadRequest,
) -> tuple[list[_Joined], dict[SplitName | None, int]]:
    """Concatenates each name's splits. The main array sets the number of rows in each."""
    main = max(
        groups, key=lambda s: (sides[s] == "features", sum(a.size for a in groups[s].values()))
    )
    lengths = {
        split: len(groups[main][split]) for split in (None, *SPLITS) if split in groups[main]
    }
    joined = []
    for stem, group in groups.items():
        if misfits := [split for split in group if len(group[split]) != lengths.get(split)]:
            split = misfits[0]
            problem = (
                f"{stem!r:.60} has {len(group[split]):,} {f'{split} ' * bool(split)}rows, but "
                f"{main!r:.60} has {lengths.get(split, 0 if split else sum(lengths.values())):,}"
            )
            if sides[stem] == "target" and request.wants(stem):
                raise DataError(f"{problem}. Every row needs one target.")
            if request.wants(stem):
                request.notes.append(f"{problem}, so it was left out.")
            continue
        pieces = [group[split] for split in lengths if split in group]
        covered = np.repeat([split in group for split in lengths], list(lengths.values()))
        values = _concatenated(stem, pieces)
        if values.dtype.names is None:
            joined.append(_Joined(stem, sides[stem], values, covered))
        else:
            joined += [
                _Joined(n, parse_name(n).side, values[n], covered) for n in values.dtype.names
            ]
    return joined, lengths


def _concatenated(name: str, pieces: Sequence[Array]) -> Array:
    if len(pieces) == 1:
        return pieces[0]
    forms = {(p.shape[1:], is_numeric(p) or p.dtype.kind, p.dtype.names) for p in pieces}
    if len(forms) > 1:
        found = " and ".join(f"{piece.dtype!s:.40} {piece.shape}" for piece in pieces)
        raise DataError(f"The splits of {name!r:.60} must be alike, but are {found}.")
    return joined_rows(pieces, f"Joining the splits of {name!r:.60}")


def _columns(
    joined: Sequence[_Joined], names: Mapping[Side | None, list[str]], request: ReadRequest
) -> tuple[list[Column], str | None]:
    targets = [each for each in joined if each.side == "target"] if len(joined) > 1 else []
    # Beside a 'label', a 'y' is a coordinate.
    target = min(targets, key=lambda each: each.name.lower() == "y", default=None)
    features = [each for each in joined if each is not target]
    images = [each for each in features if looks_like_images(each.values)]
    columns: list[Column] = []
    for each in features:
        name = IMAGE if len(images) == 1 and each is images[0] else each.name
        headings = names.get("feature names", []) if each.side == "features" else []
        if len(features) == 1:
            made = _sole_feature(name, each.values, headings, target, request)
        else:
            made = _feature(name, each.values, headings, _NARROW, request)
        columns += [_spread(column, each.covered) for column in made]
    if target is not None:
        column = _target(target, names.get("class names", []), bool(images), request)
        columns.append(_spread(column, target.covered))
    if len({column.name for column in columns}) < len(columns):
        raise DataError(
            f"Rename its arrays, as some columns share a name: {listed([c.name for c in columns])}."
        )
    return columns, None if target is None else target.name


def _sole_feature(
    name: str, values: Array, headings: list[str], target: _Joined | None, request: ReadRequest
) -> list[Column]:
    """The columns of the only feature array.

    It takes the names that are asked for, so that a bare npy file can follow an npz file.
    """
    asked = [
        n for n in request.only or () if target is None or name_key(n) != name_key(target.name)
    ]
    blocks = [n for n in asked if request.kind_of(n) in ("array", "image")]
    if len(blocks) == 1 and values.ndim > 1:
        is_one = target is None and is_one_image(values, request.reading)
        return [block_column(blocks[0], values[None] if is_one else values, request)]
    prefix, widest = (_BARE, _NARROW_ALONE) if target is None else (name, _NARROW)
    numbered = [match for n in asked if (match := _NUMBERED.fullmatch(n))]
    if len({match[1] for match in numbered}) == 1 and values.ndim == 2:
        last = max(numbered, key=lambda match: int(match[2]))
        prefix, widest = last[1], _NARROW_ALONE
        if prefix != _BARE and not headings and values.shape[1] > int(last[2]):
            request.notes.append(
                f"It has {values.shape[1]:,} columns, and those after {last[0]!r:.60} are not used."
            )
    return _feature(name, values, headings, widest, request, prefix)


def _feature(
    name: str,
    values: Array,
    headings: list[str],
    widest: int,
    request: ReadRequest,
    prefix: str | None = None,
) -> list[Column]:
    if values.ndim == 1:
        return [plain_column(name, values, request)]
    width = values.shape[1]
    is_named = len(set(headings)) == len(headings) == width
    is_narrow = width <= (widest if is_numeric(values) and not is_named else _NARROW_ALONE)
    if values.ndim > 2 or not is_narrow or request.kind_of(name) in ("array", "image"):
        return [block_column(name, values, request)]
    if not is_named:
        headings = [f"{prefix or name} {place + 1}" for place in range(width)]
    parted = _by_column(values, f"Parting {name!r:.60} into columns")
    return [plain_column(n, cells, request) for n, cells in zip(headings, parted, strict=True)]


def _by_column(values: Array, subject: str) -> Array:
    """The transpose. That of a large array is laid out on disk, in its columns' dtype."""
    if not (is_on_disk(values) and is_numeric(values)):
        require_memory(max(values.itemsize, 4) * values.size, subject)
        return values.T
    dtype = np.promote_types(values.dtype, np.float32)
    if values.dtype.kind != "f":
        largest = max(int(values.max()), -int(values.min()))
        dtype = np.dtype(np.float32) if largest <= EXACT_IN_FLOAT32 else values.dtype

    def make() -> Entry:
        parted = new_array(values.shape[::-1], dtype, subject)
        for part in row_blocks(*values.shape):
            parted[:, part] = values[part].T
        return Entry({"columns": parted})

    return derived("by column", [values], make).arrays["columns"]


def _target(target: _Joined, classes: list[str], of_images: bool, request: ReadRequest) -> Column:
    name, values = target.name, target.values
    if is_one_hot(values) and request.kind_of(name) != "array":
        return plain_column(name, values.argmax(axis=1), request, True, classes)
    if values.size > len(values):
        return block_column(name, values, request)
    values = values.reshape(-1)
    is_called_so = of_images or any(word in name.lower() for word in ("label", "class"))
    is_label = (
        values.dtype.kind in "biu" and is_called_so and len(np.unique(values)) <= _MOST_CLASSES
    )
    return plain_column(name, values, request, is_label or bool(classes), classes)


def _spread(column: Column, covered: Array) -> Column:
    """The column at full length, with the rows that it does not cover as missing."""
    if covered.all():
        return column
    is_coded = column.kind in ("category", "text")
    dtype = np.int32 if is_coded else np.promote_types(column.values.dtype, np.float32)
    values = new_array((len(covered), *column.values.shape[1:]), dtype)
    values[~covered] = -1 if is_coded else np.nan
    values[covered] = column.values
    return replace(column, values=values)
