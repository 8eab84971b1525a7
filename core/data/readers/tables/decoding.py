"""Turns a text file, gzipped or not, into blocks of UTF-8 whose lines end in line feeds."""

import codecs
import gzip
import math
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from gradloom.core.base.errors import DataError, FileError, listed
from gradloom.core.base.limits import require_memory

BLOCK_BYTES = 3 * 1024**2

_SAMPLE_BYTES = 64 * 1024
# A table's columns take less room than its text, unless that is so dull as to pack this well.
_DULL_PACKING = 100
_WORKING_BYTES_A_BYTE = 40
# In order of preference. A table has too few letters to tell other code pages apart.
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_ASSUMED = "cp1252"
_FOREIGN_WORD = re.compile(r"[A-Za-z]{0,20}[^\0-\x7f][^\0-@\[-`{-\x7f]{0,20}")
_WORDS_SHOWN = 3
_NOT_TEXT = "It is not a text file. Save the table as CSV, xlsx or Parquet."


class TextFile:
    """A text file that is read in blocks, in a given or a detected encoding."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self.encoding = encoding and _text_codec(encoding)
        """None for as long as every byte has been ASCII."""
        self.notes: list[str] = []

    def blocks(self) -> Iterator[tuple[bytes, float]]:
        """Yields UTF-8 blocks, each with the share of the file read. Only the last has 1."""
        decoder, held, line = None, b"", 1
        for raw, share in self._raw_blocks():
            if self.encoding is None and (not raw.isascii() or b"\0" in raw):
                self.encoding = _encoding_of(raw)
                if self.encoding == _ASSUMED:
                    self.notes.append(_assumption_note(raw.decode(_ASSUMED, "replace")))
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


def _encoding_of(block: bytes) -> str:
    """Detects a block's encoding: the first of our candidates that gives text.

    The library's own ranking takes a UTF-8 € for cp1252.
    """
    if len(block) >= BLOCK_BYTES:  # it may end within a letter
        block = block[: (max(map(block.rfind, b"\n\r")) + 1) // 2 * 2] or block
    is_marked = block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encodings = _WIDE if is_marked or b"\0" in block else _NARROW
    matches = from_bytes(block, cp_isolation=encodings, threshold=math.inf)
    # Bytes that only pass for UTF-16, as it does in the wrong byte order, lose their line breaks.
    signs = {"\n", "\r"} if b"\n" in block else {"\r", ",", " "}
    is_sure = is_marked or encodings is _NARROW
    tables = [m.encoding for m in matches if is_sure or signs & set(str(m))]
    if tables:
        return _text_codec(min(tables, key=encodings.index))
    raise FileError(
        "It is not a text file in UTF-8, UTF-16 or Windows-1252. Choose its encoding, as with "
        "--encoding cp1250, or save the table as CSV in UTF-8, xlsx or Parquet."
    )


def _assumption_note(text: str) -> str:
    """The note that Windows-1252 was assumed.

    It shows the words with most letters beyond ASCII, as those go wrong most visibly.
    """
    words = dict.fromkeys(match[0] for match in islice(_FOREIGN_WORD.finditer(text), 1000))
    shown = sorted(words, key=lambda word: len(word) - len(word.encode()))[:_WORDS_SHOWN]
    return (
        f"It is not UTF-8, so Windows-1252 was assumed, which gives {listed(shown)}. If that is "
        "misspelt, choose its encoding, as with --encoding cp1250 or cp1251."
    )
