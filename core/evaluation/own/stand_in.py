"""A data set of one made-up row, so that a Hub classifier without data can be tried on a text."""

from dataclasses import replace

import numpy as np

from gradloom.core.data import Dataset
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.hub_text import hub_encoder
from gradloom.core.data.splits.sampling import Split
from gradloom.core.data.table import Column
from gradloom.core.document.document import Document
from gradloom.core.evaluation.example import Example


def takes_typed_text(document: Document) -> bool:
    """Whether it has no data, but a tokenizer and classes."""
    fitted = document.preprocessing
    return isinstance(hub_encoder(document), TextEncoder) and bool(fitted and fitted.labels)


def stand_in_data(document: Document) -> Dataset | None:
    """A data set of one row, whose text is empty and whose target means nothing."""
    if not takes_typed_text(document) or not isinstance(e := hub_encoder(document), TextEncoder):
        return None
    rows = np.arange(1)
    return Dataset(
        "your own text",
        {FEATURES: e.rows([""]), TARGET: rows},
        Split(rows, rows[:0], rows[:0]),
        document.preprocessing,
        texts={e.name: Column(e.name, "text", rows.astype(np.int32), [""])},
    )


def without_target(example: Example, stand_in: Dataset) -> Example:
    """The example as the user's own, even before anything is typed."""
    return example if example.own else replace(example, own={FEATURES: stand_in.features[0]})
