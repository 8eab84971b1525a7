"""Places a fixed sample of rows by their values on one wire."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GradloomError, GraphError, RunError
from gradloom.core.base.formatting import counted
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import TARGET, feed_encoders
from gradloom.core.document.document import Document
from gradloom.core.evaluation.cases import Cases, fixed_sample
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.results import Part
from gradloom.core.evaluation.units import as_used, class_labels, in_own_units
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.previews.records import Preview
from gradloom.core.previews.wire_map.decoder import Decoder
from gradloom.core.previews.wire_map.plan import (
    TensorPlan,
    feeds_of,
    fixed_batch,
    lower_for,
    tensors_at,
)
from gradloom.core.previews.wire_map.projection import Projection, principal_plane
from gradloom.core.previews.wire_map.records import MappedRows, WireMap

_MOST_ROWS, _FEWEST_ROWS = 1000, 50
# A large model gets fewer rows, so that a map computes about this many values on its way.
_MOST_COMPUTED = 1 << 27
_MOST_COLUMNS = 8192
# Primes that no layer is likely to have as a length, so that the axis of the rows can be told.
_BATCH_SIZES = 61, 7
_BATCH_ELEMENTS = 1 << 19
_THUMBNAIL_SIDE = 64
# The first value of a larger target, such as a mask, says too little to colour a row by.
_MOST_TARGET_PLACES = 64
_JITTER = 0.3
# The squares of larger values would overflow.
_LARGEST = 1e150


class Mapper:
    """The map of one wire, for as long as the graph and the data stay the same.

    Its methods take the document with the present weights, and a `version` that changes with them.
    """

    def __init__(self, document: Document, dataset: Dataset, path: Path, member: int = 0) -> None:
        graph = document.graph
        if not all(map(graph.holds, path)):
            raise GraphError("The node is no longer in the graph.")
        self._dataset, self._path, self._name = dataset, path, graph.name_of(path)
        self._graph, self._needed = graph, graph.ancestors(path[:1])
        many, few = _BATCH_SIZES
        is_small = many * dataset.features[0].size <= _BATCH_ELEMENTS
        self._size = fixed_batch(graph, self._needed) or (many if is_small else few)
        feeds = self._feeds(dataset.named_arrays, np.zeros(self._size, np.intp))
        lowered = lower_for(document, feeds, self._needed)
        tensors = tensors_at(lowered, graph, path)
        self._members, self._member = len(tensors), min(member, len(tensors) - 1)
        wire = tensors[self._member]
        self._plan = TensorPlan(lowered, lowered.builder.ops, wire, document.training.device)
        read = {leaf.key for leaf in self._plan.leaves}
        self._fed = {n: lowered.leaves[LeafKey(n)].variable for n in feeds if LeafKey(n) in read}
        if not self._fed:
            raise GraphError(f"'{self._name}' does not depend on the data, so it has no map.")
        if self._size not in wire.shape or not wire.type.size:
            raise GraphError(f"'{self._name}' has no values for each row, so it has no map.")
        self._row_axis, self._width = wire.shape.index(self._size), wire.type.size // self._size
        self._columns = fixed_sample(np.arange(self._width), _MOST_COLUMNS)
        computed = sum(result.type.size for op in self._plan.ops for result in op.results)
        affordable = _MOST_COMPUTED * self._size // computed
        self.rows = _rows(document, dataset, min(max(affordable, _FEWEST_ROWS), _MOST_ROWS))
        self._decoder = self._make_decoder(document)
        self._version: int | None = None
        self._projection: Projection | None = None
        self._points = np.full((len(self.rows.indices), 2), np.nan)

    def map(self, document: Document, version: int, example: Example) -> WireMap:
        self._update(document, version)
        return WireMap(
            self._name,
            self._members,
            self._width,
            self.rows,
            self._points,
            self._axes(),
            self._note(),
            self._locate(document, version, example),
            self._decoder if isinstance(self._decoder, str) else "",
        )

    def output_at(self, document: Document, version: int, point: tuple[float, float]) -> Array:
        """What the later nodes make of a point. Off a PCA's plane, the values are their mean."""
        if isinstance(self._decoder, str):
            raise GraphError(self._decoder)
        row = np.array(point[: self._width])
        if self._width > 2:
            if self._projection is None:
                self._update(document, version)
            assert self._projection is not None
            row = self._projection.row_at(row)
        return self._decoder.output(document, version, row)

    def decode(self, document: Document, version: int, point: tuple[float, float]) -> Preview:
        output = self.output_at(document, version, point)
        assert isinstance(self._decoder, Decoder)
        return self._decoder.preview(document, output)

    def _make_decoder(self, document: Document) -> Decoder | str:
        if self._width > _MOST_COLUMNS:
            return f"The wire has more than {_MOST_COLUMNS:,} values a row."
        try:
            return Decoder(document, self._dataset, self._path, self._member, self._row_axis)
        except GradloomError as error:
            return str(error)

    def _feeds(self, arrays: Mapping[str, Array], rows: Array) -> dict[int, Array]:
        batch = {name: array[rows] for name, array in arrays.items()}
        return feeds_of(self._graph, self._dataset, batch, self._needed)

    def _values(
        self, document: Document, version: int, arrays: Mapping[str, Array], rows: Array
    ) -> Array:
        """These rows on the wire, as (rows, columns). One that is not all finite is all NaN."""
        batches = []
        for start in range(0, len(rows), self._size):
            feeds = self._feeds(arrays, np.resize(rows[start : start + self._size], self._size))
            given = {variable: feeds[node_id] for node_id, variable in self._fed.items()}
            batch = np.moveaxis(self._plan.run(document, version, given), self._row_axis, 0)
            batches.append(batch.reshape(self._size, -1).take(self._columns, 1))
        values: Array = np.concatenate(batches)[: len(rows)].astype(np.float64)
        values[~(np.abs(values) < _LARGEST).all(1)] = np.nan
        return values

    def _update(self, document: Document, version: int) -> None:
        if version == self._version:
            return
        values = self._values(document, version, self._dataset.named_arrays, self.rows.indices)
        is_finite = ~np.isnan(values[:, 0])
        if not is_finite.any():
            raise RunError(f"'{self._name}' is NaN or infinity for every row, so it has no map.")
        if self._width > 2:
            projection = principal_plane(values if is_finite.all() else values[is_finite])
            values = projection.place(values)
            if (both := is_finite & ~np.isnan(self._points[:, 0])).any():
                turned = projection.turned_towards(values[both], self._points[both])
                values, projection = values @ projection.axes @ turned.axes.T, turned
            self._projection = projection
        elif self._width == 1:
            values = np.column_stack([values, np.where(is_finite, self._heights, np.nan)])
        self._points, self._version = values, version

    @cached_property
    def _heights(self) -> Array:
        """What a lone value is drawn against. The rows of a class are spread over a band."""
        rows = self.rows
        if rows.targets is None:
            return rows.indices + 1.0
        spread = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(rows.targets))
        return rows.targets + spread * bool(rows.labels)

    def _locate(self, document: Document, version: int, example: Example) -> tuple[float, float]:
        places = np.flatnonzero(self.rows.indices == example.index)
        if len(places) and not example.own:
            x, y = self._points[places[0]].tolist()
            return x, y
        arrays = example.arrays(self._dataset)
        try:
            values = self._values(document, version, arrays, np.zeros(1, np.intp))
        except GradloomError:  # a made-up example is no reason to hide the rows
            return math.nan, math.nan
        place = values if self._projection is None else self._projection.place(values)
        x, y = np.append(place, math.nan)[:2].tolist()
        return x, y

    def _axes(self) -> tuple[str, str]:
        if self._projection is not None:
            first, second = self._projection.shares(self._points[~np.isnan(self._points[:, 0])])
            return f"PCA 1 · {first:.0%} of variance", f"PCA 2 · {second:.0%} of variance"
        if self._width == 2:
            return f"{self._name}[0]", f"{self._name}[1]"
        return self._name, "example" if self.rows.targets is None else self.rows.target_name

    def _note(self) -> str:
        is_finite, notes = ~np.isnan(self._points[:, 0]), []
        if missing := int((~is_finite).sum()):
            notes.append(f"Left out for NaN or infinity: {counted(missing, 'row')}.")
        if is_finite.sum() > 1 and not np.ptp(self._points[is_finite, : self._width], 0).any():
            notes.append("Every row has the same values here.")
        if self._width > _MOST_COLUMNS:
            notes.append(f"The PCA is of a sample of {_MOST_COLUMNS:,} of the values.")
        return " ".join(notes)


def _rows(document: Document, dataset: Dataset, most: int) -> MappedRows:
    part: Part = "validation" if len(dataset.split.validation) else "training"
    indices = fixed_sample(getattr(dataset.split, part), most)
    used = as_used(dataset, document.graph)
    # An autoencoder uses no target, but the classes are what its code is best read by.
    known = dataset if used.target is None else used
    targets, name, labels = None, "", tuple[str, ...]()
    if known.target is not None and (places := known.target[0].size) <= _MOST_TARGET_PLACES:
        flat = known.target[indices].reshape(len(indices), -1)
        if flat.dtype.kind == "f":
            flat = in_own_units(known, flat)
        else:
            labels = class_labels(known, 0)
        encoders = feed_encoders(known.preprocessing, TARGET)
        name = (encoders[0].name if encoders else known.names.target) or "target"
        has_several = (encoders[0].width if encoders and not labels else places) > 1
        targets, name = flat[:, 0], f"{name}[0]" if has_several else name
    names = tuple(map(dataset.name_of, indices.tolist()))
    pictures = Cases(used, indices).thumbnails(_THUMBNAIL_SIDE)
    return MappedRows(part, indices, names, pictures, targets, name, labels)
