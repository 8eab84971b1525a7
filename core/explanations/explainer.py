"""Explains a model's answers in its owner's terms: columns, labels, units and pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Self

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, GraphError, RunError
from gradloom.core.base.formatting import counted
from gradloom.core.data import Dataset
from gradloom.core.data.encoders import DateEncoder, Encoder, OneHotEncoder
from gradloom.core.data.encoders.transforms import Affine
from gradloom.core.data.encoding import FEATURES, TARGET, as_encoders, unscaled
from gradloom.core.data.new_rows import feature_inputs
from gradloom.core.data.selection import Selection, select_for
from gradloom.core.data.summary import DataNames, input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.explanations import pictures, sounds
from gradloom.core.explanations.columns import Columns, Feeds, is_float
from gradloom.core.explanations.contributions import Attribution
from gradloom.core.explanations.importance import MOST_ROWS, permutation_importance
from gradloom.core.explanations.network import Network
from gradloom.core.explanations.records import (
    Answer,
    Contributions,
    ExplainedText,
    Explanation,
    Focus,
    Heat,
    Importance,
    Method,
)
from gradloom.core.lowering.input_binding import fit_rows

Texts = Mapping[str, str]

_NO_TEXTS: Texts = MappingProxyType({})
_TYPICAL_ROWS = 32
_RECONSTRUCTION_ERROR = ("reconstruction error",)


class Explainer:
    """The explainer of one graph on one kind of data. It keeps its plans between questions."""

    def __init__(
        self,
        document: Document,
        predictor: Predictor,
        sample: Feeds,
        fitted: Preprocessing | None,
        names: DataNames,
    ) -> None:
        """The `sample` tells what is typical, where the preprocessing does not."""
        graph = self._graph = document.graph
        self._selections = fed_inputs(document, predictor, fitted)
        sample = fit_rows(graph, sample)
        encoders = {node_id: part.encoders for node_id, part in self._selections.items()}
        self.network = Network(document, predictor, sample)
        has_several = _has_arrays_by_name(document, predictor)
        input_names = {n: graph.nodes[n].name for n in sample} if has_several else None
        self.columns = Columns(sample, encoders, fitted, names.features, input_names)
        self._typical = {n: _typical(rows, encoders[n]) for n, rows in sample.items()}
        self._target_name = names.target
        places, classes = self.network.places, self.network.classes
        self._known_classes = min(len(names.classes), classes) if fitted else classes
        unnamed = map(("class {}" if names.classes else "{}").format, range(classes))
        self.labels = (*names.classes, *list(unnamed)[len(names.classes) :])[:classes]
        self.labels = self.labels if classes > 1 else ()
        """Empty unless the model predicts classes."""

        seen, feeds = graph.ancestors(loss.id for loss in graph.losses()), input_feeds(graph)
        targets = [n for n in seen if feeds.get(n) == TARGET and (not fitted or fitted.targets)]
        targets = [n for n in targets if n not in sample]
        self.target = select_for(fitted, graph.nodes[min(targets)], TARGET) if targets else None
        """What the loss compares the answers with."""
        if self.target is None and fitted is not None and fitted.targets and not seen:
            self.target = Selection(TARGET, as_encoders(fitted.targets))
        sizes = [rows[0].size for rows in sample.values()]
        self._redraws = self.target is None and bool(seen) and sizes == [places] and classes <= 2
        scaled = [] if self.target is None or self.labels else self.target.encoders
        horizon = fitted.steps_forecast if fitted else 1
        scaled = [*scaled] * horizon
        self._units = scaled if sum(e.width for e in scaled) == places else []
        self._units = [encoder for encoder in self._units if not encoder.classes]
        self.places = _place_names(self._units, names.target, places)
        if fitted is not None and horizon > 1 and places == horizon * len(fitted.targets):
            steps = (counted(step, "step") for step in range(1, horizon + 1))
            self.places = tuple(f"{t.name}, {s} ahead" for s in steps for t in fitted.targets)
        """The name of each of a row's answers."""

    @classmethod
    def of(cls, document: Document, dataset: Dataset) -> Self:
        predictor, fitted = Predictor(document), dataset.preprocessing
        rows = dataset.split.training if len(dataset.split.training) else np.arange(1)
        rows = fixed_sample(rows, _TYPICAL_ROWS if fitted else MOST_ROWS)
        arrays = {name: array[rows] for name, array in dataset.named_arrays.items()}
        selections = fed_inputs(document, predictor, fitted)
        sample = {node_id: part.of(arrays) for node_id, part in selections.items()}
        return cls(document, predictor, sample, fitted, dataset.names)

    def feeds(self, arrays: Mapping[str, Array]) -> dict[int, Array]:
        """What the Inputs get of a data set's arrays."""
        return fit_rows(self._graph, {n: part.of(arrays) for n, part in self._selections.items()})

    def explain(self, row: Feeds, focus: Focus, texts: Texts = _NO_TEXTS) -> Explanation:
        """Explain a batch of one in the way that suits it."""
        if self.columns.pixels is None:
            return self.contributions(row, focus, texts)
        return self.heat(row, focus)

    def answers(self, feeds: Feeds) -> Array:
        """(rows, places, classes), as probabilities or in the target's units."""
        answers = self.network.answers(feeds)
        if not np.isfinite(answers).all():
            raise RunError("The model gives NaN or infinity, so there is no answer to explain.")
        return self._in_units(answers[..., 0])[..., None] if self._units else answers

    def contributions(self, row: Feeds, focus: Focus, texts: Texts = _NO_TEXTS) -> Contributions:
        """`texts` has the row's text columns as they were written."""
        columns = self.columns
        if self._redraws:
            answer, errors = self._reconstruction_errors(row)
            totals = columns.totals(dict.fromkeys(row, errors / errors.size))
            return self._ranked(row, totals, answer, "reconstruction error")
        answer = self._answer(row, focus)
        attribution = Attribution(self.network, columns, answer.place, answer.label)
        totals, method, passages = attribution.of(row, self._typical, texts)
        if not np.isfinite(totals).all():
            raise RunError("The model gives NaN or infinity between this row and a typical one.")
        zero, one = self._in_units(np.outer([0, 1], np.ones(len(self.places))))[:, answer.place]
        scale = float(one - zero)
        passages = [
            replace(p, words=tuple(w._replace(value=w.value * scale) for w in p.words))
            for p in passages
        ]
        return self._ranked(row, totals * scale, answer, method, passages)

    def heat(self, row: Feeds, focus: Focus) -> Heat:
        if (pixels := self.columns.pixels) is None:
            raise DataError("The rows of this model's data are not pictures.")
        sound, (node_id, values) = self.columns.sound, next(iter(row.items()))
        if sound is None:
            picture, extent = (
                pictures.as_bytes(self.columns.in_own_units(node_id, values)[pixels]),
                "",
            )
        else:
            picture, extent = sound.picture(values), sound.extent
        if self._redraws:
            answer, errors = self._reconstruction_errors(row)
            heat = pictures.scaled_to_one(errors[pixels].sum(0))
            return Heat(answer, "reconstruction error", picture, heat, extent=extent)
        answer = self._answer(row, focus)
        if sound is not None:
            cells = sounds.cell_contributions(self.network, sound, row, answer.place, answer.label)
            heat = pictures.scaled_to_one(np.maximum(sounds.blurred(cells)[::-1], 0))
            return Heat(answer, "integrated gradients", picture, heat, extent=extent)
        gradients, maps = self.network.score_gradients(row, answer.place, answer.label)
        if maps is not None and min(maps.values.shape[1:]) >= pictures.LEAST_MAP_SIDE:
            method, heat = pictures.class_activation(maps.values, maps.gradient)
            # A blank map is a fair answer only for a class that the model has not chosen.
            if heat.any() or answer.label != answer.predicted:
                return Heat(answer, method, picture, heat, maps.node)
        gradient = sum((g.ravel() for g in gradients.values()), np.zeros(pixels.size))
        return Heat(answer, "saliency", picture, pictures.saliency(gradient[pixels]))

    def importance(self, feeds: Feeds, target: Array | None, work: int) -> Importance:
        """Over these rows. Without their encoded `target`, by how far the answers move."""
        if target is not None:
            target = self._in_units(target.reshape(len(target), -1))
        name = "" if self.labels else self._target_name
        return permutation_importance(
            self.network, self.columns, self.answers, feeds, target, name, work
        )

    def importance_over(self, dataset: Dataset, rows: Array, work: int) -> Importance:
        rows = fixed_sample(rows, MOST_ROWS)
        arrays = {name: array[rows] for name, array in dataset.named_arrays.items()}
        target = None if self.target is None else self.target.of(arrays)
        return self.importance(self.feeds(arrays), target, work)

    def _in_units(self, encoded: Array) -> Array:
        return unscaled(self._units, encoded) if self._units else encoded

    def _answer(self, row: Feeds, focus: Focus) -> Answer:
        """A focus that an edit has left out of range gives way to the usual one."""
        place = focus.place if focus.place < len(self.places) else 0
        values = self.answers(row)[0, place]
        predicted = int(self.network.classify(values[: self._known_classes or None]))
        label = focus.label if focus.label is not None and focus.label < len(values) else predicted
        return Answer(float(values[label]), self.places, place, self.labels, label, predicted)

    def _reconstruction_errors(self, row: Feeds) -> tuple[Answer, Array]:
        """The mean squared error, and each element's own, in the units that the model works in."""
        (original,) = row.values()
        errors = np.square(self.answers(row)[0, :, -1] - original.astype(np.float64).ravel())
        return Answer(float(errors.mean()), _RECONSTRUCTION_ERROR), errors

    def _ranked(
        self,
        row: Feeds,
        totals: Array,
        answer: Answer,
        method: Method,
        passages: Sequence[ExplainedText] = (),
    ) -> Contributions:
        order = np.argsort(-np.abs(totals.sum(1)), kind="stable")
        names, texts = self.columns.names, self.columns.texts(row)
        for passage in passages:
            texts[names.index(passage.column)] = passage.text
        return Contributions(
            answer,
            answer.value - float(totals.sum()),
            method,
            tuple(names[column] for column in order),
            tuple(texts[column] for column in order),
            totals[order],
            self.columns.steps_ahead,
            tuple(passages),
        )


