"""Runs a document's output over any number of rows, and reads it as an answer."""

import math
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property

import numpy as np

from gradloom.core.base.dtypes import Array, dtype_for
from gradloom.core.base.errors import GraphError
from gradloom.core.base.limits import require_memory
from gradloom.core.data.readers.progress import reporter
from gradloom.core.document.document import Document
from gradloom.core.evaluation.hand_built import hand_built, prediction_node
from gradloom.core.evaluation.readout import Readout, readout
from gradloom.core.graph.generators import refuse_generator
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import fit_rows
from gradloom.core.tasks import METRICS, TASKS
from gradloom.core.training.frozen_body.body import FrozenBody
from gradloom.core.training.inference.frozen_graph import Inference
from gradloom.core.training.inference.trimming import Trimming, rows_a_batch
from gradloom.core.training.steps.program import scored_loss

_BATCH_ELEMENTS = 1 << 17
_BATCH_LIMITS = 16, 4096


def output_inference(document: Document, device: str) -> Inference:
    """A frozen copy of the document that computes its output."""
    return Inference(document, [((_output_of(document.graph).id,), "")], device)


def _output_of(graph: GraphModel) -> NodeRecord:
    if (output := prediction_node(graph)) is None:
        raise GraphError("The graph has no Output, and no loss with a prediction wired to it.")
    return output


