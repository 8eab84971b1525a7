"""Turns a text file, gzipped or not, into blocks of UTF-8 whose lines end in line feeds."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from gradloom.core.errors import DataError, FileError
from gradloom.core.limits import require_memory

BLOCK_BYTES = 3 * 1024**2

_SAMPLE_BYTES = 64 * 1024
# A table's columns take less room than its text, unless that is so dull as to pack this well.
_DULL_PACKING = 100
_WORKING_BYTES_A_BYTE = 40
# A table has too few letters to tell other code pages apart.
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NOT_TEXT = "It is not a text file. Save the table as CSV, xlsx or Parquet."


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self.encoding = encoding and _text_codec(encoding)
        """None for as long as every byte has been ASCII."""

    def blocks(self) -> Iterator[tuple[bytes, float]]:
        """Each with the share of the file that has been read. Only the last has 1."""
        decoder, held, line = None, b"", 1
        for raw, share in self._raw_blocks():
            if self.encoding is None and (not raw.isascii() or b"\0" in raw):
                self.encoding = _detect(raw)
            block = raw
            if self.encoding is not None:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                try:
                    block = decoder.decode(raw, share == 1).replace("\ufeff", "").encode()
                except UnicodeError as error:
                    line += raw.count(b"\n", 0, getattr(error, "start", 0))
                    raise DataError(
                        f"Line {line} is not {self.encoding} text. "
                        "Choose the file's encoding, or save it as UTF-8."
                    ) from None
            if b"\0" in block:
                raise FileError(_NOT_TEXT)
            block, held = held + block, b""
            if b"\r" in block:
                if share < 1 and block.endswith(b"\r"):
                    block, held = block[:-1], b"\r"
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            yield block, share

    def _raw_blocks(self) -> Iterator[tuple[bytes, float]]:
        size = self._path.stat().st_size
        with self._path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            try:
                while block := stream.read(BLOCK_BYTES) + stream.readline(_SAMPLE_BYTES):
                    if stream.tell() > _DULL_PACKING * file.tell():
                        require_memory(stream.tell() * size // file.tell(), "Unpacking it")
                    require_memory(_WORKING_BYTES_A_BYTE * len(block), "Reading the rest of it")
                    yield block, min(file.tell() / size, 0.999) if stream.peek(1) else 1
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise FileError("It is a damaged or incomplete gzip file.") from None


def _text_codec(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise DataError(
            f"There is no encoding {name!r:.40}. Common ones are utf-8, utf-16 and cp1252."
        ) from None
    return codecs.lookup(name).name


def _detect(block: bytes) -> str:
    if b"\0" in block:
        sample, candidates = block[: min(_SAMPLE_BYTES, len(block) // 4 * 4)], _WIDE
        # A sample must not end within a character or a surrogate pair.
        while any(0xD8 <= byte <= 0xDB for byte in sample[-2:]):
            sample = sample[:-4]
    else:
        lines = [line for line in block.splitlines() if not line.isascii()]
        sample, candidates = b"\n".join(lines[:-1][:500] or lines), _NARROW
    matches = from_bytes(sample, cp_isolation=candidates, threshold=1.0)
    # Text that is valid UTF-8 is hardly ever anything else, however odd its letters look.
    match = next((m for m in matches if m.encoding == "utf_8"), matches.best())
    if match is None or (candidates is _WIDE and not {"\n", "\r", ","} & set(str(match))):
        raise FileError(f"{_NOT_TEXT} If it is text, choose its encoding.")
    return _text_codec(match.encoding)
