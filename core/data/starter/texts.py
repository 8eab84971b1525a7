"""The starter for texts: a vector for each token, pooled by the mean and by the maximum.

Its figures were chosen on the tables of benchmarks/text_starter.py.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from gradloom.core.base.errors import DataError
from gradloom.core.base.optimizers import AdamW
from gradloom.core.base.schedules import CosineDecay
from gradloom.core.data.encoders import TextEncoder
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.starter.chain import Chain, add_head
from gradloom.core.data.starter.ensemble import (
    add_disagreement,
    add_ensemble,
    ensemble_settings,
    suits_ensemble,
)
from gradloom.core.data.starter.tables import add_dense
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.state import TrainingSettings
from gradloom.core.tasks import TASKS

_FEW_CLASSES = 16
_FEW_ROWS, _FEW_ROWS_BESIDE_COLUMNS = 500, 1000
_MOST_NUMBERS_A_ROW = 1 << 15
_GIST = 8
_RATE = 1e-2
_USUAL_EPOCHS, _FEWEST_EPOCHS = 10, 2
_FEWEST_STEPS, _MOST_STEPS = 200, 6000


class _Recipe(NamedTuple):
    width: int
    dropout: float
    weight_decay: float
    token_dropout: float = 0
    """Of the tokens' vectors, before they are pooled."""


_FOR_MANY_CLASSES, _FOR_THE_REST = _Recipe(256, 0.3, 0.01), _Recipe(128, 0.15, 0.5)
_FOR_FEW_LABELS = _Recipe(128, 0.15, 0.5, token_dropout=0.5)
# With wide vectors, a few texts are learned by heart before the other columns are learned at all.
_FOR_A_SMALL_TABLE = _Recipe(16, 0.15, 0.5, token_dropout=0.7)


def draw_for_texts(document: Document, summary: DataSummary, plain: TrainingSettings) -> None:
    """The whole starter. `plain` are the settings of a plain network for so many rows."""
    if not (task := TASKS[summary.task]).has_target:
        raise DataError("A model of texts needs a target. Choose the column to predict.")
    graph, settings = document.graph, _settings(summary, plain)
    if len(summary.texts) == len(summary.feature_columns):
        chain = _pooled_texts(document, summary)
        add_head(chain, summary)
    else:
        chain = Chain(document, "features", summary.bound(FEATURES))
        _add_beside_columns(document, chain, summary)
        if suits_ensemble(summary):
            settings = ensemble_settings(summary, plain)
    scores = chain.last
    chain.combine(task.loss, "loss", graph.add_node("Input", "target", summary.bound(TARGET)).id)
    chain.last = scores
    chain.add("Output", "prediction")
    document.training = settings


def _add_beside_columns(document: Document, chain: Chain, summary: DataSummary) -> None:
    """The table's usual network, with a gist of the texts. Many classes need more than that."""
    texts = _pooled_texts(document, summary)
    pooled = texts.last
    texts.add("Dense", "gist", units=_GIST)
    if suits_ensemble(summary):
        add_ensemble(chain, summary, beside=texts.last)
        add_disagreement(document.graph, chain.last, summary)
    else:
        if len(summary.feature_shape) > 1:
            chain.add("Flatten", "flatten")
        chain.join("joined", texts.last)
        add_dense(chain, (math.prod(summary.feature_shape),), summary.split_sizes[0])
        add_head(chain, summary)
    if (summary.classes or 0) > _GIST:
        texts.last = pooled
        texts.add("Dense", "text_scores", units=summary.classes)
        chain.combine("Add", "both", texts.last)


def _pooled_texts(document: Document, summary: DataSummary) -> Chain:
    """A chain that gives the features of all text columns, side by side."""
    are_several = len(summary.texts) > 1
    first, *others = (
        _pooled(document, summary, text, f"{number}" * are_several)
        for number, text in enumerate(summary.texts, 1)
    )
    if others:
        first.join("texts", *(other.last for other in others))
    first.add("Dropout", "dropout", rate=_recipe(summary).dropout)
    return first


def _pooled(document: Document, summary: DataSummary, text: TextEncoder, number: str) -> Chain:
    is_alone = len(summary.feature_columns) == 1
    bound = summary.bound(FEATURES, [] if is_alone else [text.name])
    chain, width = Chain(document, f"tokens{number}", bound), _width(summary, text)
    # Small vectors at the start, or a token that training seldom meets would stay loud noise.
    chain.add("Embedding", f"embedding{number}", count=text.count, size=width, init="glorot")
    if rate := _recipe(summary).token_dropout:
        chain.add("Dropout", f"thinned{number}", rate=rate)
    vectors = chain.last
    chain.add("Mean", f"average{number}", axes=(1,))
    average, chain.last = chain.last, vectors
    chain.add("Max", f"strongest{number}", axes=(1,))
    strongest, chain.last = chain.last, average
    chain.join(f"pooled{number}", strongest)
    return chain


def _width(summary: DataSummary, text: TextEncoder) -> int:
    affordable = max(_MOST_NUMBERS_A_ROW // text.length, 1)
    return min(_recipe(summary).width, 1 << affordable.bit_length() - 1)


def _recipe(summary: DataSummary) -> _Recipe:
    classes, rows = summary.classes or 0, summary.split_sizes[0]
    if classes > _FEW_CLASSES:
        return _FOR_MANY_CLASSES
    if len(summary.texts) == len(summary.feature_columns):
        return _FOR_FEW_LABELS if classes and rows < _FEW_ROWS else _FOR_THE_REST
    is_small = classes <= _GIST and rows < _FEW_ROWS_BESIDE_COLUMNS and suits_ensemble(summary)
    return _FOR_A_SMALL_TABLE if is_small else _FOR_THE_REST


def _settings(summary: DataSummary, plain: TrainingSettings) -> TrainingSettings:
    """A short run at a high rate that falls to 0."""
    rows = summary.split_sizes[0]
    batch_size = 16 if rows < 500 else 32 if rows < 4000 else 64 if rows < 50_000 else 128
    steps_per_epoch = math.ceil(rows / batch_size)
    steps = min(max(_USUAL_EPOCHS * steps_per_epoch, _FEWEST_STEPS), _MOST_STEPS)
    epochs = max(steps // steps_per_epoch, _FEWEST_EPOCHS)
    return replace(
        plain,
        optimizer=AdamW(_RATE, weight_decay=_recipe(summary).weight_decay),
        batch_size=batch_size,
        epochs=epochs,
        schedule=CosineDecay(epochs),
        patience=plain.patience and epochs,
    )
