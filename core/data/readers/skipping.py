"""What to tell of the files of a folder that cannot be read."""

from collections.abc import Mapping, Sequence

from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.readers.archives import MediaFile
from gradloom.core.data.readers.request import ReadRequest

_MOST_NOTES = 20


def note_skipped(
    noun: str,
    faults: Mapping[int, str],
    files: Sequence[MediaFile],
    names: Sequence[str],
    request: ReadRequest,
) -> None:
    """Add a note for each fault, which is keyed by its file's place. Some file must be left."""
    if len(faults) == len(files):
        where = f"in {names[0]!r}, the first, " * (files[0] != request.path)
        raise DataError(f"No {noun} could be read: {where}{faults[0]}.")
    notes = [f"The {noun} {names[place]!r} was skipped: {why}." for place, why in faults.items()]
    if others := [names[place] for place in faults][_MOST_NOTES:]:
        notes[_MOST_NOTES:] = [f"Also skipped: {listed(others, 100)}."]
    request.notes.extend(notes)
