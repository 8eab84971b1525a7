"""Decodes one recording with libsndfile, whatever its header says of its length."""

import io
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
_START_BYTES = 4096
_LEAST_SHARE_HELD = 0.9
_PLACEHOLDER_LENGTH = 2**31 - 2**17  # programs that write to a pipe state this much or more
_UNFINISHED_WAV = re.compile(rb"RIFF....WAVE.{0,256}?data\0\0\0\0(?!LIST|id3 )", re.DOTALL)
# From libsndfile's log of a file.
_CORRECTED_SIZE = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_NO_END = "Last page lacks an end-of-stream bit"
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
    with file.open("rb") as stream:
        start = stream.read(_START_BYTES)
        _require_known_format(start)
        stream.seek(0)
        with _opened(_with_open_length(stream, start)) as sound:
            rate = sound.samplerate
            if not LOWEST_RATE <= rate <= HIGHEST_RATE:
                raise DataError(f"its header gives a rate of {rate:,} Hz, which is no sound's")
            samples = _samples(sound)
            share, lacks_end = _share_held(sound, len(samples), start), _NO_END in sound.extra_info
    if not (known := np.count_nonzero(np.isfinite(samples))):
        raise DataError("its samples are not numbers" if samples.size else "it has no samples")
    flaw = ""
    if samples.size >= MOST_SAMPLES:
        flaw = "Too long to be read to the end"
    elif share < _LEAST_SHARE_HELD:
        raise DataError(f"it is cut short, to {share:.0%} of the length in its header")
    elif known < samples.size:
        flaw = "Samples that are not numbers are taken as silence"
    elif lacks_end:
        flaw = "Used, though the end seems to be missing"
    return Decoded(Clip(mono_clip(samples, rate), rate, len(samples) / rate), flaw)


def _require_known_format(start: bytes) -> None:
    if not start:
        raise DataError("it is empty")
    for name, signature in _FOREIGN_FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            raise DataError(
                f"{name} cannot be read, so convert it to WAV or FLAC, as Audacity and ffmpeg do"
            )


def _with_open_length(stream: IO[bytes], start: bytes) -> IO[bytes]:
    """The stream, mended if it is a WAV whose recorder never went back to write the length."""
    if not (header := _UNFINISHED_WAV.match(start)):
        return stream
    content = bytearray(stream.read(4 * MOST_SAMPLES))
    content[header.end() - 4 : header.end()] = b"\xff" * 4
    return io.BytesIO(content)


@contextmanager
def _opened(stream: IO[bytes]) -> Iterator[Any]:
    try:
        import soundfile
    except OSError:
        raise DataError("libsndfile is missing, so install that library") from None

    try:
        with _without_stderr(), soundfile.SoundFile(_Nameless(stream)) as sound:
            # Or it seeks after each block, which fails in a FLAC of unknown length.
            sound.seekable = lambda: False
            yield sound
    except soundfile.SoundFileError:
        raise DataError("it is damaged or cut short") from None


def _share_held(sound: Any, count: int, start: bytes) -> float:
    """Of the length that the header states. 1 if it states none that is meant."""
    stated, held = sound.frames, count
    if sizes := _CORRECTED_SIZE.search(sound.extra_info):
        stated, held = map(int, sizes.groups())
    is_estimate = sound.format == "MP3" and not re.search(b"Xing|Info", start)
    return held / stated if 0 < stated < _PLACEHOLDER_LENGTH and not is_estimate else 1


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
