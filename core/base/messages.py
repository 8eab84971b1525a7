"""Messages between processes: pickles in which a mapped array is only a handle to its file.

The open file itself is passed along, not its name. So a handle still works after the file has been
renamed or deleted, and a temporary file needs no name that a kill could leave behind.
"""

import copyreg
import io
import os
import pickle
import socket
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.base.mapped import (
    CUT_SHORT,
    LARGE_BYTES,
    MappedFile,
    Region,
    location_of,
    mapped_copies,
)

_LARGEST_COPIED_BYTES = 1 << 16

_known_files: weakref.WeakValueDictionary[str, MappedFile] = weakref.WeakValueDictionary()
"""By token, so that a handle which comes back stands for the array that was sent."""


@dataclass(eq=False)
class Message:
    """A pickle, followed by its large buffers, and the files that its handles refer to."""

    parts: list[Any] = field(default_factory=list)
    files: list[MappedFile] = field(default_factory=list)

    @classmethod
    def of(cls, value: object, may_map: bool = False) -> "Message":
        """Large arrays are sent from where they lie, since copying them would stall the window.

        With `may_map`, very large ones move to a temporary file, and so arrive read-only.
        """
        message, unmapped = _pickled(value, {})
        if may_map and sum(array.nbytes for array in unmapped) > LARGE_BYTES:
            with suppress(OSError):  # the pipe will do when the disk is full
                copies = dict(zip(map(id, unmapped), mapped_copies(unmapped), strict=True))
                return _pickled(value, copies)[0]
        return message

    def take(self) -> Any:
        """The value. It empties the message, so that a thread which waits holds no memory."""
        try:
            return pickle.loads(self.parts[0], buffers=self.parts[1:])
        finally:
            self.parts.clear()
            self.files.clear()


Frame = tuple[int, Message]
"""A message with the number of its call."""


def write_frame(stream: IO[bytes], courier: socket.socket | None, frame: Frame) -> None:
    """`courier` is the Unix socket that carries open files. Windows needs none."""
    number, message = frame
    files = [(file.token, file.path, _windows_handle(file)) for file in message.files]
    pickle.dump((number, [len(part) for part in message.parts], files), stream)
    stream.writelines(message.parts)
    stream.flush()
    if sys.platform != "win32" and courier is not None:
        for file in message.files:
            socket.send_fds(courier, [b"f"], [file.descriptor])


def read_frames(stream: IO[bytes], courier: socket.socket | None) -> Iterator[Frame]:
    """Until the other end closes, perhaps in the middle of one."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            number, sizes, files = pickle.load(stream)
            message = Message([bytearray(size) for size in sizes])
            if sum(map(cast(io.BufferedIOBase, stream).readinto, message.parts)) < sum(sizes):
                return
            for token, path, handle in files:
                message.files += _adopted(_descriptor(courier, handle), path, token)
            yield number, message


def _pickled(value: object, copies: Mapping[int, Array]) -> tuple[Message, list[Array]]:
    """The message, and the large arrays that it holds whole. `copies` replace those of their id."""
    buffers: list[memoryview] = []
    files: dict[str, MappedFile] = {}
    unmapped: list[Array] = []

    def is_copied(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes <= _LARGEST_COPIED_BYTES:
            return True
        buffers.append(buffer.raw())
        return False

    def reduce_array(array: Array) -> Any:
        if (location := location_of(copies.get(id(array), array))) is not None:
            file, region = location
            files[file.token] = file
            return _mapped_array, (file.token, region)
        if array.nbytes > _LARGEST_COPIED_BYTES and not array.dtype.hasobject:
            unmapped.append(array)
        return array.__reduce_ex__(pickle.HIGHEST_PROTOCOL)

    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, pickle.HIGHEST_PROTOCOL, buffer_callback=is_copied)
    pickler.dispatch_table = {**copyreg.dispatch_table, np.ndarray: reduce_array}
    with collection_paused():
        pickler.dump(value)
    _known_files.update(files)
    return Message([stream.getvalue(), *buffers], list(files.values())), unmapped


def _mapped_array(token: str, region: Region) -> Array:
    with suppress(KeyError, TypeError, ValueError):
        return _known_files[token].array(region)
    raise FileError(CUT_SHORT)


def _adopted(descriptor: int, path: Path | None, token: str) -> list[MappedFile]:
    """The file that has arrived, mapped once in this process; nothing if it has been emptied."""
    if (file := _known_files.get(token)) is not None:
        os.close(descriptor)
        return [file]
    try:
        file = _known_files[token] = MappedFile(descriptor, path, token)
    except ValueError:
        return []
    return [file]


def _windows_handle(file: MappedFile) -> object:
    """A copy of the file's handle that the receiver can take out of this process."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt
        from multiprocessing.reduction import DupHandle

        return DupHandle(msvcrt.get_osfhandle(file.descriptor), _winapi.FILE_GENERIC_READ)
    return None


def _descriptor(courier: socket.socket | None, handle: Any) -> int:
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.open_osfhandle(handle.detach(), os.O_RDONLY)
    descriptors = socket.recv_fds(courier, 1, 1)[1] if courier else []
    if not descriptors:
        raise EOFError
    os.set_inheritable(descriptors[0], False)
    return descriptors[0]
