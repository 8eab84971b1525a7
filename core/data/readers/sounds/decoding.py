"""Decodes one recording with libsndfile, trusting nothing that its header says of its length."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.log_mel import mono_clip
from gradloom.core.data.readers.archives import MediaFile
from gradloom.core.data.table import Clip

MOST_SAMPLES = 1 << 25
"""Of all channels together. The rest of a file is not read."""
LOWEST_RATE, HIGHEST_RATE = 1000, 768_000

_BLOCK_SAMPLES = 1 << 16
_DAMAGED = "it is damaged or cut short"
_FOREIGN_FORMATS = {
    "M4A": rb"....ftyp",
    "AAC": rb"\xff[\xf0\xf1\xf8\xf9]",
    "WMA": rb"\x30\x26\xb2\x75",
    "AMR": rb"#!AMR",
    "WebM": rb"\x1a\x45\xdf\xa3",
}
_STDERR_LOCK = threading.Lock()


class Decoded(NamedTuple):
    clip: Clip
    flaw: str
    """What was wrong with a recording that is used all the same, if anything."""


def decode(file: MediaFile) -> Decoded:
    """A file that cannot be used is a DataError, whose text continues a sentence."""
    try:
        import soundfile
    except OSError:
        raise DataError("libsndfile is missing, so install that library") from None

    with file.open("rb") as stream:
        _require_known_format(stream)
        try:
            with _without_stderr(), soundfile.SoundFile(_Nameless(stream)) as sound:
                rate = sound.samplerate
                if not LOWEST_RATE <= rate <= HIGHEST_RATE:
                    raise DataError(f"its header gives a rate of {rate:,} Hz, which is no sound's")
                samples = _samples(sound)
        except soundfile.SoundFileError:
            raise DataError(_DAMAGED) from None
    if not (known := np.count_nonzero(np.isfinite(samples))):
        raise DataError("its samples are not numbers" if samples.size else "it has no samples")
    seconds, flaw = len(samples) / rate, ""
    if samples.size >= MOST_SAMPLES:
        flaw = "Too long to be read to the end"
    elif known < samples.size:
        flaw = "Samples that are not numbers are taken as silence"
    return Decoded(Clip(mono_clip(samples, rate), rate, seconds), flaw)


def _require_known_format(stream: IO[bytes]) -> None:
    if not (start := stream.read(12)):
        raise DataError("it is empty")
    stream.seek(0)
    for name, signature in _FOREIGN_FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            raise DataError(
                f"{name} cannot be read, so convert it to WAV or FLAC, as Audacity and ffmpeg do"
            )


def _samples(sound: Any) -> Array:
    """(samples, channels). It reads in blocks, as the stated length may be anything."""
    length = max(_BLOCK_SAMPLES // sound.channels, 1)
    blocks, count = [np.empty((0, sound.channels), np.float32)], 0
    while count < MOST_SAMPLES and len(block := sound.read(length, "float32", always_2d=True)):
        blocks.append(block)
        count += block.size
    return np.concatenate(blocks)


class _Nameless:
    """A stream without a name, so that its content alone tells its format."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream: Any = stream
        self.tell = stream.tell

    def readinto(self, buffer: Any) -> int:
        with suppress(OSError):  # libsndfile calls this, and cannot pass an error on
            return int(self._stream.readinto(buffer))
        return 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        with suppress(OSError, ValueError, OverflowError):
            self._stream.seek(offset, whence)


@contextmanager
def _without_stderr() -> Iterator[None]:
    """libmpg123 prints its remarks on a file straight to descriptor 2."""
    with _STDERR_LOCK, ExitStack() as stack:
        with suppress(OSError):  # a process may have no such descriptor
            kept = os.dup(2)
            stack.callback(os.close, kept)
            stack.callback(os.dup2, kept, 2)
            os.dup2(stack.enter_context(open(os.devnull, "wb")).fileno(), 2)  # noqa: PTH123
        yield