class Predictor:
    def __init__(
        self,
        document: Document,
        device: str | None = None,
        inference: Inference | None = None,
        caches: bool = False,
    ) -> None:
        """`inference` is the document's `output_inference`, if one has been kept.

        With `caches`, for rows that come again, a frozen body's results are kept and looked up.
        """
        refuse_generator(document.graph)
        self._device, self._caches = device or document.training.device, caches
        self._parted: dict[Hashable, tuple[FrozenBody, Inference] | None] = {}
        """The frozen body and what follows it, under the types of the latest rows."""
        self._document = document
        self._graph = graph = document.graph
        output, by_hand = _output_of(graph), hand_built(graph)
        self._output = output
        self._inference = inference or Inference(document, [((output.id,), "")], self._device)
        self.needed = self._inference.needed
        maker = output
        while maker.type == "Output" or maker.is_bypassed:
            maker = graph.nodes[graph.parents(maker.id)[0]]
        scored, fitted = scored_loss(graph), document.preprocessing
        self._loss = scored[0] if scored else None
        self._classes = len(fitted.labels) if fitted else 0
        if scored is not None:
            self._is_fitted_as_number = not METRICS[scored[1].name].scores_classes
        else:
            self._is_fitted_as_number = by_hand is not None and by_hand.is_fitted_as_number
        if fitted is not None:
            self.is_classifier = TASKS[fitted.task].predicts_classes
        else:
            has_classes = maker.type == "Softmax" or document.threshold is not None
            has_classes |= bool(document.labels) or (by_hand is not None and by_hand.has_classes)
            self.is_classifier = not self._is_fitted_as_number if scored else has_classes
        self.has_known_task = fitted is not None or bool(graph.losses())

    def require_trained(self) -> None:
        self._inference.require_trained()

    def outputs(self, arrays: Mapping[int, Array], is_silent: bool = False) -> Array:
        """The output for each row of the arrays, which go by Input id."""
        feeds = fit_rows(self._graph, {n: a for n, a in arrays.items() if n in self.needed})
        if not feeds:
            name = self._output.name
            raise GraphError(f"'{name}' does not depend on any Input that the data feeds.", [name])
        inference, feeds = self._beyond_body(feeds) if self._caches else (self._inference, feeds)
        rows, batches, order = len(next(iter(feeds.values()))), [], []
        report, done = (lambda _: None) if is_silent else reporter("Predicting", rows), 0
        trimming = self._trimming if rows and inference is self._inference else None
        trimming = trimming if trimming and trimming.input_id in feeds else None
        for group, size, length in self._groups(feeds, trimming):
            order.append(group)
            for start in range(0, max(len(group), 1), size):
                # The last batch repeats its last row, so that one plan serves all.
                picked = group.take(
                    np.arange(start, start + size)[: size if rows else 0], mode="clip"
                )
                fed = {n: array[picked] for n, array in feeds.items()}
                fed = fed if trimming is None else trimming.cut(fed, length)
                (batch,) = inference.run(fed, math.ceil(rows / size))
                if not isinstance(batch, np.ndarray) or batch.shape[:1] != picked.shape:
                    name = self._output.name
                    raise GraphError(f"'{name}' does not give one result for each row.", [name])
                batches.append(batch[: len(group) - start])
                report(done := done + len(batches[-1]))
        outputs = np.concatenate(batches)
        return outputs if trimming is None else outputs[np.argsort(np.concatenate(order))]

    def _groups(
        self, feeds: Mapping[int, Array], trimming: Trimming | None
    ) -> Iterator[tuple[Array, int, int]]:
        """Rows to run alike, with the size of their batches and the length of their texts."""
        if trimming is None:
            yield np.arange(len(next(iter(feeds.values())))), self._batch_size(feeds), 0
            return
        lengths = trimming.lengths(feeds[trimming.input_id])
        for length in np.unique(lengths).tolist():
            group = np.flatnonzero(lengths == length)
            yield group, min(rows_a_batch(length), 1 << (len(group) - 1).bit_length()), length

    @cached_property
    def _trimming(self) -> Trimming | None:
        inputs = [node.id for node in self._graph.of_type("Input") if node.id in self.needed]
        trimming = Trimming.of(self._graph, inputs, [(self._output.id,)])
        return None if trimming is None or any(trimming.time_axes) else trimming

    def _beyond_body(self, feeds: dict[int, Array]) -> tuple[Inference, dict[int, Array]]:
        """What follows the frozen body, with its feeds; or without one, the whole."""
        rows = {n: TensorType(array.shape[1:], dtype_for(array)) for n, array in feeds.items()}
        if (key := tuple(rows.items())) not in self._parted:
            self._parted = {key: self._part(feeds, rows)}
        if (parted := self._parted[key]) is None:
            return self._inference, feeds
        body, rest = parted
        body.turn_to(feeds)
        return rest, body.feeds()

    def _part(
        self, feeds: Mapping[int, Array], rows: Mapping[int, TensorType]
    ) -> tuple[FrozenBody, Inference] | None:
        output, device = self._output.id, self._device
        if (body := FrozenBody.of(self._document, feeds, [output], device)) is None:
            return None
        unread = {n: row for n, row in rows.items() if LeafKey(n) in body.unused}
        return body, Inference(self._document, [((output,), "")], device, body.stand_ins, unread)

    def probabilities(self, outputs: Array, has_one_each: bool | None = None) -> Array:
        """The outputs as probabilities, classes last. A target knows `has_one_each` best."""
        if has_one_each is None:
            has_one_each = not self._classes and self._readout.has_one_each
        scores = np.asarray(outputs, np.float64)
        if has_one_each or scores.ndim == 1:
            scores = scores.reshape(len(scores), math.prod(scores.shape[1:]), 1)
        else:
            scores = np.moveaxis(scores, self._readout.class_axis, -1)
        if scores.shape[-1] == 1 and self._gives_class_numbers(outputs):
            count = self._classes or max(int(np.nan_to_num(scores).max(initial=0)) + 1, 2)
            subject = f"Reading '{self._output.name}' as one of {count:,} classes"
            require_memory(scores.nbytes * count, subject)
            nearest = np.clip(np.rint(scores), 0, count - 1)
            return np.asarray(nearest == np.arange(count), np.float64)
        if self._readout.are_probabilities:
            return np.concatenate([1 - scores, scores], -1) if scores.shape[-1] == 1 else scores
        if scores.shape[-1] == 1:
            scores = np.concatenate([np.zeros_like(scores), scores], -1)
        with np.errstate(all="ignore"):
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            return np.asarray(weights / weights.sum(-1, keepdims=True))

    def names_class(self, outputs: Array) -> bool:
        """Whether the output is the number of a class, and so tells no probability."""
        return outputs[:1].size == 1 and self._gives_class_numbers(outputs)

    def _gives_class_numbers(self, outputs: Array) -> bool:
        if outputs.dtype.kind in "iub":
            return True
        # A Sigmoid that was fitted to 0 and 1 by squared error estimates a probability too.
        return self._is_fitted_as_number and not (
            self._classes == 2 and self._readout.are_probabilities
        )

    @cached_property
    def _readout(self) -> Readout:
        return readout(self._document, self._output, self._loss)

    def _batch_size(self, feeds: Mapping[int, Array]) -> int:
        inputs = self.needed.intersection(feeds)
        declared = (self._graph.nodes[node_id].settings["shape"][0] for node_id in inputs)
        if fixed := next((length for length in declared if isinstance(length, int)), 0):
            return fixed
        rows = len(next(iter(feeds.values())))
        width = sum(math.prod(array.shape[1:]) for array in feeds.values())
        return min(int(np.clip(_BATCH_ELEMENTS // max(width, 1), *_BATCH_LIMITS)), max(rows, 1))
