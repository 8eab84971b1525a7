"""The rows that a command explains: those of the model's own data, or of a further file."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, GraphError
from gradloom.core.base.formatting import counted
from gradloom.core.data import Dataset, load_dataset
from gradloom.core.data.bundled import bundled_names
from gradloom.core.data.encoders import Encoder
from gradloom.core.data.encoders.prose import prose_encoder
from gradloom.core.data.encoding import as_encoders, encode
from gradloom.core.data.hub_text import for_file
from gradloom.core.data.new_rows import NewRows, read_new_rows
from gradloom.core.data.summary import DataNames
from gradloom.core.data.table import cell_text
from gradloom.core.document.document import Document
from gradloom.core.document.sources import BundledData, FileData, Origin, ReadOptions
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.forecasting import row_outputs
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.explanations.columns import Feeds
from gradloom.core.explanations.explainer import Explainer, Texts
from gradloom.core.explanations.importance import MOST_ROWS, THOROUGH_WORK
from gradloom.core.explanations.records import Importance
from gradloom.core.lowering.input_binding import fit_rows


class Row(NamedTuple):
    """A row to explain."""

    feeds: Feeds
    """A batch of one."""
    name: str
    texts: Texts


class Subject(ABC):
    """Rows to explain, with their explainer. An untrained model fares as it does in `predict`."""

    explainer: Explainer
    answer = 1
    """The first of the latest row's answers. A horizon has some for earlier rows before it."""

    def __init__(self, document: Document) -> None:
        if prose_encoder(document.preprocessing) is not None:
            raise DataError(
                "A language model has no columns to rank. The Write panel shows what it attends "
                "to, and Results shows which tokens surprise it. For its scores, use evaluate."
            )
        self._document, self._predictor = document, Predictor(document, "cpu")
        self._predictor.require_trained()
        self.warnings: list[str] = []
        if not document.values:
            self.warnings.append("The model has not been trained, so its predictions are guesses.")

    @abstractmethod
    def row(self, number: int) -> Row:
        """By its number from 1 in its file."""

    @abstractmethod
    def importance(self) -> Importance: ...


class OwnData(Subject):
    """The data that the model names. Importance goes by its validation rows."""

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        if document.data_source is None:
            raise DataError("The graph names no data of its own. Give a data file as DATA.")
        if isinstance(document.data_source, FileData) and document.preprocessing is None:
            raise GraphError("The graph has no fitted preprocessing yet. Train it first.")
        self._dataset: Dataset = load_dataset(document)
        self.explainer = Explainer.of(document, self._dataset)

    def row(self, number: int) -> Row:
        dataset = self._dataset
        rows = dataset.row_names.rows if dataset.row_names else np.arange(len(dataset.features))
        if number > rows.max() + 1:
            raise DataError(f"There is no row {number:,}. The last is {rows.max() + 1:,}.")
        if not len(found := np.flatnonzero(rows == number - 1)):
            raise DataError(
                f"Row {number:,} is not among the model's examples, as it has no target or no "
                "window before it. To explain a row without a target, give its file as DATA."
            )
        index = int(found[0])
        feeds = self.explainer.feeds(Example(index).arrays(dataset))
        return Row(feeds, dataset.name_of(index), dataset.texts_of(index))

    def importance(self) -> Importance:
        split = self._dataset.split
        if len(rows := split.validation) < 2:
            rows = split.training
            self.warnings.append(
                "Too few rows are held out for validation, so the training rows are used. "
                "A column that the model has merely memorised then seems important."
            )
        return self.explainer.importance_over(self._dataset, rows, THOROUGH_WORK)


