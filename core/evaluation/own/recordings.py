"""A column of recordings: one that is chosen passes through its encoder, as in `predict`."""

from dataclasses import dataclass
from pathlib import Path

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data import read_table
from gradloom.core.data.encoders.sound import SoundEncoder
from gradloom.core.data.readers.media.medium import RECORDINGS
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.own.records import RecordingField


@dataclass(frozen=True, eq=False)
class RecordingColumn:
    array: str
    start: int
    """Where it begins in a flattened row of that array."""
    encoder: SoundEncoder

    @property
    def name(self) -> str:
        return self.encoder.name

    def field(self, row: Array, note: str = "") -> RecordingField:
        encoder = self.encoder
        return RecordingField(self.name, encoder.picture(self._part(row)), encoder.extent, note)

    def write(self, row: Array, path: Path) -> RecordingField:
        if not RECORDINGS.holds(path):
            raise DataError(f"{path.name!r:.60} is not a recording.")
        table = read_table(path, self.encoder.read_options(ReadOptions()))
        column = table.columns[0]
        self._part(row)[:] = self.encoder.encode(column).ravel()
        return self.field(row, " ".join([*table.notes, *self.encoder.warnings(column, False)]))

    def _part(self, row: Array) -> Array:
        return row.reshape(-1)[self.start : self.start + self.encoder.width]
