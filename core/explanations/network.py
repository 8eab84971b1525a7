"""Runs a model for explanations: its answers, and their gradients with respect to its data."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values, required_value
from gradloom.core.engine import devices
from gradloom.core.engine.base import Executable
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.explanations.columns import Feeds
from gradloom.core.explanations.head import Head, build_head
from gradloom.core.graph.keys import LeafKey
from gradloom.core.ir.differentiate import differentiate, influenced_by
from gradloom.core.ir.primitives.elementwise import Elementwise
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.primitives.windows import Convolution
from gradloom.core.ir.program import Op, Value, live_ops
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import array_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Lowered
from gradloom.core.training.inference.trimming import Trimming, rows_a_batch

Wanted = Literal["answers", "answer gradients", "score gradients"]

_BATCH_ELEMENTS = 1 << 15
_BATCH_ANSWERS = 1 << 20  # a language model has 50,000 at each place
_BATCH_LIMITS = 8, 256
_MOST_EXTRA_TOKENS = 8  # a class token, and registers
_TOKEN_STEPS_KEPT = 40  # enough to reach back to the last attention


@dataclass(frozen=True, eq=False)
class FeatureMaps:
    """The last values that have places in one row's picture, and the gradient of a score there.

    They are the last convolution's activation, or the tokens that a transformer makes of that.
    """

    node: str
    values: Array
    """(channels, height, width), as is `gradient`."""
    gradient: Array


@dataclass(frozen=True, eq=False)
class _Plan:
    lowered: Lowered
    executable: Executable
    choice: Variable
    """It holds a 1 for the answer whose gradient is wanted."""
    convolution: str
    token_nodes: Sequence[str]


class Network:
    """A model in inference mode, on the CPU. Each kind of pass is planned when first needed."""

    def __init__(self, document: Document, predictor: Predictor, feeds: Feeds) -> None:
        """`feeds` are any rows, which give the Inputs' types."""
        output = prediction_node(document.graph)
        assert output is not None
        self._document, self._output, self._needed = document, output, predictor.needed
        is_known = predictor.has_known_task or predictor.is_classifier
        self._has_classes = predictor.is_classifier if is_known else None
        self._types = {node_id: array_type(rows) for node_id, rows in feeds.items()}
        declared = (document.graph.nodes[node_id].settings["shape"][0] for node_id in feeds)
        self._fixed_batch = next((length for length in declared if isinstance(length, int)), 0)
        width = sum(rows[0].size for rows in feeds.values())
        self._batch = int(np.clip(_BATCH_ELEMENTS // max(width, 1), *_BATCH_LIMITS))
        self._engine = devices.cpu_engine()
        self._plans: dict[tuple[Wanted, int, int], _Plan] = {}
        """By their rows, and the length that a text is cut to or else 0."""
        trimming = Trimming.of(document.graph, feeds, [(output.id,)])
        self._trimming = trimming if trimming and not any(trimming.time_axes) else None
        rows = self._fixed_batch or self._batch
        lowered, head = self._lower(rows)
        _, self.places, self.classes = head.answers.type.lengths
        """A number has one class."""
        answers_fit = _BATCH_ANSWERS // max(self.places * self.classes, 1)
        self._batch = min(self._batch, max(answers_fit, _BATCH_LIMITS[0]))
        self.work = width + sum(map(devices.work_of, lowered.builder.ops)) // rows
        """Roughly the multiply-adds of one row."""

    def work_on(self, feeds: Feeds) -> int:
        """As `work`, for these rows, whose padding may be spared."""
        if self._trimming is None:
            return self.work
        return max(self.work * self._length(feeds) // feeds[self._trimming.input_id].shape[1], 1)

    def follow(self, document: Document) -> None:
        """Take the weights of a document with the same graph."""
        self._document = document
        if self._plans:
            self._write_weights(next(iter(self._plans.values())).lowered)

    def answers(self, feeds: Feeds) -> Array:
        """(rows, places, classes)."""
        return self._run("answers", feeds)[1]["answers"].astype(np.float64)

    def classify(self, probabilities: Array) -> Array:
        """The predicted classes, under the threshold of the document that it follows."""
        return self._document.classify(probabilities)

    def gradients(self, feeds: Feeds, place: int, label: int) -> dict[int, Array]:
        """Of each row's answer, for each Input that it has a gradient for."""
        _, results = self._run("answer gradients", feeds, (place, label))
        return {n: results[n].astype(np.float64) for n in feeds if n in results}

    def score_gradients(
        self, row: Feeds, place: int, label: int
    ) -> tuple[dict[int, Array], FeatureMaps | None]:
        """Of one row's score: at the Inputs, and at the last convolution if there is one."""
        plan, results = self._run("score gradients", row, (place, label))
        first = {key: rows[0].astype(np.float64) for key, rows in results.items()}
        at_inputs = {n: first[n] for n in row if n in first}
        if not plan.convolution:
            return at_inputs, None
        _, height, width = shape = first["maps"].shape
        for number, node in enumerate(plan.token_nodes):
            keys = ("tokens", number), ("tokens gradient", number)
            values, gradient = (first[key][-height * width :].T.reshape(shape) for key in keys)
            if gradient.any():  # after the last attention, only a class token may count
                return at_inputs, FeatureMaps(node, values, gradient)
        return at_inputs, FeatureMaps(plan.convolution, first["maps"], first["maps gradient"])

    def _run(
        self, wanted: Wanted, feeds: Feeds, chosen: tuple[int, int] | None = None
    ) -> tuple[_Plan, dict[Hashable, Array]]:
        rows = len(next(iter(feeds.values())))
        size = self._fixed_batch or (1 if rows == 1 else self._batch)
        if (length := self._length(feeds)) and self._trimming is not None:
            feeds, size = self._trimming.cut(feeds, length), min(size, rows_a_batch(length))
        if (key := (wanted, size, length)) not in self._plans:
            self._plans[key] = self._plan(*key)
        plan, batches = self._plans[key], []
        if chosen is not None:
            choice = np.zeros((self.places, self.classes))
            choice[chosen] = 1
            self._engine.write(plan.choice, choice)
        for start in range(0, rows, size):
            # The last batch repeats its last row, so that one plan serves all.
            picked = np.minimum(np.arange(start, start + size), rows - 1)
            for node_id, array in feeds.items():
                self._engine.write(plan.lowered.leaves[LeafKey(node_id)].variable, array[picked])
            plan.executable.run()
            batches.append(plan.executable.outputs())
        return plan, {
            name: np.concatenate([b[name] for b in batches])[:rows] for name in batches[0]
        }

    def _length(self, feeds: Feeds) -> int:
        trimming = self._trimming
        return int(trimming.lengths(feeds[trimming.input_id]).max()) if trimming else 0

    def _lower(self, rows: int, length: int = 0) -> tuple[Lowered, Head]:
        document = self._document
        types = {n: array_type(stored) for n, stored in input_values(document).items()}
        types |= {n: TensorType((rows, *t.shape[1:]), t.dtype) for n, t in self._types.items()}
        if length and self._trimming is not None:
            cut = self._trimming.input_id
            types[cut] = TensorType((rows, length), types[cut].dtype)
        feeder = Feeder(types, to_run=True)
        lowered = lower(document.graph, feeder, training=False, only=self._needed)
        lowered.require(self._needed)
        return lowered, build_head(document, lowered, self._output, rows, self._has_classes)

    def _plan(self, wanted: Wanted, rows: int, length: int) -> _Plan:
        lowered, head = self._lower(rows, length)
        b, convolution = lowered.builder, ""
        aim = head.scores if wanted == "score gradients" else head.answers
        choice = Variable("explained answer", TensorType(aim.shape[1:], aim.dtype))
        outputs: dict[Hashable, Value] = {"answers": head.answers}
        tokens: list[Op] = []
        if wanted != "answers":
            inputs = {n: lowered.leaf_values[LeafKey(n)] for n in self._types}
            forward = live_ops(b.ops, [aim])
            found = _last_activation(forward, list(inputs.values()))
            gradients = differentiate(b, [aim * b.read(choice)], inputs.values())
            outputs |= {n: gradients[value] for n, value in inputs.items() if value in gradients}
            if wanted == "score gradients" and found is not None and found[1] in gradients:
                convolution, maps = found
                outputs |= {"maps": maps, "maps gradient": gradients[maps]}
                tokens = [op for op in _token_steps(forward, maps) if op.result in gradients]
                for number, op in enumerate(tokens):
                    outputs["tokens", number] = op.result
                    outputs["tokens gradient", number] = gradients[op.result]
        if not self._plans:
            self._write_weights(lowered)
        nodes = [op.origin.name if op.origin else "tokens" for op in tokens]
        return _Plan(lowered, self._engine.load(b.finish(outputs)), choice, convolution, nodes)

    def _write_weights(self, lowered: Lowered) -> None:
        fed = set(map(LeafKey, self._types))
        for key, leaf in lowered.leaves.items():
            if key not in fed and leaf.type.dtype is not None:
                self._engine.write(leaf.variable, required_value(self._document, leaf))


def _last_activation(ops: Sequence[Op], inputs: Sequence[Value]) -> tuple[str, Value] | None:
    """The last convolution's node, and its result after any bias, norm, skip and activation.

    A convolution with a single position is a dense layer, and so does not count.
    """
    from_data = influenced_by(ops, inputs)
    for op in reversed(ops):
        if isinstance(op.primitive, Convolution) and op.result in from_data:
            shape, rows = op.result.shape, inputs[0].shape[0]
            if shape[2:] != (1, 1) and shape[0] == rows:
                later = influenced_by(ops, [op.result])
                steps = [o.result for o in ops if isinstance(o.primitive, Elementwise)]
                maps = [value for value in steps if value in later and value.shape == shape]
                return op.origin.name if op.origin else "convolution", [op.result, *maps][-1]
    return None


def _token_steps(ops: Sequence[Op], maps: Value) -> list[Op]:
    """The last ops that give a token for each place of these maps, the latest first."""
    rows, channels, height, width = maps.type.lengths
    # With as many tokens as channels, nothing tells which axis is which.
    counts = {height * width + extra for extra in range(_MOST_EXTRA_TOKENS + 1)} - {channels}
    shapes, later = {(rows, count, channels) for count in counts}, influenced_by(ops, [maps])
    steps = [op for op in ops if len(op.results) == 1 and op.result in later]
    return [op for op in reversed(steps) if op.result.shape in shapes][:_TOKEN_STEPS_KEPT]
