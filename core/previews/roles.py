"""Finds what a graph's values mean: class scores, an answer, attention.

It goes by primitives and ranges, so a hand-built or imported graph reads as the built-in nodes do.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from gradloom.core.analysis.index import function_of
from gradloom.core.analysis.ranges.interval import are_probabilities
from gradloom.core.analysis.ranges.propagation import Ranges
from gradloom.core.graph.generators import Generator, find_gan
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.primitives.elementwise import Cast, Elementwise
from gradloom.core.ir.primitives.reductions import Extreme, MatMul, Sum
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.primitives.views import Reshape
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.trees import flatten
from gradloom.core.previews.data_view import DataView
from gradloom.core.previews.probe import Probe

# Scaling, a mask and a bias for the positions may lie between attention's product and its softmax.
_MOST_STEPS_TO_SCORES = 8


@dataclass(frozen=True)
class Prediction:
    """A value that is meant to equal something."""

    value: Value
    kind: Literal["classes", "yes or no", "numbers"]
    truth: DataView | Value | None
    """The data that it should equal, or else the value that its loss compares it with."""
    class_axis: int = -1
    """Counted from the end."""


@dataclass(frozen=True)
class Attention:
    """A softmax over the product of queries and keys."""

    weights: Value
    queries: Value
    keys: Value


class Roles:
    """`views` has the data of each Input that is fed, and `target` is the data set's."""

    def __init__(
        self,
        graph: GraphModel,
        probe: Probe,
        views: Mapping[int, DataView],
        target: DataView | None,
        rows: int | None,
    ) -> None:
        self._graph, self._probe, self._index = graph, probe, probe.index
        self._views, self._target, self._rows = views, target, rows
        self._input_ids = {value: node_id for node_id, value in probe.inputs.items()}
        self.varying = self._index.downstream(probe.inputs.values())
        """The values that depend on an Input."""
        targets = (probe.inputs.get(n) for n, view in views.items() if view.is_target)
        self.after_target = self._index.downstream(filter(None, targets))
        output = graph.output_node()
        self.output: Path | None = None if output is None else (output.id,)

    @cached_property
    def shown_values(self) -> list[Value]:
        """All that any node may show."""
        results: list[Value] = flatten(tuple(self._probe.lowered.results.values()))
        return [*self.attentions, *results]

    def has_rows(self, value: Value) -> bool:
        """Whether its first axis counts the rows."""
        return value in self.varying and value.shape[:1] == (self._rows,)

    def row_shape(self, value: Value) -> tuple[int, ...]:
        return value.type.lengths[self.has_rows(value) :]

    def input_behind(self, value: Value) -> int | None:
        """The Input whose elements these are, in the same order."""
        while (op := self._index.producer.get(value)) and isinstance(op.primitive, Reshape | Cast):
            value = op.operands[0]
        return self._input_ids.get(value)

    def sample_view(self, value: Value) -> DataView | None:
        """The data that the value imitates, if it is a GAN's sample."""
        if (gan := self._gan) is None or gan.real is None or gan.rescalings:
            return None
        view, sample = self._views.get(gan.real[0]), self._probe.lowered.results.get(gan.sample)
        is_sample = isinstance(sample, Value) and self._index.original(
            sample
        ) is self._index.original(value)
        return (
            view if view and is_sample and view.size == math.prod(value.type.lengths[1:]) else None
        )

    @cached_property
    def _gan(self) -> Generator | None:
        return find_gan(self._graph)

    def prediction(self, value: Value) -> Prediction | None:
        """The value's meaning, if it is a prediction, or the scores or probabilities of one."""
        if self.input_behind(value) is not None:
            return None
        for known in self.predictions:
            if value.shape == known.value.shape and self._is_same(value, known):
                return replace(known, value=value)
        return None

    def holds_probabilities(self, value: Value) -> bool:
        maker = self._index.maker(value)
        if maker is not None and isinstance(maker.primitive, Softmax):
            return not maker.primitive.log
        if function_of(maker) == "sigmoid" or self._softmax_scores(maker):
            return True
        return not self._is_affine(maker) and are_probabilities(self._ranges.of[value])

    def attention(self, path: Path, value: Value) -> Attention | None:
        """The attention that a node computes or hands on, or the first inside it."""
        handed_on = self.attentions.get(self._index.original(value))
        return handed_on or self._attention_at.get(path)

    def tokens_of(self, own: Value, other: Value, length: int) -> int | None:
        """The Input with one token for each step of the queries or the keys."""
        fitting = [
            value
            for value in self._input_ids
            if "int" in str(value.dtype) and self.row_shape(value) == (length,)
        ]
        if len(fitting) > 1:
            ours, theirs = self._index.upstream([own]), self._index.upstream([other])
            fitting = sorted((v for v in fitting if v in ours), key=theirs.__contains__)
        return self._input_ids[fitting[0]] if fitting else None

    # Predictions

    @cached_property
    def predictions(self) -> list[Prediction]:
        found = list(self._compared())
        output = self._probe.lowered.results.get(self.output or ())
        if isinstance(output, Value) and self._probe.can_compute(output) and output in self.varying:
            is_known = any(
                p.value.shape == output.shape and self._is_same(output, p) for p in found
            )
            if not is_known and (guessed := self._guessed(output)):
                found.append(guessed)
        return found

    def _compared(self) -> Iterator[Prediction]:
        """What the losses compare, in any scope."""
        lowered = self._probe.lowered
        for path in lowered.results:
            loss = self._graph.node(path[-1])
            if not loss.is_loss or loss.is_bypassed:
                continue
            parents = self._graph.owner_of(loss.id).parents(loss.id)
            match [lowered.results.get((*path[:-1], parent)) for parent in parents]:
                case [Value() as value, Value() as target] if self._probe.can_compute(value):
                    if loss.type == "CrossEntropy":
                        axis = lowered.settings_of(loss, path[:-1])["axis"] % value.rank
                        yield Prediction(value, "classes", self._truth(target), axis - value.rank)
                    elif self.input_behind(value) is not None and self.input_behind(target) is None:
                        yield self._paired(target, value, loss.type)
                    else:
                        yield self._paired(value, target, loss.type)

    def _truth(self, target: Value) -> DataView | Value:
        node_id = self.input_behind(target)
        return target if node_id is None else self._views.get(node_id, target)

    def _paired(self, value: Value, target: Value, loss: str) -> Prediction:
        truth, classes = self._truth(target), self._target
        is_one_hot = isinstance(truth, Value) and target in self.after_target
        if is_one_hot and classes and (found := self._as_classes(value, classes)):
            return found
        is_binary = loss.startswith("BinaryCrossEntropy")
        if isinstance(truth, DataView):
            if truth.holds_classes and len(truth.labels) <= 2:
                is_binary = is_binary or self.holds_probabilities(value)
            is_binary = is_binary and truth.is_target and not truth.is_picture
        elif math.prod(self.row_shape(value)) > 1:  # as likely to be pixels as answers
            is_binary = False
        if loss == "BinaryCrossEntropyWithLogits" and not is_binary:
            sigmoids = (op for op in self._probe.ops if function_of(op) == "sigmoid")
            scores = self._index.original(value)
            made = (op.result for op in sigmoids if self._index.original(op.operands[0]) is scores)
            if (squeezed := next(made, None)) is None:
                return Prediction(value, "numbers", None)
            value = squeezed
        return Prediction(value, "yes or no" if is_binary else "numbers", truth)

    def _guessed(self, output: Value) -> Prediction | None:
        """What an Output means that no loss compares with anything."""
        size = math.prod(self.row_shape(output))
        fed = [view for view in self._views.values() if view.is_target]
        target = fed[0] if fed else self._target
        if target is not None and (fed or not self._graph.losses()):
            if found := self._as_classes(output, target):
                return found
            if size == target.size:
                is_binary = len(target.labels) == 2 and self.holds_probabilities(output)
                return Prediction(output, "yes or no" if is_binary else "numbers", target)
        if self._softmax_scores(self._index.maker(output)) and len(self.row_shape(output)) == 1:
            return Prediction(output, "classes", None)
        redrawn = (v for v in self._views.values() if not fed and v.size == size > 1)
        view = next(redrawn, None)
        is_meant = target is None or self._graph.losses() or (view and view.is_picture)
        return Prediction(output, "numbers", view) if view and is_meant else None

    def _as_classes(self, value: Value, target: DataView) -> Prediction | None:
        """The value as one score for each of the target's classes, if it has the shape."""
        shape, count = self.row_shape(value), len(target.labels)
        if count < 2 or math.prod(shape) != count * target.size or count not in shape:
            return None
        axis = -1 if shape[-1] == count else shape.index(count) - len(shape)
        return Prediction(value, "classes", target, axis)

    def _is_same(self, value: Value, known: Prediction) -> bool:
        if known.kind == "numbers":
            return self._index.original(value) is self._index.original(known.value)
        is_binary = known.kind == "yes or no"
        return self._scores(value, is_binary) is self._scores(known.value, is_binary)

    def _scores(self, value: Value, is_binary: bool) -> Op | None:
        """The operation that gave the scores, if these are their probabilities or logarithms."""
        maker = self._index.maker(value)
        if maker is None or not maker.operands:
            return maker
        inner, function = self._index.maker(maker.operands[0]), function_of(maker)
        if is_binary:
            return inner if function == "sigmoid" else maker
        is_log = inner is not None and inner.primitive == Softmax(log=True)
        if function == ("exp" if is_log else "log") and (scores := self._softmax_scores(inner)):
            return self._index.maker(scores)
        scores = self._softmax_scores(maker)
        return maker if scores is None else self._index.maker(scores)

    def _softmax_scores(self, op: Op | None) -> Value | None:
        """What the operation is the softmax of, be it spelled as exp(x - max) / sum."""
        if op is None or isinstance(op.primitive, Softmax):
            return op.operands[0] if op else None
        if function_of(op) != "divide":
            return None
        powers, total = map(self._index.maker, op.operands)
        if powers is None or total is None or function_of(powers) != "exp":
            return None
        if (
            not isinstance(total.primitive, Sum)
            or self._index.maker(total.operands[0]) is not powers
        ):
            return None
        shifted = self._index.maker(powers.operands[0])
        if shifted is not None and function_of(shifted) == "subtract":
            shift = self._index.maker(shifted.operands[1])
            if shift is not None and isinstance(shift.primitive, Extreme):
                return shifted.operands[0]
        return powers.operands[0]

    def _is_affine(self, op: Op | None) -> bool:
        """Whether it ends a dense layer, as most scores do. That spares finding all the ranges."""
        makers = map(self._index.maker, op.operands) if op and function_of(op) == "add" else [op]
        return any(maker and isinstance(maker.primitive, MatMul) for maker in makers)

    @cached_property
    def _ranges(self) -> Ranges:
        with np.errstate(all="ignore"):
            return Ranges(self._index, self._probe.ops, {}, lambda _, whole: whole)

    # Attention

    @cached_property
    def attentions(self) -> dict[Value, Attention]:
        found = {}
        for op in self._probe.ops:
            scores = None if op.primitive == Softmax(log=True) else self._softmax_scores(op)
            if scores is None or scores.rank < 2 or not self._probe.can_compute(op.result):
                continue
            if op.result.shape[-1] != 1 and (product := self._product_behind(scores)):
                found[op.result] = Attention(op.result, *product.operands)
        return found

    @cached_property
    def _attention_at(self) -> dict[Path, Attention]:
        found: dict[Path, Attention] = {}
        for weights, attention in self.attentions.items():
            path = origin.path if (origin := self._index.producer[weights].origin) else ()
            for depth in range(len(path)):
                found.setdefault(path[: depth + 1], attention)
        return found

    def _product_behind(self, scores: Value) -> Op | None:
        """The product of two tensors that both vary with the example, unlike a layer's weights."""
        frontier = {scores: None}
        for _ in range(_MOST_STEPS_TO_SCORES):
            makers = list(filter(None, map(self._index.maker, frontier)))
            for op in makers:
                if isinstance(op.primitive, MatMul) and self.varying.issuperset(op.operands):
                    return op if op.result.type.size == scores.type.size else None
            steps = (op for op in makers if isinstance(op.primitive, Elementwise | Cast))
            frontier = {v: None for op in steps for v in op.operands if v in self.varying}
        return None
