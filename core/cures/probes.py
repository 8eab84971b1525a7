"""Tests the data itself with two simple models: a linear one, and nearest neighbours."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis import Finding
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import listed
from gradloom.core.cures.scoring import Score
from gradloom.core.cures.variants import Variant
from gradloom.core.data import Dataset
from gradloom.core.data.token_bags import TokenBag
from gradloom.core.tasks import Answers, metric_named
from gradloom.core.tasks.skill import (
    Skill,
    accuracy_skill,
    class_weights,
    rmse_skill,
    squared_errors,
)

_MOST_ROWS, _FEWEST_HELD_OUT = 2000, 16
_MOST_ELEMENTS, _FEWEST_ROWS = 1 << 21, 150
_MOST_FEATURES = 512
_MOST_TOKENS = 64
_BAG_LENGTH = 3.0
"""A text counts for as much as nine columns."""
_PICTURE_SIDE = 40
_MOST_TARGETS = 1024
_NEIGHBOURS = (1, 5, 25)
_RIDGES = (1e-3, 1.0)
"""Each is multiplied by the number of rows."""
_LEAST_SKILL, _STRONG_SKILL, _BEYOND_LUCK = 0.05, 0.5, 3
_AMPLE_HELD_OUT, _FOLDS = 1000, 5
_WILD = 0.02


class _Probe(NamedTuple):
    """A simple model's answers for the held-out rows."""

    name: str
    predicted: Array


class DataTest(NamedTuple):
    """What the simple models say of data on which no trial has clearly learned."""

    has_signal: bool
    finding: Finding | None
    """None if the signal is weak, so that the trials may have found as much of it."""