def fed_inputs(
    document: Document, predictor: Predictor, fitted: Preprocessing | None
) -> dict[int, Selection]:
    """What each Input that the output depends on takes of the data."""
    graph = document.graph
    if _has_arrays_by_name(document, predictor):
        nodes = feature_inputs(document, predictor.needed)
        return {node.id: Selection(node.name) for node in nodes}
    feeds = {n: feed for n, feed in input_feeds(graph).items() if n in predictor.needed}
    if not feeds:
        raise GraphError("The output does not depend on any Input that the data feeds.")
    for node_id, feed in feeds.items():
        if feed != FEATURES and (fitted is None or fitted.targets):
            name = graph.nodes[node_id].name
            raise GraphError(f"The output depends on the target, '{name}'.", [name])
    return {node_id: select_for(fitted, graph.nodes[node_id], FEATURES) for node_id in feeds}


def _has_arrays_by_name(document: Document, predictor: Predictor) -> bool:
    """Whether a file gives each of several Inputs its own array or column."""
    if document.data_source is not None or document.preprocessing is not None:
        return False
    inputs = [node for node in document.graph.of_type("Input") if node.id in predictor.needed]
    return len(inputs) > 1 and not any(node.settings["feed"] for node in inputs)


def _typical(rows: Array, encoders: Sequence[Encoder]) -> Array:
    """The mean in training as a batch of one. Integers have none, so some rows stand for it."""
    if not is_float(rows):
        return rows[np.random.default_rng(0).permutation(len(rows))[:_TYPICAL_ROWS]]
    means = [mean for mean in map(_encoded_mean, encoders) if mean is not None]
    if not encoders or len(means) < len(encoders):
        return np.asarray(rows.astype(np.float64).mean(0, keepdims=True))
    return np.resize(np.concatenate(means), (1, *rows.shape[1:]))  # once for each step


def _encoded_mean(encoder: Encoder) -> Array | None:
    if isinstance(encoder, OneHotEncoder):
        total = np.add(encoder.counts, np.multiply(encoder.missing, encoder.transform.missing_row))
        return np.asarray(total / max(sum(encoder.counts) + encoder.missing, 1))
    if isinstance(encoder, DateEncoder):
        return encoder.usual_row
    return np.zeros(encoder.width) if isinstance(encoder.transform, Affine) else None


def _place_names(targets: Sequence[Encoder], target_name: str, count: int) -> tuple[str, ...]:
    if len(targets) == count:
        return tuple(target.name for target in targets)
    if count == 1:
        return (target_name or "the output",)
    return tuple(f"answer {number}" for number in range(1, count + 1))
