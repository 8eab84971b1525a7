"""Questions about the current example: the rows to pick from, its answer, and its form."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gradloom.app.workers.live_model import LiveModel
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data import Dataset
from gradloom.core.data.new_rows import read_new_rows
from gradloom.core.data.readers.media.medium import PICTURES, RECORDINGS, Medium
from gradloom.core.document.sources import FileData, ReadOptions
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.example_answer import Answerer, ExampleAnswer, Mistakes
from gradloom.core.evaluation.own.forms import Forms
from gradloom.core.evaluation.own.records import Draft, EncodedDraft, RowForm
from gradloom.core.evaluation.own.stand_in import stand_in_data, without_target
from gradloom.core.evaluation.row_index import RowIndex


class DataRows(NamedTuple):
    rows: RowIndex
    media: tuple[Medium, ...]
    """The kinds of file that can become an example."""


def data_rows(model: LiveModel) -> DataRows:
    own = model.kept(forms)
    media = (PICTURES,) * bool(own.pictures) + (RECORDINGS,) * bool(own.recordings)
    return DataRows(RowIndex.of(_dataset(model)), media)


def answer_to(example: Example, model: LiveModel) -> ExampleAnswer:
    return model.kept(_answerer).answer(model.document, as_shown(example, model))


def mistakes(model: LiveModel) -> Mistakes:
    return model.kept(_answerer).mistakes(model.document)


def form_of(example: Example, model: LiveModel) -> RowForm:
    return model.kept(forms).form(example)


def encode_draft(example: Example, draft: Draft, model: LiveModel) -> EncodedDraft:
    return model.kept(forms).encode(example, draft)


def picture_for(node_id: int, path: Path, model: LiveModel) -> Array:
    """A picture as `predict` gives it to this Input, in a batch of one."""
    return read_new_rows(model.document, [node_id], path, ReadOptions()).arrays[node_id]


def forms(model: LiveModel) -> Forms:
    dataset, source = _dataset(model), model.document.data_source
    reading = dataset.preprocessing.reading if dataset.preprocessing else ReadOptions()
    if isinstance(source, FileData):
        reading = replace(reading, missing=source.reading.missing)
    return Forms(dataset, reading)


def _answerer(model: LiveModel) -> Answerer:
    return Answerer(model.document, _dataset(model))


def examples_of(model: LiveModel) -> Dataset | None:
    """The data set, or else what stands in for it."""
    return model.dataset or model.kept(_stand_in)


def as_shown(example: Example, model: LiveModel) -> Example:
    return example if model.dataset else without_target(example, _dataset(model))


def _stand_in(model: LiveModel) -> Dataset | None:
    return stand_in_data(model.document)


def _dataset(model: LiveModel) -> Dataset:
    if (dataset := examples_of(model)) is None:
        raise DataError("There is no data.")
    return dataset
