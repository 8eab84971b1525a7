"""Chooses the kind of preview that suits each computed value."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import required_value
from gradloom.core.document.threshold import confidence_in
from gradloom.core.evaluation.units import in_own_units
from gradloom.core.graph.keys import Path
from gradloom.core.ir.program import Value
from gradloom.core.previews import answers
from gradloom.core.previews.data_view import DataView, as_picture, black_and_white, upright
from gradloom.core.previews.probe import Probe
from gradloom.core.previews.records import (
    AttentionMaps,
    DecisionMap,
    FeatureMaps,
    Pictures,
    Preview,
    Tokens,
    UnitPlanes,
)
from gradloom.core.previews.roles import Attention, Prediction, Roles
from gradloom.core.previews.survey import Member, Survey
from gradloom.core.previews.tensors import (
    LARGE,
    Detail,
    block_starts,
    by_shape,
    filters_of,
    lone_value,
    not_finite,
    shrunk,
    value_text,
)


@dataclass(frozen=True)
class Subject:
    """The tensor that a node shows, and what it is."""

    member: Member
    value: Value
    role: Prediction | Attention | None

    def needs(self) -> Iterator[Value]:
        yield self.role.weights if isinstance(self.role, Attention) else self.value
        if isinstance(self.role, Prediction) and isinstance(self.role.truth, Value):
            yield self.role.truth


def _classes(targets: Array) -> Array:
    return np.asarray(np.rint(np.nan_to_num(targets.ravel().astype(np.float64))).astype(np.int64))


@dataclass(eq=False)
class Computed:
    """All that has been computed for one example, from which its previews are made."""

    document: Document
    probe: Probe
    roles: Roles
    views: Mapping[int, DataView]
    arrays: Mapping[str, Array]
    has_target: bool
    values: Mapping[Value, Array]
    survey: Survey | None
    surveyed: Mapping[Member, Array]
    detail: Detail

    def preview(self, subject: Subject) -> Preview | None:
        (path, _), value, role = subject.member, subject.value, subject.role
        if value in self.roles.after_target and not self.has_target:
            return lone_value("unknown")
        if next(subject.needs()) not in self.values:
            return None
        if isinstance(role, Attention):
            return self._attention(role)
        if (view := self.roles.sample_view(value)) and np.isfinite(self.values[value]).all():
            return view.preview(self.values[value][0].reshape(view.shape), self.detail)
        row = self._row(value)
        if role is not None and row.size and (answer := self._answer(subject, role, row)):
            return answer
        if (node_id := self.roles.input_behind(value)) is not None:
            return self._input(node_id, row)
        if self.document.graph.node(path[-1]).is_loss and row.size == 1:
            return lone_value(value_text(row.item(), 3), "loss")
        preview = self._units(subject, self._unpadded(value, row))
        if isinstance(preview, FeatureMaps) and self.detail is LARGE:
            return replace(preview, filters=self._filters(path))
        return preview

    def _row(self, value: Value) -> Array:
        array = self.values[value]
        return np.asarray(array[0]) if self.roles.has_rows(value) else array

    def _unpadded(self, value: Value, row: Array) -> Array:
        """A text's (steps, features) without the steps that are padding."""
        if row.ndim != 2 or (node_id := self.roles.tokens_of(value, value, len(row))) is None:
            return row
        if node_id not in self.views or not self.roles.has_rows(value):
            return row
        return row[
            : max(len(self.views[node_id].unpadded(self._row(self.probe.inputs[node_id]))), 2)
        ]

    def _data(self, view: DataView) -> Array:
        return np.asarray(view.selection.of(self.arrays)[0])

    def _input(self, node_id: int, row: Array) -> Preview:
        """An Input, or a node that hands it on. One that flattens a picture shows as units."""
        own = self.roles.row_shape(self.probe.inputs[node_id])
        if (view := self.views.get(node_id)) is not None:
            is_known = row.ndim > 1 or len(own) <= 1
            return (
                view.preview(self._data(view), self.detail)
                if is_known
                else by_shape(row, self.detail)
            )
        if row.ndim == 3 and row.dtype.kind in "fu" and (pixels := upright(row)) is not None:
            return Pictures((as_picture(pixels, *black_and_white(pixels), self.detail),))
        return by_shape(row, self.detail)

    def _follows_noise(self, subject: Subject) -> bool:
        node_id = subject.member[0][-1]
        scope = self.document.graph.owner_of(node_id)
        return any(scope.nodes[n].type.startswith("Random") for n in scope.ancestors([node_id]))

    def _units(self, subject: Subject, row: Array) -> Preview:
        many = self.surveyed.get(subject.member)
        if many is None or self.survey is None:
            return by_shape(row, self.detail)
        count, plane = len(self.survey.rows), self.survey.plane
        is_dead = np.count_nonzero(many[:count], axis=0) == 0
        if is_dead.all() and self._follows_noise(subject):  # which is 0 outside of training
            is_dead[:] = False
        if plane is None or row.dtype.kind != "f" or not np.isfinite(row).any():
            return by_shape(row, self.detail, is_dead)
        # Half as fine as the decision map, since many share its room.
        grid = many[count:, : self.detail.maps].reshape(plane.side, plane.side, -1)
        planes = ((grid[::2, ::2] + grid[1::2, 1::2]) / 2).transpose(2, 0, 1)
        is_dead = is_dead[: len(planes)] & (row.ravel()[: len(planes)] == 0)
        return UnitPlanes(np.ascontiguousarray(planes, np.float32), row.size, self._point, is_dead)

    @cached_property
    def _point(self) -> tuple[float, float]:
        assert self.survey is not None
        return self.survey.point(self.arrays)

    def _filters(self, path: Path) -> Array | None:
        leaf = self.probe.lowered.leaves_at.get(path, {}).get("weight")
        if leaf is None or leaf.type.rank != 4:
            return None
        return filters_of(required_value(self.document, leaf), self.detail)

    def _attention(self, attention: Attention) -> Preview:
        weights = self.values[attention.weights]
        if weights.ndim > 2 and self.roles.has_rows(attention.weights):
            weights = weights[0]
        if not np.isfinite(weights).any():
            return not_finite(weights)
        heads, side = weights.reshape(-1, *weights.shape[-2:]), self.detail.matrix_side
        queries, down = self._tokens(attention.queries, attention.keys, heads.shape[1])
        keys, across = self._tokens(attention.keys, attention.queries, heads.shape[2])
        shown = shrunk(heads[: self.detail.maps, :down, :across], side)
        return AttentionMaps(shown, queries, keys, len(heads))

    def _tokens(self, own: Value, other: Value, length: int) -> tuple[tuple[str, ...], int]:
        """The tokens, or else the steps' numbers, and how many steps come before any padding.

        Of a long row, it has the first of each block.
        """
        node_id = self.roles.tokens_of(own, other, length)
        row = np.arange(1, length + 1) if node_id is None else self._row(self.probe.inputs[node_id])
        view = None if node_id is None else self.views.get(node_id)
        length = max(len(view.unpadded(row)), 1) if view else length
        shown = row[block_starts(length, self.detail.matrix_side)]
        if view and view.text_encoder:
            return Tokens.of(view.text_encoder.tokenizer, shown).pieces, length
        return tuple(map(str, shown.tolist())), length

    def _truth(self, prediction: Prediction) -> Array | None:
        truth = prediction.truth
        if isinstance(truth, DataView):
            return self._data(truth) if self.has_target or not truth.is_target else None
        is_known = self.has_target or truth not in self.roles.after_target
        return self._row(truth) if truth is not None and truth in self.values and is_known else None

    def _answer(self, subject: Subject, prediction: Prediction, row: Array) -> Preview | None:
        """None where the value is better shown by its shape."""
        if prediction.kind == "numbers":
            return self._numbers(subject, prediction, row)
        if row.squeeze().ndim > (2 if prediction.kind == "classes" else 1):
            return None  # a class for each pixel
        are_probabilities = self.roles.holds_probabilities(prediction.value)
        is_output = subject.member[0] == self.roles.output
        if subject.member in self.surveyed and not (are_probabilities or is_output):
            return None
        if row.ndim < -prediction.class_axis and prediction.kind == "classes":
            return None  # its loss takes the rows for the classes
        probabilities = answers.class_probabilities(row, prediction, are_probabilities)
        if not np.isfinite(probabilities).all():
            return not_finite(row)
        labels = answers.labels_of(prediction, probabilities.shape[1])
        truth, actual = self._truth(prediction), None
        if truth is not None and truth.size == len(probabilities):
            view = prediction.truth
            actual = _classes(view.in_own_units(truth) if isinstance(view, DataView) else truth)
        predicted = self.document.classify(probabilities)
        if is_output and len(probabilities) > 1:
            return answers.chosen_classes(predicted, actual, labels, self.detail)
        if is_output and (many := self._over_plane(subject, prediction)) is not None:
            shares = answers.class_probabilities(many, prediction, are_probabilities)
            answer = f"{labels[predicted[0]]} ({probabilities[0, predicted[0]]:.0%})"
            cells = self.document.classify(shares)
            return self._decision_map(cells, confidence_in(cells, shares), tuple(labels), answer)
        is_raw = not are_probabilities and prediction.kind == "classes"
        scores = answers.class_scores(row, prediction) if is_raw else None
        return answers.likeliest_classes(
            probabilities, predicted, scores, actual, labels, self.detail
        )

    def _numbers(self, subject: Subject, prediction: Prediction, row: Array) -> Preview | None:
        if not np.isfinite(row).all():
            return not_finite(row)
        view = prediction.truth if isinstance(prediction.truth, DataView) else None
        truth = self._truth(prediction)
        if prediction.truth is None or (truth is not None and truth.size != row.size):
            return None
        if view is not None and view.size != row.size:
            return None
        is_output, past = subject.member[0] == self.roles.output, None
        if view is not None and view.is_target and is_output:
            if (many := self._over_plane(subject, prediction)) is not None:
                answer = value_text(view.in_own_units(row).item())
                return self._decision_map(view.in_own_units(many), None, (), answer)
            pasts = (own.past_of(view, self._data(own)) for own in self.views.values())
            past = next((found for found in pasts if found is not None), None)
        return answers.beside_truth(row, truth, view, past, self.detail)

    def _over_plane(self, subject: Subject, prediction: Prediction) -> Array | None:
        """The values for the sample and the grid, if they answer the plane's target."""
        truth, many = prediction.truth, self.surveyed.get(subject.member)
        is_of_target = isinstance(truth, DataView) and truth.is_target and truth.size == 1
        shape = self.roles.row_shape(subject.value)
        if many is None or not is_of_target or many.shape[1] != math.prod(shape):
            return None
        return many.reshape(-1, *shape)

    def _decision_map(
        self, predicted: Array, confidence: Array | None, labels: tuple[str, ...], answer: str
    ) -> DecisionMap:
        survey = self.survey
        assert survey is not None
        assert survey.plane is not None
        assert survey.dataset.target is not None
        features, actual = survey.dataset.features[survey.rows], survey.dataset.target[survey.rows]
        actual = in_own_units(survey.dataset, actual.reshape(-1, 1))
        actual = _classes(actual).clip(0, len(labels) - 1) if labels else actual
        predicted = predicted.astype(np.int32 if labels else np.float32)
        confidence = None if confidence is None else confidence.astype(np.float32)
        surface = survey.plane.surface(features, actual, predicted, confidence, labels)
        return DecisionMap(surface, self._point, answer)
