"""Statistics that a watched step reduces inside the engine, so that only small arrays come back."""

import math
from collections.abc import Callable, Hashable, Mapping
from enum import IntEnum
from functools import reduce
from operator import add
from typing import Any

from gradloom.core.analysis.index import ProgramIndex, function_of
from gradloom.core.base.dtypes import HALVES, Array
from gradloom.core.graph.keys import LeafKey
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.recurrence import Recurrence
from gradloom.core.ir.primitives.reductions import Extreme, MatMul
from gradloom.core.ir.primitives.windows import Convolution, TransposedConvolution
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import flatten
from gradloom.core.lowering.lowered import Lowered
from gradloom.core.training.reports import Measurement

_SAMPLE_SIZE = 1024
# Beyond this many nodes, nobody reads a histogram of each.
_MOST_SAMPLED_NODES = 256

# By activation: its field in a Measurement, and how well a unit works given its output.
# A slope is scaled so that its steepest is 1.
_ACTIVITIES: dict[str, tuple[str, Callable[[Value], Value]]] = {
    "relu": ("peak_outputs", lambda y: y),
    "sigmoid": ("peak_slopes", lambda y: 4 * y * (1 - y)),
    "tanh": ("peak_slopes", lambda y: 1 - y * y),
}


class Watch(IntEnum):
    """How much a step measures."""

    NONE = 0
    HEALTH = 1
    """What the run-time findings need."""
    DISPLAY = 2
    """Also what the panels and wires show."""


def sum_of_squares(b: Builder, x: Value) -> Value:
    """The sum in float64, where the squares of an exploding gradient still fit."""
    wide = b.cast(x, "float64")
    return b.sum(wide * wide)


class Probes:
    """Emits the statistics of one turn of a step.

    Call `before` and `after` on either side of the optimizer step. `outputs` has the result.
    """

    def __init__(
        self,
        lowered: Lowered,
        flowing: Mapping[Value, Value],
        renewed: Mapping[Value, Value],
        watch: Watch,
    ) -> None:
        """`flowing` and `renewed` are those of a `Turn`."""
        self.outputs: dict[Hashable, Value] = {}
        self._lowered, self._b = lowered, lowered.builder
        self._flowing, self._renewed = flowing, renewed
        self._watch = watch
        self._old: dict[LeafKey, Value] = {}

    def before(self) -> None:
        if self._watch is not Watch.NONE:
            self._probe_weights()
            self._probe_units()
        if self._watch is Watch.DISPLAY:
            self._probe_nodes()

    def after(self) -> None:
        for key, old in self._old.items():
            leaf = self._lowered.leaves[key]
            self.outputs["update_norms", leaf.name] = self._norm(self._b.read(leaf.variable) - old)

    def _probe_weights(self) -> None:
        for key, weight in self._lowered.trainable_values().items():
            if weight in self._flowing:
                name, gradient = self._lowered.leaves[key].name, self._flowing[weight]
                self.outputs["gradient_norms", name] = self._norm(gradient)
                if self._watch is Watch.DISPLAY:
                    self.outputs["weight_norms", name] = self._norm(weight)
                    self._old[key] = weight * 1  # a copy, since the step overwrites the original
                    self.outputs["weight_samples", name] = self._sample(self._old[key])
                    self.outputs["gradient_samples", name] = self._sample(gradient)

    def _probe_nodes(self) -> None:
        b, lowered = self._b, self._lowered
        readable = {p: r for p, r in lowered.results.items() if p not in lowered.unreadable}
        for count, (path, result) in enumerate(readable.items()):
            # A tuple's gradient is that of its members together.
            values = [v for v in flatten(result) if v in self._flowing and v.type.size]
            if values:
                squares = reduce(add, (sum_of_squares(b, self._flowing[v]) for v in values))
                mean = squares / sum(value.type.size for value in values)
                self.outputs["node_gradients", path] = b.apply("sqrt", mean)
                is_sampled = isinstance(result, Value) and result.type.size > 1
                if is_sampled and count < _MOST_SAMPLED_NODES:
                    self.outputs["activation_samples", path] = self._sample(
                        self._now(values[0]) * 1
                    )

    def _probe_units(self) -> None:
        """For each hidden activation: how near each unit came to working, over the batch."""
        b, layers = self._b, MatMul | Convolution | TransposedConvolution | Recurrence
        forward = [op for op in b.ops if op.results and op.result in self._flowing]
        layer_inputs = [op.operands[0] for op in forward if isinstance(op.primitive, layers)]
        hidden = ProgramIndex(forward).upstream(layer_inputs)
        for op in forward:
            function, y = function_of(op), op.result
            if function not in _ACTIVITIES or op.origin is None:
                continue
            # A 16-bit node's result is not its activation's, but that once it is rounded.
            is_own_result = self._lowered.results.get(op.origin.path) is y or y.dtype in HALVES
            if y.rank < 2 or not y.type.size or y not in hidden or not is_own_result:
                continue
            unit_axis = 1 if y.rank == 4 else y.rank - 1
            others = tuple(axis for axis in range(y.rank) if axis != unit_axis)
            field, activity = _ACTIVITIES[function]
            peaks = b.emit(Extreme("maximum", others), activity(self._now(y)))
            self.outputs[field, op.origin.name] = b.reshape(peaks, [y.shape[unit_axis]])

    def _now(self, x: Value) -> Value:
        return self._renewed.get(x, x)

    def _norm(self, x: Value) -> Value:
        return self._b.apply("sqrt", sum_of_squares(self._b, x))

    def _sample(self, x: Value) -> Value:
        size = x.type.size
        # An odd stride meets every column of the usual even widths.
        step = 1 if size <= _SAMPLE_SIZE else size // _SAMPLE_SIZE | 1
        picked = self._b.narrow(self._b.reshape(x, [size]), 0, 0, math.ceil(size / step), step)
        return self._b.cast(picked, "float32")


def measurement(step: int, outputs: Mapping[Hashable, Array]) -> Measurement:
    tables: dict[str, dict[Any, Any]] = {}
    for label, array in outputs.items():
        assert isinstance(label, tuple)
        tables.setdefault(label[0], {})[label[1]] = array if array.ndim else float(array)
    return Measurement(step, **tables)
