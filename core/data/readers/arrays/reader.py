"""Reads npy, npz and IDX files, with the file beside them that holds their targets."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, FileError, listed
from gradloom.core.data.readers.arrays.columns import LABEL
from gradloom.core.data.readers.arrays.files import is_idx, load_array, load_idx, load_npy, load_npz
from gradloom.core.data.readers.arrays.tables import UNNAMED, array_table
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.usual_names import Side, SplitName, bare_name, parse_name
from gradloom.core.data.table import Table


def read_npy(request: ReadRequest) -> Table:
    return _read_pair(load_npy, request)


def read_idx(request: ReadRequest) -> Table:
    return _read_pair(load_idx, request)


def read_npz(request: ReadRequest) -> Table:
    arrays = load_npz(request.path)
    if request.reading.labels is not None:
        arrays = {
            name: array for name, array in arrays.items() if parse_name(name).side != "target"
        }
        arrays[LABEL] = _load_other(request.reading.labels)
    return array_table(arrays, request)


def read_array_folder(request: ReadRequest) -> Table | None:
    """A folder's files with names like train-images-idx3-ubyte or y_test.npy, if it has any."""
    files = usual_files(request.path)
    sets = {rest for rest, _, side in files if side == "features"}
    if not sets:
        return None
    if len(sets) > 1:
        names = [path.name for (_, _, side), path in files.items() if side == "features"]
        raise DataError(f"It holds several data sets. Choose one of {listed(names)}.")
    arrays = {
        _array_name(path, side) + f"_{split}" * bool(split): _load_other(path)
        for (rest, split, side), path in files.items()
        if rest in sets
    }
    return array_table(arrays, request)


def _read_pair(load: Callable[[Path], Array], request: ReadRequest) -> Table:
    """Reads a features file with its targets file. Either of the pair leads to the other."""
    path = request.path
    _, split, side, rest = parse_name(bare_name(path))
    array, labels = load(path), request.reading.labels
    if labels in (None, path):
        files = usual_files(path.parent) if side else {}
        if side == "target" and (features := files.get((rest, split, "features"))):
            arrays = {UNNAMED: _load_other(features), _array_name(path, "target"): array}
            return array_table(arrays, request)
        labels = files.get((rest, split, "target")) if side == "features" else None
        if labels is None or not request.wants(_array_name(labels, "target")):
            return array_table({UNNAMED: array}, request)
        request = replace(request, reading=replace(request.reading, labels=labels))
    assert labels is not None
    targets = _load_other(labels)
    if array.shape[:1] != targets.shape[:1]:
        found, needed = (len(each) if each.ndim else 0 for each in (targets, array))
        raise DataError(
            f"It has {needed:,} rows, but {labels.name} has {found:,} targets. "
            "Choose the labels file that belongs to it."
        )
    return array_table({UNNAMED: array, _array_name(labels, "target"): targets}, request)


def _array_name(path: Path, side: Side) -> str:
    if side == "features":
        return UNNAMED
    return "y" if parse_name(bare_name(path)).stem.lower() == "y" else LABEL


def usual_files(folder: Path) -> dict[tuple[tuple[str, ...], SplitName | None, Side], Path]:
    """A folder's array files by data set, split and side.

    A plain file wins over its gzipped copy.
    """
    files: dict[tuple[tuple[str, ...], SplitName | None, Side], Path] = {}
    for path in sorted(folder.iterdir()):
        _, split, side, rest = parse_name(name := bare_name(path))
        if side not in ("features", "target") or name.startswith(".") or not path.is_file():
            continue
        if name != path.name.removesuffix(".gz") or ("." not in name and is_idx(path)):
            files.setdefault((rest, split, side), path)
    return files


def _load_other(path: Path) -> Array:
    """Loads the partner of the chosen file. Errors name it, as the caller does not."""
    try:
        return load_array(path)
    except DataError as error:
        raise DataError(f"{path.name} goes with it, and cannot be read. {error}") from None
    except OSError as error:
        raise FileError(
            f"{path.name} goes with it, and cannot be read: {error.strerror}."
        ) from None
