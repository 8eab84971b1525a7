"""The safetensors files beside a graph file: finding, writing and removing them.

A tensor file is named after its contents and never changes. A save writes the new one, replaces
the graph file, and only then removes the old one, so the pair is whole at every moment.

Nothing is removed for its name alone, since its graph may have moved. Before a save could strand a
file, it leaves a hidden note of it. Whoever finds the note removes the file if no graph needs it.
"""

import hashlib
import itertools
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError
from gradloom.core.base.limits import MAX_FILE_BYTES
from gradloom.core.base.mapped import location_of
from gradloom.core.formats import disk
from gradloom.core.formats.graph_file.entries import TensorFileEntry
from gradloom.core.formats.safetensors_file import (
    open_safetensors,
    read_metadata,
    write_safetensors,
)

SUFFIX = ".safetensors"

_ID, _ENDS = "gradloom.id", "gradloom.ends"
_ID_DIGITS, _NAME_DIGITS = 32, 8
_END_ELEMENTS = 16
_LONGEST_STEM_BYTES = 200
_NOTE = ".note"
# A shared file that is mostly out of use is given up, or a few tensors would keep it for ever.
_LEAST_SHARE_IN_USE = 1 / 8


class TensorFile(NamedTuple):
    """A tensor file that exists or is to be written."""

    path: Path
    id: str
    tensors: Mapping[str, Array]

    @property
    def entry(self) -> TensorFileEntry:
        return TensorFileEntry(name=self.path.name, id=self.id)


class _Listing(msgspec.Struct):
    """The one section of a graph file that says which tensor files it needs."""

    tensor_files: list[TensorFileEntry] = []


def find(graph: Path, entry: TensorFileEntry) -> TensorFile:
    """The graph's tensor file, under whatever name it has in that folder.

    One that is named after the graph comes first, so that a copied pair uses its own.
    """
    named, start = graph.with_name(entry.name), f"{_stem(graph)}."
    beside = sorted(
        {named, *in_folder(graph.parent)},
        key=lambda path: (not path.name.startswith(start), path != named, path),
    )
    causes = {}
    for path in beside:
        if (found_id := id_of(path)) == entry.id or (path == named and found_id is None):
            try:
                return _opened(path)
            except FileError as error:
                causes[path] = f"cannot be used. {error}"
            except FileNotFoundError:
                pass
            except OSError as error:
                causes[path] = f"cannot be read. {error.strerror}."
        elif path == named:
            causes[path] = "holds the weights of another graph, or of another save of this one."
    path, cause = next(iter(causes.items()), (named, f"is not in '{graph.parent}'."))
    raise FileError(f"The tensor file '{path.name}' {cause}")


def id_of(path: Path) -> str | None:
    """None unless it is a tensor file of Gradloom's."""
    with suppress(OSError, FileError):
        return read_metadata(path).get(_ID)
    return None


def listed_in(graph: Path) -> list[TensorFileEntry]:
    """The tensor files that a file lists; none if it is no graph file, or cannot be read."""
    with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        return msgspec.json.decode(_json_text(graph), type=_Listing).tensor_files
    return []


def found_for(graph: Path) -> list[Path]:
    """The tensor files that a graph file now uses."""
    paths = []
    for entry in listed_in(graph) if in_folder(graph.parent) else ():
        with suppress(FileError):
            paths.append(find(graph, entry).path)
    return paths


def planned(graph: Path, tensors: Mapping[str, Array]) -> TensorFile:
    """The file for these tensors, whose names are digests of their contents."""
    file_id = hashlib.sha256(" ".join(sorted(tensors)).encode()).hexdigest()[:_ID_DIGITS]
    stem = f"{_stem(graph)}.{file_id[:_NAME_DIGITS]}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    paths = (graph.with_name(stem + SUFFIX) for stem in stems)
    path = next(path for path in paths if not os.path.lexists(path) or id_of(path) == file_id)
    return TensorFile(path, file_id, tensors)


def planned_with_sharing(graph: Path, tensors: Mapping[str, Array]) -> list[TensorFile]:
    """The folder's files that already hold some of the tensors, and a new one for the rest."""
    _link_sources(graph.parent, tensors.values())
    rest, files, present = dict(tensors), [], []
    for path in in_folder(graph.parent):
        with suppress(OSError, FileError):
            present.append(_opened(path))
    for file in sorted(present, key=lambda file: -_share_in_use(file, tensors)):
        if _share_in_use(file, rest) >= _LEAST_SHARE_IN_USE:
            files.append(file)
            rest = {name: array for name, array in rest.items() if name not in file.tensors}
    return [*files, planned(graph, rest)] if rest else files