class FurtherFile(Subject):
    """A file that is read as `predict` reads it."""

    def __init__(
        self, document: Document, origin: Origin, reading: ReadOptions, is_for_one_row: bool
    ) -> None:
        document, reading, notes = for_file(document, origin, reading)
        super().__init__(document)
        self.warnings += notes
        fitted = document.preprocessing
        targets = as_encoders(fitted.targets) if fitted and not is_for_one_row else ()
        needed = self._predictor.needed
        try:
            self._new = new = read_new_rows(document, needed, origin, reading, targets)
        except DataError as error:
            if not targets:
                raise
            self._new = new = read_new_rows(document, needed, origin, reading)
            self.warnings.append(f"The target is not used. {error}")
        self.warnings += new.warnings
        if not len(new.rows):
            raise DataError(f"'{origin.name}' has no rows.")
        names = DataNames.of(fitted) if fitted else _names_without_preprocessing(document, new)
        if fitted is None and isinstance(document.data_source, BundledData):
            dataset = load_dataset(document)
            self.explainer = Explainer.of(document, replace(dataset, given_names=names))
            return
        sample = self._feeds(fixed_sample(np.arange(len(new.rows)), MOST_ROWS))
        self.explainer = Explainer(document, self._predictor, sample, fitted, names)
        if fitted is None and is_for_one_row and not self.explainer.columns.is_only_picture:
            self.warnings.append(
                "The model does not record its training data, so the typical row is the mean "
                f"of this file's {counted(len(new.rows), 'row')}."
            )

    def row(self, number: int) -> Row:
        new = self._new
        if number > new.count:
            raise DataError(
                f"There is no row {number:,}: the file has {counted(new.count, 'row')}."
            )
        if not len(found := np.flatnonzero(new.rows == number - 1)):
            raise DataError(f"Row {number:,} has no window before it, so it has no prediction.")
        self._forecast_before(int(found[0]))
        self.answer = 1 + int(new.steps[found[0]]) * len(new.targets)
        names = new.table.row_names
        wanted = [encoder.name for encoder in self.explainer.columns.text_inputs.values()]
        columns = zip(wanted, new.table.require(wanted), strict=True)
        texts = {name: cell_text(column, number - 1) for name, column in columns}
        return Row(self._feeds(found[:1]), names[number - 1] if names else f"row {number}", texts)

    def importance(self) -> Importance:
        new, selection = self._new, self.explainer.target
        known = np.arange(len(new.rows) - sum(map(len, new.turns[1:])))
        encoders = () if selection is None else selection.encoders
        columns = [c for encoder in encoders if (c := new.table.find(encoder.name)) is not None]
        has_one_step = not self._document.preprocessing or self._document.preprocessing.horizon < 2
        if columns and len(columns) == len(encoders) and has_one_step:
            raw = [e.raw_values(column) for e, column in zip(encoders, columns, strict=True)]
            given = np.all(list(map(_is_given, encoders, raw)), axis=0)[new.rows]
            if given.sum() > 1:
                if lacking := int((~given).sum()):
                    self.warnings.append(
                        f"Left out for want of a known target: {counted(lacking, 'row')}."
                    )
                picked = fixed_sample(np.flatnonzero(given), MOST_ROWS)
                rows = new.rows[picked]
                target = raw[0][rows] if encoders[0].classes else encode(encoders, columns, rows)
                return self.explainer.importance(self._feeds(picked), target, THOROUGH_WORK)
        feeds = self._feeds(fixed_sample(known, MOST_ROWS))
        return self.explainer.importance(feeds, None, THOROUGH_WORK)

    def _feeds(self, examples: Array) -> dict[int, Array]:
        arrays = {node_id: array[examples] for node_id, array in self._new.arrays.items()}
        return fit_rows(self._document.graph, arrays)

    def _forecast_before(self, example: int) -> None:
        """Past the end of a series, a window holds the predictions for the rows before it."""
        if any(example in turn for turn in self._new.turns[1:]):
            row_outputs(self._document, self._predictor, self._new)


def _is_given(encoder: Encoder, raw: Array) -> Array:
    is_given = raw >= 0 if encoder.classes else np.isfinite(raw)
    return np.asarray(is_given.reshape(len(raw), -1).all(1))


def _names_without_preprocessing(document: Document, new: NewRows) -> DataNames:
    """The file's own names for the columns, and a bundled set's for the answers."""
    names = bundled_names(document.data_source)
    has_names = new.table.reading.header != 0 and new.table.columns[0].values.ndim == 1
    return replace(names, features=tuple(new.table.names)) if has_names else names
