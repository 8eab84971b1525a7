"""Makes a form of an example, and an example of what the user has entered in it."""

from collections import defaultdict

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import TARGET
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.own.columns import PictureColumn, TypedColumn, feature_columns
from gradloom.core.evaluation.own.recordings import RecordingColumn
from gradloom.core.evaluation.own.records import Cell, Draft, EncodedDraft, RowForm
from gradloom.core.evaluation.own.texts import TextColumn


class Forms:
    """The forms of one data set. `reading` settles what a typed date or number leaves in doubt."""

    def __init__(self, dataset: Dataset, reading: ReadOptions) -> None:
        self.dataset, self._reading = dataset, reading
        columns = list(feature_columns(dataset))
        self._typed = {c.name: c for c in columns if isinstance(c, TypedColumn)}
        self.pictures = {c.name: c for c in columns if isinstance(c, PictureColumn)}
        self._texts = {c.name: c for c in columns if isinstance(c, TextColumn)}
        self.recordings = {c.name: c for c in columns if isinstance(c, RecordingColumn)}

    def form(self, example: Example) -> RowForm:
        rows, texts = self._rows(example), example.texts(self.dataset)
        return RowForm(
            tuple(column.field(rows[column.array]) for column in self._typed.values()),
            tuple(column.field(rows[column.array]) for column in self.pictures.values()),
            tuple(column.field(texts[name]) for name, column in self._texts.items()),
            tuple(column.field(rows[column.array]) for column in self.recordings.values()),
        )

    def encode(self, example: Example, draft: Draft) -> EncodedDraft:
        """The example's features, with the draft's in place of those that it changes."""
        rows, errors, warnings, grounds, seen = self._rows(example), {}, {}, {}, {}
        if (
            {cell.field for cell in draft.cells} - self._typed.keys()
            or draft.sketches.keys() - self.pictures.keys()
            or draft.texts.keys() - self._texts.keys()
            or draft.recordings.keys() - self.recordings.keys()
        ):
            raise DataError("The data has other columns now.")
        values: dict[str, dict[int, float]] = defaultdict(dict)
        for cell, text in draft.cells.items():
            try:
                value = self._typed[cell.field].parse(text, self._reading)
            except DataError as error:
                errors[cell] = str(error)
            else:
                values[cell.field][cell.place] = value
        for name, by_place in values.items():
            warnings[name] = self._typed[name].write(rows[self._typed[name].array], by_place)
        for name, sketch in draft.sketches.items():
            column = self.pictures[name]
            try:
                grounds[name], warnings[name] = column.write(rows[column.array], sketch)
            except DataError as error:
                errors[Cell(name)] = str(error)
            else:
                seen[name] = column.pixels(rows[column.array])
        warnings = {name: warning for name, warning in warnings.items() if warning}
        texts = {
            name: self._texts[name].write(rows[self._texts[name].array], text)
            for name, text in draft.texts.items()
        }
        heard = {}
        for name, path in draft.recordings.items():
            try:
                heard[name] = self.recordings[name].write(rows[self.recordings[name].array], path)
            except DataError as error:
                errors[Cell(name)] = str(error)
        return EncodedDraft(rows, errors, warnings, grounds, seen, texts, heard)

    def _rows(self, example: Example) -> dict[str, Array]:
        arrays = example.arrays(self.dataset).items()
        return {name: array[0, ...].copy() for name, array in arrays if name != TARGET}