def write(file: TensorFile, graph: Path) -> None:
    """Write a file, unless it is already there and sound. It gets the graph's permissions."""
    with suppress(OSError, FileError):
        if _opened(file.path).id == file.id:
            return
    ends = (file.tensors[name].flat[-_END_ELEMENTS:].tobytes() for name in sorted(file.tensors))
    with disk.replacing(file.path, like=graph) as stream:
        write_safetensors(stream, file.tensors, {_ID: file.id, _ENDS: _checksum(ends)})
    disk.flush_folder(graph.parent)


def note(paths: Iterable[Path]) -> None:
    """Have `tidy` remove each of these files, if by then no graph needs it."""
    for path in paths:
        disk.temporary_in(path.parent, _NOTE).write_bytes(os.fsencode(path.name))


def tidy(folder: Path) -> None:
    """Remove what this process has noted, and what killed saves have left. It never fails.

    Windows cannot remove a file that is mapped, so its note stays for a later time.
    """
    disk.remove_leftovers(folder)
    for noted in disk.leftovers(folder, _NOTE, also_own=True):
        with suppress(OSError):
            name = os.fsdecode(noted.read_bytes())
            if remove_unneeded(path for path in in_folder(folder) if path.name == name):
                noted.unlink()


def remove_unneeded(paths: Iterable[Path]) -> bool:
    """Remove the tensor files that no file in their folder may need. False if one cannot be."""
    is_done = True
    for path in paths:
        try:
            file_id, others = id_of(path), path.parent.iterdir()
            if file_id and not any(_may_need(other, path, file_id) for other in others):
                disk.flush_folder(path.parent)  # or a power cut could bring the old graph back
                path.unlink(missing_ok=True)
        except OSError:
            is_done = False
    return is_done


def _may_need(graph: Path, path: Path, file_id: str) -> bool:
    """A graph file may have any name, as a backup does. One that is damaged gets the benefit."""
    try:
        if file_id not in _json_text(graph):
            return False
        entry = next(entry for entry in listed_in(graph) if entry.id == file_id)
        return find(graph, entry).path == path
    except FileNotFoundError:
        return False
    except OSError:
        return ".json" in graph.name
    except (StopIteration, FileError):
        return True


def _json_text(path: Path) -> str:
    """A file's text if it starts as a JSON object does, and otherwise nothing."""
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return ""
    with path.open("rb") as stream:
        start = stream.read(256)
        encoding = json.detect_encoding(start)
        if not re.match(r'\s*\{\s*["<]', start.decode(encoding, "replace")):
            return ""
        return (start + stream.read()).decode(encoding, "replace")


def _opened(path: Path) -> TensorFile:
    tensors, metadata = open_safetensors(path)
    if _ID not in metadata:
        raise FileError("It was not saved with this graph.")
    if _checksum(_ends(path, tensors)) != metadata.get(_ENDS):
        raise FileError("It is damaged, as by a copy that did not finish.")
    return TensorFile(path, metadata[_ID], tensors)


def _ends(path: Path, tensors: Mapping[str, Array]) -> Iterator[bytes]:
    """Each tensor's last bytes. They are read, as touching the map would bring in whole pages."""
    with path.open("rb", buffering=0) as stream:
        for _, array in sorted(tensors.items()):
            if (location := location_of(array)) is not None:
                size = min(array.size, _END_ELEMENTS) * array.itemsize
                stream.seek(location[1].offset + array.nbytes - size)
                yield stream.read(size)


def _checksum(parts: Iterable[bytes]) -> str:
    return f"{zlib.crc32(b''.join(parts)):08x}"


def _link_sources(folder: Path, arrays: Iterable[Array]) -> None:
    """Give the tensor files that the arrays come from a second name here, which writes nothing."""
    sources = {location[0].path for location in filter(None, map(location_of, arrays))}
    for source in filter(None, sources):
        if source.parent != folder and (file_id := id_of(source)) and file_id.isalnum():
            with suppress(OSError):  # it may be there already, or on another drive
                os.link(source, folder / f"source.{file_id}{SUFFIX}")


def _share_in_use(file: TensorFile, wanted: Mapping[str, Array]) -> float:
    in_use = sum(array.nbytes for name, array in file.tensors.items() if name in wanted)
    return in_use / max(sum(array.nbytes for array in file.tensors.values()), 1)


def in_folder(folder: Path) -> list[Path]:
    """The files that could be tensor files, by their names."""
    with suppress(OSError):
        return sorted(folder / name for name in os.listdir(folder) if SUFFIX in name)  # noqa: PTH208
    return []


def _stem(graph: Path) -> str:
    stem = re.sub(r"(\.gradloom)?\.json$", "", graph.name, flags=re.IGNORECASE)
    return os.fsencode(stem)[:_LONGEST_STEM_BYTES].decode(errors="ignore")
