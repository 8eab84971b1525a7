"""Runs a graph on one example, for the previews of some of its nodes."""

import math
import time
from collections.abc import Collection, Mapping

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import TARGET
from gradloom.core.data.selection import select
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.evaluation.example import Example
from gradloom.core.graph.keys import Path
from gradloom.core.graph.subgraphs import Extents
from gradloom.core.ir.trees import flatten
from gradloom.core.lowering.input_binding import array_type
from gradloom.core.previews.data_view import DataView
from gradloom.core.previews.kinds import Computed, Subject
from gradloom.core.previews.probe import Probe, Weights
from gradloom.core.previews.records import (
    Preview,
)
from gradloom.core.previews.roles import Roles
from gradloom.core.previews.survey import Survey, data_views, feeds_of
from gradloom.core.previews.tensors import (
    LARGE,
    SMALL,
    Detail,
    is_vector,
)

# About a second of one core. A ResNet-50 at 224 px takes a third of it.
_MOST_WORK = 2.5e10
_MOST_NODES = 10_000
_DEAD_UNIT_SECONDS = 2.0


def node_previews(
    document: Document,
    dataset: Dataset | None,
    example: Example,
    paths: Collection[Path],
    is_enlarged: bool = False,
) -> dict[Path, Preview]:
    """The previews of those nodes that can be computed, in inference mode.

    Without a data set, the Inputs' stored values serve.
    """
    return Previewer(document, dataset).previews(example, paths, is_enlarged)


class Previewer:
    """Previews of one graph on one data set. It keeps its plans between examples and weights."""

    def __init__(self, document: Document, dataset: Dataset | None) -> None:
        self._graph = graph = document.graph
        extents = Extents(graph.subgraphs)
        called = sum(extents.of(node).nodes for node in graph.nodes.values() if node.callees)
        if len(graph.nodes) + called > _MOST_NODES:
            raise GraphError(f"A graph of more than {_MOST_NODES:,} nodes has no previews.")
        self._dataset, self._weights = dataset, Weights(document)
        self._views = {} if dataset is None else data_views(graph, dataset)
        declared = (graph.nodes[node_id].settings["shape"][0] for node_id in self._views)
        self._batch_size = next((length for length in declared if isinstance(length, int)), None)
        self._lowered: tuple[Probe, Roles] | None = None
        self._subjects: dict[Path, Subject | None] = {}
        self._surveys: dict[int, Survey] = {}
        self._surveyed_at = time.monotonic()

    def follow(self, document: Document, is_training: bool = False) -> None:
        """Use the weights and stored values of a document with the same graph.

        During training, dead units are looked for only now and then.
        """
        self._weights.follow(document)
        is_due = not is_training or time.monotonic() > self._surveyed_at + _DEAD_UNIT_SECONDS
        if is_due:
            self._surveyed_at = time.monotonic()
        for survey in self._surveys.values():
            if is_due or survey.plane is not None:
                survey.forget()

    def previews(
        self, example: Example, paths: Collection[Path], is_enlarged: bool = False
    ) -> dict[Path, Preview]:
        arrays = {} if self._dataset is None else example.arrays(self._dataset)
        feeds = self._feeds(arrays)
        probe, roles = self._lower(feeds)
        probe.draw = example.index
        subjects = {path: s for path in paths if (s := self._subject(path, probe, roles))}
        wanted = [value for subject in subjects.values() for value in subject.needs()]
        values = probe.run(feeds, wanted, roles.shown_values)
        detail = LARGE if is_enlarged else SMALL
        survey = self._survey(probe, detail)
        members = [s.member for s in subjects.values() if _is_surveyed(s, roles, survey)]
        computed = Computed(
            self._weights.document,
            probe,
            roles,
            self._views,
            arrays,
            example.has_target,
            values | {value: feeds[node_id] for node_id, value in probe.inputs.items()},
            survey,
            survey.values(members) if survey and members else {},
            detail,
        )
        with np.errstate(all="ignore"):
            made = {path: computed.preview(subject) for path, subject in subjects.items()}
        return {path: preview for path, preview in made.items() if preview is not None}

    def _feeds(self, arrays: Mapping[str, Array]) -> dict[int, Array]:
        """An Input of a fixed batch size gets that many copies of the example."""
        size, fed = self._batch_size or 1, feeds_of(self._graph, self._views, arrays)
        copies = {n: np.broadcast_to(row, (size, *row.shape[1:])) for n, row in fed.items()}
        return input_values(self._weights.document) | copies

    def _lower(self, feeds: Mapping[int, Array]) -> tuple[Probe, Roles]:
        types = {node_id: array_type(array) for node_id, array in feeds.items()}
        if self._lowered is None or self._lowered[0].types != types:
            probe = Probe(self._graph, types, self._weights, _MOST_WORK)
            roles = Roles(self._graph, probe, self._views, self._target(), self._rows(feeds))
            self._lowered, self._subjects, self._surveys = (probe, roles), {}, {}
        return self._lowered

    def _target(self) -> DataView | None:
        if self._dataset is None or self._dataset.target is None:
            return None
        return DataView(self._dataset, select(self._dataset.preprocessing, TARGET, ()))

    def _rows(self, feeds: Mapping[int, Array]) -> int:
        """The length of the batch axis. Stored values have one if it is named, or 1 long."""
        if self._views:
            return self._batch_size or 1
        shapes = ((self._graph.nodes[n].settings["shape"], array) for n, array in feeds.items())
        return next((len(a) for shape, a in shapes if shape and isinstance(shape[0], str)), 0) or 1

    def _survey(self, probe: Probe, detail: Detail) -> Survey | None:
        if self._dataset is None:
            return None
        small = self._surveys.get(SMALL.plane_side)
        side = SMALL.plane_side if small and small.plane is None else detail.plane_side
        if side not in self._surveys:
            self._surveys[side] = Survey(
                self._graph, self._dataset, probe, self._weights, self._batch_size, side
            )
        return self._surveys[side]

    def _subject(self, path: Path, probe: Probe, roles: Roles) -> Subject | None:
        """Of a tuple, the first tensor with a meaning, or else with more than one number."""
        if path not in self._subjects:
            members = [
                Subject(
                    (path, place), value, roles.prediction(value) or roles.attention(path, value)
                )
                for place, value in enumerate(flatten(probe.lowered.results.get(path, ())))
                if probe.can_compute(value)
            ]
            self._subjects[path] = min(
                members,
                key=lambda s: (s.role is None, math.prod(roles.row_shape(s.value)) <= 1),
                default=None,
            )
        return self._subjects[path]


def _is_surveyed(subject: Subject, roles: Roles, survey: Survey | None) -> bool:
    value = subject.value
    if survey is None or value in roles.after_target or roles.input_behind(value) is not None:
        return False
    is_plain = subject.role is None and math.prod(roles.row_shape(value)) > 1
    is_wanted = is_plain or survey.plane is not None
    return is_wanted and roles.has_rows(value) and is_vector(roles.row_shape(value))
