"""Walks a lowered graph, node by node and through its loops."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from onnx import ValueInfoProto, helper

from gradloom.core.base.dtypes import working_dtype
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import required_value
from gradloom.core.exchange.onnx_export.layers import RULES, Layer
from gradloom.core.exchange.onnx_export.primitives import translate
from gradloom.core.exchange.onnx_export.writer import UNKNOWN_AXIS, Writer, described
from gradloom.core.graph.keys import Path
from gradloom.core.ir.primitives.indexing import Length
from gradloom.core.ir.primitives.loop import INDEX, Block, Loop
from gradloom.core.ir.primitives.storage import Read
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.trees import flatten
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lowered import Lowered

_MOST_UNROLLED_STEPS = 128
# A condition is written twice, before the loop and in it, so each level doubles the model.
_MOST_NESTED_CONDITIONS = 4
_TAKE_WEIGHTS_AS_STORED = ("Dense", "Conv1D", "Conv2D")
_FLAG = TensorType((), "bool")


class Translator:
    """Writes a lowered program as ONNX nodes."""

    def __init__(
        self, w: Writer, document: Document, lowered: Lowered, inputs: Mapping[int, str]
    ) -> None:
        """`inputs` holds the tensor that each Input receives."""
        self._w, self._document, self._lowered = w, document, lowered
        self._names: dict[Value, str] = {}
        self._open_conditions = 0
        for key, leaf in lowered.leaves.items():
            self._names[lowered.leaf_values[key]] = (
                inputs[key.node_id]
                if leaf.role == "input"
                else w.initializer(leaf.name, required_value(document, leaf))
            )

    def block(self, block: Block) -> list[str]:
        """Writes a block, and gives the names of its results."""
        w, outer = self._w, self._w.owner
        for origin, group in groupby(block.ops, lambda op: op.origin):
            assert origin is not None
            w.owner, ops = origin.name, list(group)
            if not self._as_layer(origin.path, ops):
                for op in ops:
                    self._operation(op)
        w.owner = outer
        return self._names_of(block.results)

    def _names_of(self, values: Sequence[Value]) -> list[str]:
        if not all(value in self._names for value in values):  # only a Length goes without
            raise self._w.refusal(UNKNOWN_AXIS)
        return [self._names[value] for value in values]

    def _as_layer(self, path: Path, ops: Sequence[Op]) -> bool:
        lowered, graph = self._lowered, self._document.graph.owner_of(path[-1])
        node, result = graph.nodes[path[-1]], lowered.results.get(path)
        if node.type not in RULES or node.is_bypassed or result is not ops[-1].result:
            return False
        parents = tuple(lowered.results[*path[:-1], n] for n in graph.parents(node.id))
        operands: list[Value] = flatten(parents)
        tokens = {p.tokens for x in operands for p in lowered.builder.paddings.of(x)}
        if any(not tokens.isdisjoint(op.operands) for op in ops):
            return False  # it masks padding, which ONNX's own operator would not
        leaves = lowered.leaves_at.get(path, {})
        is_tied = node.declaration and node.declaration.takes_weight and len(operands) > 1
        is_lent = any(leaf in leaves.values() for leaf in lowered.borrowed.values())
        if (is_tied or is_lent) and node.type not in _TAKE_WEIGHTS_AS_STORED:
            return False  # its operator needs the weight in another layout
        weights = {
            part: self._names[lowered.leaf_values[leaf.key]] for part, leaf in leaves.items()
        }
        layer = Layer(
            node.settings,
            operands,
            self._names_of(operands),
            weights | {"weight": self._names[operands[1]]} if is_tied else weights,
            lambda part: required_value(self._document, leaves[part]),
            ops,
        )
        if (name := RULES[node.type](self._w, layer)) is not None:
            self._names[result] = self._w.rounded(name, result.dtype)
        return name is not None

    def _operation(self, op: Op) -> None:
        if isinstance(loop := op.primitive, Loop):
            _, carried, scanned, _ = loop.inputs(op.operands)
            is_short = isinstance(loop.length, int) and 0 < loop.length <= _MOST_UNROLLED_STEPS
            write = self._unrolled if loop.is_fixed and is_short else self._loop
            results = write(loop, self._names_of(carried), self._names_of(scanned))
            self._names.update(zip(op.results, results, strict=False))
        elif not isinstance(op.primitive, Read | Length):
            self._names[op.result] = translate(self._w, op, self._names_of(op.operands))

    def _step(
        self, loop: Loop, block: Block, index: str, state: Sequence[str], scanned: Sequence[str]
    ) -> list[str]:
        rows = [self._w.add("Gather", whole, index) for whole in scanned]
        self._names.update(zip(loop.arguments.flat(), [index, *state, *rows], strict=False))
        return self.block(block)

    def _condition(self, loop: Loop, test: Block, index: str, state: Sequence[str]) -> str:
        if self._open_conditions == _MOST_NESTED_CONDITIONS:
            raise self._w.refusal(
                f"Whiles can nest in conditions only {_MOST_NESTED_CONDITIONS} deep. "
                "Move the inner ones into the bodies"
            )
        self._open_conditions += 1
        (holds,) = self._step(loop, test, index, state, [])
        self._open_conditions -= 1
        return holds

    def _unrolled(self, loop: Loop, state: list[str], scanned: list[str]) -> list[str]:
        w, rows = self._w, []
        for index in range(int(loop.length)):
            results = self._step(loop, loop.body, w.constant(index), state, scanned)
            state = results[: len(state)]
            rows.append([w.add("Unsqueeze", x, w.constant([0])) for x in results[len(state) :]])
        return [*state, *(w.add("Concat", *stack, axis=0) for stack in zip(*rows, strict=True))]

    def _loop(self, loop: Loop, start: list[str], scanned: list[str]) -> list[str]:
        w, test = self._w, loop.condition
        length = w.constant(loop.length) if isinstance(loop.length, int) else None
        limit = length or w.scalar(w.axis_of(scanned[0], 0))
        begins = w.constant(True, "bool")
        if test is not None:
            begins = self._condition(loop, test, w.constant(0), start)
        index, goes_on = w.fresh("iteration"), w.fresh("goes_on")
        state = [w.fresh("state") for _ in start]
        inputs = [described(index, INDEX), described(goes_on, _FLAG)]
        inputs += map(_held, state, loop.arguments.carried)
        with w.nested() as nodes:
            results = self._step(loop, loop.body, index, state, scanned)
            if test is not None:
                goes_on = self._condition(loop, test, index, results[: len(state)])
            # A body's outputs must be its own, and distinct.
            outputs = [described(w.add("Identity", goes_on), _FLAG)]
            outputs += map(_held, (w.add("Identity", x) for x in results), loop.body.results)
            if test is not None:  # a Loop does not say why it ended, so its state has to
                start = [*start, begins]
                inputs.append(described(w.fresh("unfinished"), _FLAG))
                outputs.insert(len(start), described(w.add("Identity", goes_on), _FLAG))
        body = helper.make_graph(nodes, w.fresh("body"), inputs, outputs)
        finals = [w.fresh("Loop") for _ in outputs[1:]]
        w.add_many("Loop", [limit, begins, *start], finals, body=body)
        if test is None:
            return finals
        unfinished = finals.pop(len(state))
        return self._unless(unfinished, finals, f"needs more than {loop.length} iterations")

    def _unless(self, fault: str, tensors: list[str], message: str) -> list[str]:
        """The tensors, unless the flag `fault` holds. ONNX has no assertion, but an index out of
        bounds is an error, which runtimes report with the name of its node."""
        w, owner = self._w, self._w.owner
        index = w.cast(fault, "int64")
        stacks = [w.add("Unsqueeze", x, w.constant([0])) for x in tensors]
        w.owner = f"{owner} {message}"
        checked = [w.add("Gather", stack, index) for stack in stacks]
        w.owner = owner
        return checked


def _held(name: str, value: Value) -> ValueInfoProto:
    return described(name, TensorType(value.shape, working_dtype(value.dtype)))
