"""Reads recordings into a table. The waveforms of a large folder lie in the data cache."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gradloom.core.base.array_cache import Entry, cached, new_array, release_pages
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.log_mel import LONGEST_SECONDS
from gradloom.core.data.readers.archives import MediaFile, Member
from gradloom.core.data.readers.arrays.columns import chosen_kind
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.skipping import note_skipped
from gradloom.core.data.readers.sounds.decoding import Decoded, decode
from gradloom.core.data.table import Clip, Column, Table

SOUND = "sound"

_BLOCK_SAMPLES = 1 << 26


def read_recordings(
    files: Sequence[MediaFile], names: Sequence[str], request: ReadRequest
) -> tuple[Table, Sequence[int]]:
    """A table of the recordings alone, and the places of those that could be read."""
    members = [file for file in files if isinstance(file, Member)]
    paths = [members[0].archive_path] if members else [f for f in files if isinstance(f, Path)]
    key = "recordings", [member.name for member in members]
    entry = cached(key, lambda: _decoded(files), paths)
    faults, flaws = map(dict, entry.facts)
    note_skipped("recording", faults, files, names, request)
    kept = [place for place in range(len(files)) if place not in faults]
    spans, seconds = entry.arrays["spans"].tolist(), entry.arrays["seconds"].tolist()
    clips = [
        Clip(entry.arrays[f"block {block}"][start:stop], rate, length)
        for (block, start, stop, rate), length in zip(spans, seconds, strict=True)
    ]
    flawed = defaultdict(list)
    for place, clip in zip(kept, clips, strict=True):
        flawed[flaws.get(place) or _remark(clip)].append(names[place])
    request.notes.extend(f"{flaw}: {listed(some, 5)}." for flaw, some in flawed.items() if flaw)
    name = request.name_for("sound") or SOUND
    kind = chosen_kind(name, request, "sound")
    column = Column(name, kind, entry.arrays["checksums"], clips=clips)
    return Table([column], request.reading, request.notes, [names[p] for p in kept]), kept


def _remark(clip: Clip) -> str:
    if not len(clip.samples):
        return "Nothing but silence"
    if clip.seconds > LONGEST_SECONDS + 1 and len(clip.samples) > (LONGEST_SECONDS - 1) * clip.rate:
        return f"Cut to the loudest {LONGEST_SECONDS} seconds"
    return ""


def _decoded(files: Sequence[MediaFile]) -> Entry:
    """The clips end to end, in blocks, since no header can be trusted to tell their total size."""
    report = reporter("Reading recordings", len(files))
    blocks: list[Array] = []
    waiting: list[Array] = []
    spans, seconds, checksums, faults, flaws, filled = [], [], [], [], [], 0
    for place, file in enumerate(files):
        found = _clip_or_fault(file)
        report(place + 1)
        if isinstance(found, str):
            faults.append((place, found))
            continue
        clip, flaw = found
        flaws += [(place, flaw)] * bool(flaw)
        spans.append((len(blocks), filled, filled + len(clip.samples), clip.rate))
        seconds.append(clip.seconds)
        checksums.append(_checksum(clip))
        waiting.append(clip.samples)
        filled += len(clip.samples)
        if filled >= _BLOCK_SAMPLES:
            blocks.append(_joined(waiting))
            waiting, filled = [], 0
    arrays = {f"block {n}": block for n, block in enumerate([*blocks, _joined(waiting)])}
    arrays["spans"], arrays["seconds"] = np.array(spans, np.int64), np.array(seconds)
    arrays["checksums"] = np.array(checksums, np.int32)
    return Entry(arrays, [faults, flaws])


def _joined(pieces: Sequence[Array]) -> Array:
    block = new_array((sum(map(len, pieces)),), np.int16, "Holding the recordings")
    if pieces:
        np.concatenate(pieces, out=block)
        release_pages(block)
    return block


def _checksum(clip: Clip) -> tuple[int, int]:
    """Two numbers of 24 bits, which float32 holds exactly."""
    digest = hashlib.sha256(b"%d " % clip.rate + clip.samples.tobytes()).digest()
    return int.from_bytes(digest[:3]), int.from_bytes(digest[3:6])


def _clip_or_fault(file: MediaFile) -> Decoded | str:
    try:
        return decode(file)
    except DataError as error:
        return str(error)
    except MemoryError:
        return "it is too large for the free memory"
    except OSError as error:
        return f"it cannot be opened ({error.strerror})"
