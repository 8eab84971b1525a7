"""Picks the reader for a file by what it holds. Each reader is imported when first needed."""

import stat
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from gradloom.core.base.errors import DataError, FileError, GradloomError
from gradloom.core.data.missing_marks import without_marks
from gradloom.core.data.readers.frames import Frame, Readable
from gradloom.core.data.readers.media.medium import PICTURES, medium_named, medium_of
from gradloom.core.data.readers.request import PixelScale, ReadRequest
from gradloom.core.data.table import AmbiguityError, Table
from gradloom.core.document.sources import Download, Kind, Origin, ReadOptions

Reader = Callable[[ReadRequest], Table]
Format = Literal[
    "text", "workbook", "parquet", "npy", "npz", "idx", "picture", "recording", "folder"
]

DOWNLOAD_PREFIX = "download:"

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


def origin_of(spec: str | Path) -> Origin:
    """A path, or the public set that a string such as 'download:mnist' names."""
    if isinstance(spec, str) and spec.startswith(DOWNLOAD_PREFIX):
        return Download(spec.removeprefix(DOWNLOAD_PREFIX))
    return Path(spec).absolute()


def read_table(
    origin: Readable,
    reading: ReadOptions | None = None,
    kinds: Mapping[str, Kind] | None = None,
    only: Collection[str] | None = None,
    known_labels: Mapping[str, Collection[str]] | None = None,
    pixel_scale: PixelScale = "fitted",
    is_table: bool = False,
) -> Table:
    """Reads a file, folder, public set or DataFrame. `ReadRequest` tells what the options mean."""
    options = reading or ReadOptions(), kinds or {}, only, known_labels or {}, pixel_scale
    with naming(origin):
        is_text = "prose" in options[1].values()
        if is_text and not (isinstance(origin, Path) and format_of(origin) == "text"):
            raise DataError("A language model takes running text, from a plain text file.")
        if isinstance(origin, Download):
            from gradloom.core.data.readers.downloads import folder_of, read_download

            table = read_download(origin.name, ReadRequest(folder_of(origin.name), *options))
        elif isinstance(origin, Frame):
            from gradloom.core.data.readers.tables.frame import read_frame

            request = ReadRequest(Path(origin.name), *options)
            read = partial(read_frame, origin)
            table = _with_files(read, request, Path.cwd())
        else:
            table = _reader_for(format_of(origin))(ReadRequest(origin, *options, is_table))
        return without_marks(table, options[0].missing)


@contextmanager
def naming(origin: Readable) -> Iterator[None]:
    """Puts the name of the data before the cause of whatever goes wrong."""
    name = f"'{origin if isinstance(origin, Path) else origin.name}'"
    failed = f"Cannot use the data in {'the DataFrame' if isinstance(origin, Frame) else name}."
    try:
        yield
    except GradloomError as error:
        if str(error).startswith("Cannot use the data in"):
            raise
        if isinstance(error, AmbiguityError):
            raise AmbiguityError(f"{failed} {error}", error.option, error.choices) from None
        kind = FileError if isinstance(error, FileError) else DataError
        raise kind(f"{failed} {error}", error.nodes) from None
    except OSError as error:
        raise FileError(f"{failed} {error.strerror or error}.") from error
    except MemoryError:
        raise DataError(f"{failed} There is not enough free memory.") from None


def _reader_for(found: Format) -> Reader:
    from gradloom.core.data.readers.arrays import reader as arrays
    from gradloom.core.data.readers.media.reader import read_media

    if found in ("picture", "recording", "folder"):
        return partial(read_media, _read_labels)
    if found in ("npy", "npz", "idx"):
        return {"npy": arrays.read_npy, "npz": arrays.read_npz, "idx": arrays.read_idx}[found]
    return _read_text if found == "text" else partial(_with_files, _table_reader(found))


def _read_text(request: ReadRequest) -> Table:
    from gradloom.core.data.readers import prose

    if prose.is_asked_for(request) or prose.holds_prose(request):
        return prose.read_prose(request)
    return _with_files(_table_reader("text"), request)


def _with_files(read: Reader, request: ReadRequest, home: Path | None = None) -> Table:
    from gradloom.core.data.readers.media.listed import read_with_files

    return read_with_files(read, request, home or request.path.parent)


def _read_labels(request: ReadRequest) -> Table:
    if (found := format_of(request.path)) not in ("text", "workbook", "parquet"):
        raise DataError("The labels must be a table with a column of the files' names.")
    return _table_reader(found)(request)


def _table_reader(found: Format) -> Reader:
    from gradloom.core.data.readers.tables import kept, parquet, text, workbook

    readers = {"text": text.read, "workbook": workbook.read, "parquet": parquet.read}
    return partial(kept.read_kept, readers[found])


def holds_pictures(origin: Readable) -> bool:
    """Whether it is a picture, or a folder or an archive, which is expected to hold some."""
    with naming(origin):
        return isinstance(origin, Path) and format_of(origin) in ("folder", "picture")


def format_of(path: Path) -> Format:
    from gradloom.core.data.readers.arrays import files as array_files

    if "\0" in str(path):
        raise FileError("It is not a file's path.")
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        return "folder"
    if not stat.S_ISREG(mode):
        raise FileError("It is a device or a pipe, not a file.")
    with path.open("rb") as stream:
        start = stream.read(8)
    if not start:
        raise DataError("The file is empty.")
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if start.startswith(_PICKLES):
        raise FileError(
            "It is a Python pickle, which can run any program when opened. "
            "Save the data as CSV, Parquet or npz."
        )
    if start.startswith(b"PK\x03\x04"):
        return _format_of_archive(path)
    if array_files.is_idx(path):
        return "idx"
    if medium := medium_of(path):
        return "picture" if medium is PICTURES else "recording"
    if start.startswith(_OLD_OFFICE):
        return "workbook"
    is_parquet = start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable()
    return "parquet" if is_parquet else "text"


def _format_of_archive(path: Path) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise FileError("It is a workbook or an archive that is damaged or cut short.") from None
    if names and all(name.endswith(".npy") for name in names):
        return "npz"
    if "content.xml" in names or any(name.startswith("xl/") for name in names):
        return "workbook"
    is_document = "[Content_Types].xml" in names or "mimetype" in names
    if not is_document and any(map(medium_named, names)):
        return "folder"
    raise FileError("It is a zip archive. Unpack it, and choose the table or folder inside.")
