"""Runs the nodes after a wire on made-up values, and says what comes out as its owner would."""

from functools import cached_property

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.base.errors import GraphError, RunError
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.selection import select
from gradloom.core.document.document import Document
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.evaluation.units import as_used, class_labels
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Op, Value
from gradloom.core.previews.answers import chosen_classes, likeliest_classes
from gradloom.core.previews.data_view import DataView
from gradloom.core.previews.records import Preview
from gradloom.core.previews.tensors import SMALL, by_shape
from gradloom.core.previews.wire_map.plan import (
    TensorPlan,
    cut_at,
    feeds_of,
    fixed_batch,
    lower_for,
    tensors_at,
)


class Decoder:
    """The nodes between a wire and the output. It refuses a wire that the data can get around."""

    def __init__(
        self, document: Document, dataset: Dataset, path: Path, member: int, row_axis: int
    ) -> None:
        graph = document.graph
        self._predictor = Predictor(document)
        self._dataset, self._row_axis = as_used(dataset, graph), row_axis
        output, needed = prediction_node(graph), self._predictor.needed
        assert output is not None
        self._name = output.name
        unrelated = GraphError(f"'{output.name}' does not depend on this wire.")
        if path[0] not in needed:
            raise unrelated
        size = fixed_batch(graph, needed) or 1
        arrays = {name: a.repeat(size, 0) for name, a in Example().arrays(dataset).items()}
        feeds = feeds_of(graph, dataset, arrays, needed)
        lowered = lower_for(document, feeds, needed)
        wire = tensors_at(lowered, graph, path)[member]
        result, *others = tensors_at(lowered, graph, (output.id,))
        if others or result.shape[:1] != (size,):
            raise GraphError(f"'{output.name}' does not give one result for each row.")
        if wire.dtype not in FLOATS:
            raise GraphError("The wire carries whole numbers, so nothing lies between its points.")
        self._variable = Variable("decoded point", wire.type)
        ops = cut_at(lowered.builder.ops, wire, self._variable)
        self._plan = TensorPlan(lowered, ops, result, document.training.device)
        if not any(wire in op.results for op in self._plan.ops):
            raise unrelated
        data = {lowered.leaf_values[LeafKey(node_id)] for node_id in feeds} - {wire}
        if (meeting := _meeting(self._plan.ops, wire, data)) is not None:
            name = meeting.origin.name if meeting.origin else output.name
            raise GraphError(f"The data also reaches '{name}' by another way. Try a later wire.")

    def output(self, document: Document, version: int, row: Array) -> Array:
        """The output for one row's values on the wire, as a batch of one."""
        shape = list(self._variable.type.lengths)
        alone = [1 if axis == self._row_axis else length for axis, length in enumerate(shape)]
        with np.errstate(over="ignore"):
            given = {self._variable: np.broadcast_to(row.reshape(alone), shape)}
            return self._plan.run(document, version, given)[:1]

    def preview(self, document: Document, output: Array) -> Preview:
        if not np.isfinite(output.astype(np.float64)).all():
            raise RunError(f"'{self._name}' is NaN or infinity at this point.")
        dataset, predictor = self._dataset, self._predictor
        features, target = self._views
        if predictor.is_classifier:
            chances = predictor.probabilities(output, has_one_each=output.size == target.size)
            if target.is_target:
                labels = class_labels(dataset, chances.shape[-1])
                chances = chances.reshape(-1, chances.shape[-1])
                predicted = document.classify(chances)
                if len(chances) > 1:
                    return chosen_classes(predicted, None, labels, SMALL)
                return likeliest_classes(chances, predicted, None, None, labels, SMALL)
            output = chances[..., -1]  # each feature is redrawn as a yes or no
        for view in (target, features):
            if view.size == output.size and not view.holds_classes:
                return view.preview(output.reshape(view.shape), SMALL)
        return by_shape(output[0], SMALL)

    @cached_property
    def _views(self) -> list[DataView]:
        """Of the features and of the target, which for a reconstruction is the features too."""
        dataset = self._dataset
        feeds = FEATURES, FEATURES if dataset.target is None else TARGET
        return [DataView(dataset, select(dataset.preprocessing, feed, ())) for feed in feeds]


def _meeting(ops: list[Op], wire: Value, data: set[Value]) -> Op | None:
    """The first operation that both the wire and the data reach."""
    from_wire, from_data = {wire}, set(data)
    for op in ops:
        reached = [known for known in (from_wire, from_data) if not known.isdisjoint(op.operands)]
        if len(reached) == 2:
            return op
        for known in reached:
            known.update(op.results)
    return None
