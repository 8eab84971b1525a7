"""The model's answer to one example in words, and the rows that it gets wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError, RunError
from gradloom.core.base.formatting import amount_text
from gradloom.core.data import Dataset
from gradloom.core.document.document import Document
from gradloom.core.document.threshold import confidence_in
from gradloom.core.evaluation.cases import excerpt, fixed_sample
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.evaluation.units import (
    as_used,
    class_labels,
    features_in_own_units,
    in_own_units,
)
from gradloom.core.training.inference.trimming import trimmed
from gradloom.core.training.passes import Passes

_MOST_PLACES_TOLD = 8
_MOST_NUMBERS_COMPARED = 2
_MOST_ROWS_SEARCHED = 10_000
_ELEMENTS_A_ROUND = 1 << 22


@dataclass(frozen=True)
class ExampleAnswer:
    """Such as 'Adelie, called Chinstrap (59%)'."""

    sentence: str
    is_right: bool | None = None
    """None for numbers, and where the true class is not known."""
    text: str | None = None
    """The start of what the example says, if it has text."""


@dataclass(frozen=True, eq=False)
class Mistakes:
    """Wrongly classed rows in their order, or else all rows with the largest error first."""

    rows: Array
    part: str
    are_ranked: bool
    searched: str
    """Such as '69 validation rows and 275 training rows'."""


class _Comparison(NamedTuple):
    """Each array is (rows, places): class indices, or numbers in their own units."""

    actual: Array
    predicted: Array
    confidence: Array | None
    """None for numbers."""
    is_reconstruction: bool

    def errors(self) -> Array:
        if self.confidence is not None:
            return np.asarray((self.predicted != self.actual).mean(1))
        squares = np.square(self.predicted.astype(np.float64) - self.actual)
        return np.asarray(np.sqrt(squares.mean(1)))


class Answerer:
    """Answers examples for one graph and data set, with whatever weights it is then given."""

    def __init__(self, document: Document, dataset: Dataset) -> None:
        self._dataset, self._graph = dataset, document.graph
        self._predictor, self._passes = Predictor(document, "cpu"), Passes("cpu")

    def answer(self, document: Document, example: Example) -> ExampleAnswer:
        return replace(self._answer(document, example), text=excerpt(example.texts(self._dataset)))

    def _answer(self, document: Document, example: Example) -> ExampleAnswer:
        graph, needed = document.graph, self._predictor.needed
        feeds, unfed = example.batch(graph, self._dataset)
        for node_id in needed & unfed.keys():
            raise GraphError(unfed[node_id])
        output = prediction_node(graph)
        assert output is not None
        feeds = trimmed(graph, feeds) if self._dataset.texts else feeds
        result = self._passes.forward(document, feeds, False, skipped=graph.nodes.keys() - needed)
        outputs, rows = result.values[output.id,], [len(feeds[n]) for n in needed & feeds.keys()]
        if not rows or not isinstance(outputs, np.ndarray) or outputs.shape[:1] != (rows[0],):
            raise GraphError(f"'{output.name}' does not give one result for each row.")
        if not np.isfinite(outputs.astype(np.float64)).all():
            raise RunError("The model gives NaN or infinity.")
        compared = self._compare(document, example.arrays(self._dataset), outputs[:1])
        error = amount_text(float(compared.errors()[0]), 3)
        if compared.is_reconstruction:
            return ExampleAnswer(f"Reconstructed with an error of {error} (RMSE)")
        if compared.confidence is not None:
            return self._of_classes(document, compared, example.has_target)
        if example.has_target and (count := compared.actual.size) > _MOST_NUMBERS_COMPARED:
            return ExampleAnswer(f"{count:,} values, off by {error} (RMSE)")
        digits = 4 if compared.actual.size == 1 else 3
        actual, predicted = (
            _listed(
                [amount_text(x, digits) for x in row[0, : _MOST_PLACES_TOLD + 1].tolist()], "; "
            )
            for row in (compared.actual, compared.predicted)
        )
        if example.has_target:
            return ExampleAnswer(f"{actual}, predicted {predicted}")
        return ExampleAnswer(f"Predicted {predicted}")

    def mistakes(self, document: Document) -> Mistakes:
        """Those among the validation rows, or if there are none, among the training rows."""
        predictor, split, searched = Predictor(document, caches=True), self._dataset.split, []
        for part, whole in (("validation", split.validation), ("training", split.training)):
            if not len(rows := fixed_sample(whole, _MOST_ROWS_SEARCHED)):
                continue
            of_whole = f" of {len(whole):,}" * (len(rows) < len(whole))
            searched.append(f"{len(rows):,}{of_whole} {part} row{'s' * (len(whole) > 1)}")
            errors, are_ranked = self._errors(document, predictor, rows)
            order = np.argsort(-errors, kind="stable") if are_ranked else np.arange(len(rows))
            if len(wrong := rows[order[errors[order] > 0]]):
                return Mistakes(wrong, part, are_ranked, " and ".join(searched))
        return Mistakes(np.empty(0, np.int64), "", False, " and ".join(searched))

    def _errors(self, document: Document, predictor: Predictor, rows: Array) -> tuple[Array, bool]:
        """Each row's error, and whether those are amounts."""
        dataset, errors = self._dataset, []
        parts = dataset.selections(document.graph)
        width = dataset.features[0].size * (len(dataset.names.classes) if dataset.tokens else 1)
        size = max(_ELEMENTS_A_ROUND // max(width, 1), 1)
        for start in range(0, len(rows), size):
            arrays = {n: a[rows[start : start + size]] for n, a in dataset.named_arrays.items()}
            outputs = predictor.outputs({n: part.of(arrays) for n, part in parts.items()})
            if not np.isfinite(outputs.astype(np.float64)).all():
                raise RunError("The model gives NaN or infinity, so its mistakes cannot be told.")
            compared = self._compare(document, arrays, outputs)
            errors.append(compared.errors())
        return np.concatenate(errors), compared.confidence is None or bool(dataset.tokens)

    def _compare(
        self, document: Document, arrays: Mapping[str, Array], outputs: Array
    ) -> _Comparison:
        rows = as_used(replace(self._dataset, named_arrays=arrays, naive_forecasts={}), self._graph)
        wanted = rows.features if rows.target is None else rows.target
        actual, confidence = wanted.reshape(len(wanted), -1), None
        if self._predictor.is_classifier:
            chances = self._predictor.probabilities(outputs, outputs[0].size == wanted[0].size)
            if rows.target is None:  # each feature is redrawn as a yes or no
                outputs = chances[..., -1]
            else:
                # A model may score more classes than a file has. As in `predict`, those never win.
                known = len(rows.preprocessing.labels) if rows.preprocessing else 0
                chances = chances.reshape(len(chances), -1, chances.shape[-1])[..., : known or None]
                outputs = document.classify(chances)
                confidence = confidence_in(outputs, chances)
        if outputs.size != actual.size:
            raise GraphError(
                f"The graph gives {outputs[0].size:,} values a row, which cannot be compared "
                f"with the data's {actual[0].size:,}."
            )
        predicted = outputs.reshape(actual.shape)
        if confidence is None:
            convert = features_in_own_units if rows.target is None else in_own_units
            actual, predicted = convert(rows, actual), convert(rows, predicted)
        elif actual.dtype.kind == "f":
            actual = (actual > 0.5).astype(np.int64)
        return _Comparison(actual, predicted, confidence, rows.target is None)

    def _of_classes(
        self, document: Document, compared: _Comparison, has_target: bool
    ) -> ExampleAnswer:
        assert compared.confidence is not None
        actual, predicted = compared.actual[0], compared.predicted[0]
        labels = class_labels(self._dataset, int(max(actual.max(), predicted.max())) + 1)
        if self._dataset.tokens:
            text = "".join(labels[n] for n in actual).replace("␣", " ")
            foreseen = f"{(actual == predicted).sum():,} of {len(actual):,} tokens foreseen"
            return ExampleAnswer(f"{foreseen} in “{text}”")
        truth, answer = (
            _listed([labels[n] for n in row[: _MOST_PLACES_TOLD + 1]], " ")
            for row in (actual, predicted)
        )
        right, remark = int((actual == predicted).sum()), ""
        if len(actual) == 1:
            share = float(compared.confidence[0, 0])
            # Or it would puzzle that the less likely class is the answer.
            why = ", by the threshold" * (document.threshold is not None and share < 0.5)
            remark = f" ({_confidence_text(share)}{why})"
        elif has_target:
            remark = f" ({right:,} of {len(actual):,} right)"
        if not has_target:
            return ExampleAnswer(f"Called {answer}{remark}")
        return ExampleAnswer(f"{truth}, called {answer}{remark}", right == len(actual))


def _confidence_text(share: float) -> str:
    """A model is never quite sure, whatever the rounding."""
    return f"{share:.0%}".replace("100%", ">99%")


def _listed(texts: list[str], separator: str) -> str:
    return separator.join(texts[:_MOST_PLACES_TOLD]) + " …" * (len(texts) > _MOST_PLACES_TOLD)