def probe_data(variant: Variant, best: Score) -> DataTest | None:
    """None if they cannot tell. `best` is the best trial's score."""
    if isinstance(variant.data, Dataset) and variant.data.tokens:
        return None  # a text has no labels that could be wrong, and no columns to doubt
    document = variant.document
    trainer = variant.trainer()
    width = sum(array[:1].size for array in variant.arrays.values())
    most_rows = int(np.clip(_MOST_ELEMENTS // max(width, 1), _FEWEST_ROWS, _MOST_ROWS))
    seen, held = (trainer.assess(part, most_rows) for part in ("training", "validation"))
    if not (seen and held and seen.answers and held.answers) or len(held.rows) < _FEWEST_HELD_OUT:
        return None
    graph, arrays = document.graph, variant.arrays
    losses = [loss.id for loss in graph.losses()]
    compared = next(filter(lambda ports: len(ports) == 2, map(graph.parents, losses)), None)
    output = graph.output_node()
    predicting = compared[:1] if compared else [output.id] if output else []
    inputs = graph.ancestors(predicting) & arrays.keys()
    answering = graph.ancestors(compared[1:] if compared else losses) & arrays.keys()
    known, actual = seen.answers.actual, held.answers.actual
    metric = metric_named(held.metric)
    classes = int(max(known.max(), actual.max())) + 1 if metric.scores_classes else 1
    if not inputs or known.shape[1] * classes > _MOST_TARGETS:
        return None
    table = feature_table(variant, inputs, np.append(seen.rows, held.rows))
    actual = np.concatenate([known, actual])
    if not metric.scores_classes:  # a few wild numbers would hide any signal
        actual = actual.clip(*np.quantile(actual, [_WILD, 1 - _WILD], axis=0))
    targets = (
        actual[..., None] == np.arange(classes) if metric.scores_classes else actual[..., None]
    )
    mean = targets[: len(known)].mean(axis=0, keepdims=True)
    flat = targets.reshape(len(actual), -1).astype(np.float64)
    folds = _folds(variant, table, len(known))
    by_fold = [_probes(table[rest], flat[rest], table[fold]) for rest, fold in folds]
    actual = actual[np.concatenate([fold for _, fold in folds])]
    results: list[tuple[Skill, str]] = []
    for parts in zip(*by_fold, strict=False):
        name, predicted = parts[0].name, np.concatenate([part.predicted for part in parts])
        predicted = predicted.reshape(*actual.shape, classes)
        if metric.scores_classes:  # by its lift, so that a rare class can be chosen
            answers = Answers(actual, (predicted / np.maximum(mean, 1e-9)).argmax(-1))
            skill = accuracy_skill(answers, mean.argmax(-1), class_weights(actual))
        else:
            errors = (squared_errors(actual, guess[..., 0]) for guess in (predicted, mean))
            skill = rmse_skill(*errors)
        results.append((skill, name))
    skill, name = max(results, key=lambda result: result[0].value)
    names = [graph.nodes[n].name for n in sorted(answering - inputs)]
    nodes = names or [graph.losses()[0].name]
    if isinstance(variant.data, Dataset) and variant.data.summary.target_columns:
        names = variant.data.summary.target_columns
    target = f"the target {listed(names, 3)}" if names else "the target"
    if skill.value > max(_LEAST_SKILL, _BEYOND_LUCK * skill.standard_error):
        if skill.value < min(best.skill + 2 * best.standard_error, _STRONG_SKILL):
            return DataTest(True, None)
        message = (
            f"No cure was found, but the features do predict {target}: {name} has "
            f"{skill.value:.0%} less error than guessing. Give the doctor more time, or look for "
            "a wrong wire, or a node that loses the features on their way to the loss."
        )
        return DataTest(True, Finding("learnable-data", "info", nodes, message, None, "observed"))
    message = (
        f"These features do not predict {target}: on {len(actual):,} held-out rows, a linear "
        "model and nearest neighbours do no better than guessing either. Check that each label "
        "still belongs to its row, and that the right columns are used."
    )
    finding = Finding("uninformative-features", "warning", nodes, message, None, "observed")
    return DataTest(False, finding)


def _folds(variant: Variant, table: Array, training: int) -> list[tuple[Array, Array]]:
    """The rows to fit and to test. Where few are held out, each independent row has its turn."""
    rows, data = np.arange(len(table)), variant.data
    is_linked = isinstance(data, Dataset) and (
        (data.partition is not None and not data.partition.is_usual)
        or (data.preprocessing is not None and data.preprocessing.window > 0)
    )
    kinds = np.unique(table, axis=0, return_inverse=True)[1].ravel()  # equal rows stay together
    if is_linked or len(rows) - training >= _AMPLE_HELD_OUT or kinds.max() < _FEWEST_HELD_OUT:
        return [(rows[:training], rows[training:])]
    turn = np.random.default_rng(0).permutation(kinds.max() + 1)[kinds] % _FOLDS
    return [(rows[turn != fold], rows[turn == fold]) for fold in range(_FOLDS)]


def feature_table(variant: Variant, inputs: Collection[int], rows: Array) -> Array:
    """These rows of these Inputs as one table of standardised columns, projected if very wide."""
    parts, bags, data = [], [], variant.data
    stats = data.summary.input_stats(variant.document.graph) if isinstance(data, Dataset) else {}
    for node_id in sorted(inputs):
        part = _thinned(variant.arrays[node_id], rows).reshape(len(rows), -1)
        if node_id in stats and (padding := stats[node_id].padding) is not None:
            bags.append(TokenBag.fit(part, padding, _MOST_FEATURES).matrix(part))
            continue
        is_tokens = part.dtype.kind in "iu" and part.min() >= 0 and part.max() < _MOST_TOKENS
        if is_tokens and part.shape[1] <= _MOST_FEATURES:  # their numbers need mean nothing
            parts.append((part[..., None] == np.arange(part.max() + 1)).reshape(len(rows), -1))
        parts.append(part)
    table = np.nan_to_num(
        np.hstack([np.empty((len(rows), 0)), *parts], dtype=np.float32), posinf=0, neginf=0
    )
    table -= table.mean(axis=0, dtype=np.float64)
    deviations = table.std(axis=0, dtype=np.float64)
    table /= np.where(deviations > 0, deviations, 1)
    if table.shape[1] > _MOST_FEATURES:
        shape = table.shape[1], _MOST_FEATURES
        projection = np.random.default_rng(0).standard_normal(shape, np.float32)
        table = table @ projection / np.sqrt(table.shape[1])
    # Rare tokens are not blown up as columns are, or they would rule every distance.
    texts = [_BAG_LENGTH * (bag - bag.mean(axis=0)) for bag in bags]
    return np.hstack([table, *texts], dtype=np.float64)


def _thinned(array: Array, rows: Array) -> Array:
    """These rows. Large pictures keep only every so many pixels."""
    step = min(array.shape[2:]) // _PICTURE_SIDE if array.ndim == 4 else 1
    if step <= 1:
        return np.asarray(array[rows])
    return np.stack([array[row : row + 1][0, :, ::step, ::step].copy() for row in rows.tolist()])


def _probes(training: Array, targets: Array, held_out: Array) -> list[_Probe]:
    """What the simple models predict. `targets` is (rows, values), with classes as one-hot."""
    rows, width = training.shape
    mean = targets.mean(axis=0)
    gram, moments = training.T @ training, training.T @ (targets - mean)
    found = [
        _Probe("a linear model", held_out @ np.linalg.solve(gram + shrink, moments) + mean)
        for shrink in (ridge * rows * np.eye(width) for ridge in _RIDGES)
    ]
    distances = (training**2).sum(axis=1) - 2 * held_out @ training.T
    nearest = np.argsort(distances, axis=1)
    return found + [
        _Probe("a nearest-neighbour model", targets[nearest[:, :count]].mean(axis=1))
        for count in _NEIGHBOURS
        if count < rows
    ]
