"""Reads data for the window, in a process that training never keeps busy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gradloom.app.workers.import_choices import ImportChoices
from gradloom.core.base.errors import GradloomError
from gradloom.core.data import (
    DataSummary,
    Overview,
    load_source,
    overview,
    prepare,
    propose,
    read_table,
)
from gradloom.core.data.missing_marks import LikelyMark
from gradloom.core.data.overview import sample_images
from gradloom.core.data.readers.arrays.files import is_idx
from gradloom.core.data.readers.files import holds_pictures
from gradloom.core.data.readers.options import require_reading_applies
from gradloom.core.data.readers.stamps import data_stamp
from gradloom.core.data.table import AmbiguityError, Table
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import ColumnUse, DataSource, FileData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings


@dataclass(frozen=True, eq=False)
class Inspection:
    """What the import dialog shows of a file, under the user's choices."""

    overview: Overview
    source: FileData
    """The user's choices, with the rest proposed."""
    reasons: Mapping[str, str]
    outcome: DataSummary | str
    """Or why these choices cannot work."""
    takes_labels: bool

    @property
    def notes(self) -> Sequence[str]:
        return self.overview.notes if isinstance(self.outcome, str) else self.outcome.notes

    @property
    def marks(self) -> Sequence[LikelyMark]:
        """The likely missing marks in the columns that are in use."""
        ignored = set(self.source.named("ignore"))
        return [mark for mark in self.overview.marks if not ignored.issuperset(mark.columns)]


class DataReader:
    """The data worker's service. It holds the table that the import dialog shows."""

    def __init__(self) -> None:
        self._held: tuple[object, Table, Overview] | None = None

    def summary(
        self,
        source: DataSource,
        settings: TrainingSettings,
        kept: Preprocessing | None,
        history: SplitHistory,
    ) -> DataSummary:
        stamp = data_stamp(source)
        return replace(load_source(source, settings, kept, history).summary, stamp=stamp)

    def inspect(self, choices: ImportChoices) -> Inspection:
        stamp = data_stamp(
            FileData(choices.origin, reading=choices.reading, holdout=choices.holdout)
        )
        table, seen = self._read(choices)
        proposal = propose(table, _chosen_source(choices, table))
        if targets := proposal.source.named("target"):
            seen = replace(seen, images=sample_images(table, targets[0]))
        outcome: DataSummary | str
        try:
            settings = choices.settings_for(proposal.source)
            outcome = replace(prepare(table, proposal.source, settings).summary, stamp=stamp)
        except AmbiguityError:
            raise
        except GradloomError as error:
            outcome = str(error)
        takes_labels = isinstance(choices.origin, Path) and _is_one_array(choices.origin)
        takes_labels |= len(table.row_names) > 1 and table.listing is None
        return Inspection(seen, proposal.source, proposal.reasons, outcome, takes_labels)

    def forget(self) -> None:
        self._held = None

    def _read(self, choices: ImportChoices) -> tuple[Table, Overview]:
        origin = choices.origin
        stamp = data_stamp(FileData(origin, reading=choices.reading))
        version = origin, stamp, choices.reading, choices.kinds, choices.is_table
        if self._held is None or self._held[0] != version:
            self.forget()  # or both tables would be in memory at once
            # The picture size has no blank to go back to, and shows only where it applies.
            reading = replace(choices.reading, image_shape=None, image_transform=None)
            # A folder's options may be for a table of labels that only reading it finds.
            if not holds_pictures(origin):
                require_reading_applies(origin, reading, choices.holdout.validation_path)
            table = read_table(origin, choices.reading, choices.kinds, is_table=choices.is_table)
            self._held = version, table, overview(table)
        return self._held[1:]


def _chosen_source(choices: ImportChoices, table: Table) -> FileData:
    """The source for these choices, less those about columns that this sheet or header lacks."""
    columns = tuple(
        ColumnUse(column.name, role, choices.kinds.get(name))
        for name, role in choices.roles.items()
        if (column := table.find(name)) is not None
    )
    ahead, series_id = choices.known_ahead, choices.series_id
    if ahead is not None:
        ahead = tuple(n for n in ahead if table.find(n) and choices.roles.get(n) != "target")
    return FileData(
        choices.origin,
        columns,
        choices.task,
        choices.window,
        choices.reading,
        choices.holdout,
        choices.augmentation,
        choices.horizon,
        None if series_id and not table.find(series_id) else series_id,
        ahead,
        tokenizer=choices.tokenizer,
    )


def _is_one_array(path: Path) -> bool:
    return path.is_file() and (path.suffix.casefold() == ".npy" or is_idx(path))
