"""What a built-in layer is made of: its primitives, drawn as ordinary nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gradloom.core.base.dtypes import FLOATS, HALVES
from gradloom.core.document.document import Document
from gradloom.core.edits.fragments import free_name
from gradloom.core.edits.grouping import add_wired
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.elementwise import Cast, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, Iota
from gradloom.core.ir.primitives.loop import INDEX, Loop
from gradloom.core.ir.primitives.reductions import Extreme, MatMul, Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.storage import Constant, Read
from gradloom.core.ir.primitives.views import Broadcast, Reshape, Slice, Transpose
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import Shape, TensorType
from gradloom.core.lowering.tracing import Stored, trace
from gradloom.core.nodes.declaration import Family
from gradloom.core.nodes.initializers import SCHEMES

PRIMITIVE = "primitive"
"""The type of the placeholders."""

_COMPOSITE = (Family.LAYERS, Family.ACTIVATIONS, Family.LOSSES)
_FUNCTIONS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "select": "Where",
    "absolute": "Abs",
    "less": "Less",
    "less_equal": "LessEqual",
    "relu": "ReLU",
    **{name: name.title() for name in ("sqrt", "erf", "expm1", "sigmoid", "tanh", "softplus")},
}


@dataclass
class Anatomy:
    """A graph from Arguments to one Output. A primitive that no node matches is a placeholder."""

    document: Document = field(default_factory=Document)
    types: dict[int, TensorType] = field(default_factory=dict)
    parts: dict[str, int] = field(default_factory=dict)
    """The Parameter that stands for each of the layer's tensors."""
    obstacle: str | None = None
    """Why these nodes cannot take the layer's place."""


def has_anatomy(node: NodeRecord) -> bool:
    return node.declaration is not None and node.declaration.family in _COMPOSITE


def anatomy_of(node: NodeRecord, operands: Sequence[TensorType]) -> Anatomy:
    assert node.declaration is not None
    traced = trace(node, operands)
    anatomy = Anatomy(obstacle=traced.obstacle)
    drawing = _Drawing(anatomy, anatomy.document.graph, node.name)
    for port, value in zip((*node.declaration.ports, "weight"), traced.arguments, strict=False):
        drawing.bind(value, drawing.add("Argument", name=port))
    drawing.draw(traced.ops)
    result = drawing.node_of(traced.result)
    anatomy.types[drawing.add("Output", result, name="output")] = traced.result.type
    kinds = [step.type for step in anatomy.document.graph.by_age()[len(operands) : -1]]
    if kinds in ([], [node.type]):
        anatomy.obstacle = anatomy.obstacle or "it is a single step already"
    if node.is_companion_loss:
        anatomy.obstacle = "it counts in training alone, which ordinary nodes cannot"
    if traced.result.dtype in HALVES:
        anatomy.obstacle = f"in {traced.result.dtype} it rounds once, and its nodes each would"
    return anatomy


class _Drawing:
    def __init__(self, anatomy: Anatomy, graph: GraphModel, layer: str) -> None:
        self._anatomy, self._graph, self._layer = anatomy, graph, layer
        self._nodes: dict[Value, int] = {}
        self._waiting: dict[Value, Op] = {}
        """Constants, which need a node only if no setting can hold them."""
        self._weights: set[Value] = set()
        """Values that do not depend on the layer's inputs, and so have no batch axis."""

    def add(self, kind: str, *sources: int, name: str | None = None, **settings: object) -> int:
        name = name or self._graph.nodes.automatic_name(kind)
        return add_wired(self._graph, kind, name, sources, **settings)

    def bind(self, value: Value, node_id: int) -> None:
        self._nodes[value], self._anatomy.types[node_id] = node_id, value.type

    def node_of(self, value: Value) -> int:
        if value in self._waiting:
            held = _held(self._waiting.pop(value))
            self.bind(value, self.add("Constant", value=held, dtype=self._dtype(value)))
        return self._nodes[value]

    def draw(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if self._weights.issuperset(op.operands):
                self._weights.update(op.results)
            if op.result.dtype == "uint64":
                continue  # the hashing behind random numbers
            if isinstance(op.primitive, Constant):
                self._waiting[op.result] = op
            elif isinstance(op.primitive, Loop) and isinstance(op.primitive.length, int):
                self._loop(op, op.primitive)
            else:
                drawn = self._step(op)
                self._nodes |= dict.fromkeys(op.results, drawn)
                self.bind(op.result, drawn)

    def _step(self, op: Op) -> int:
        def node(kind: str, **settings: Any) -> int:
            return self.add(kind, *map(self.node_of, op.operands), **settings)

        result = op.result
        match op.primitive:
            case Read(variable) if isinstance(stored := variable.key, Stored):
                if stored.init not in SCHEMES:  # it is fitted to the data, as no Parameter is
                    return self._placeholder(op, stored.part)
                return self._parameter(stored, result)
            case Elementwise(function):
                return self._function(op, function.name)
            case MatMul():
                return node("MatMul")
            case Sum(axes):
                return node(type(op.primitive).__name__, axes=axes, keepdims=True)
            case Extreme(kind, axes):
                return node(kind[:3].title(), axes=axes, keepdims=True)
            case Softmax(log):
                return node("LogSoftmax" if log else "Softmax")
            case Reshape(shape):
                return node("Reshape", shape=shape if result in self._weights else _open(shape))
            case Transpose(axes):
                return node("Transpose", axes=axes)
            case Broadcast(shape):
                axes = tuple(range(len(shape) - op.operands[0].rank, len(shape)))
                return node("BroadcastInDim", shape=self._named(shape), axes=axes)
            case Slice(axis, start, int(length), 1):
                return node("SliceRange", axis=axis, start=start, stop=start + length)
            case Gather(axis):
                return node("Gather", axis=axis)
            case Iota():
                return self.add("Iota", shape=self._named(result.shape), dtype=self._dtype(result))
            case Cast():
                return node("Cast", dtype=self._dtype(result))
            case CrossEntropy() if isinstance(classes := op.operands[0].shape[-1], int):
                return self._cross_entropy(op, classes)
            case Loop():
                self._note_obstacle("the number of its steps is not fixed")
        return self._placeholder(op, type(op.primitive).__name__)

    def _parameter(self, stored: Stored, value: Value) -> int:
        settings = {"dtype": self._dtype(value), "trainable": stored.trainable, "init": stored.init}
        added = self.add("Parameter", name=stored.part, shape=value.shape, **settings)
        self._anatomy.parts[stored.part] = added
        return added

    def _function(self, op: Op, function: str) -> int:
        if function == "logit_cross_entropy":
            logits, target = map(self.node_of, op.operands)
            terms = self.add("Softplus", logits), self.add("Mul", logits, target)
            self._anatomy.types |= dict.fromkeys(terms, op.result.type)
            return self.add("Sub", *terms)
        if (kind := _FUNCTIONS.get(function)) is None:
            title = "Random" if function == "unit_interval" else function.title().replace("_", "")
            return self._placeholder(op, title)
        orders = {"Add": (1, -1), "Mul": (1, -1), "Sub": (1,), "Div": (1,)}
        for x, number in (op.operands[::step] for step in orders.get(kind, ())):
            if number in self._waiting and number.rank == 0:
                scalar = _held(self._waiting[number])
                return self.add(f"Scalar{kind}", self.node_of(x), scalar=scalar)
        return self.add(kind, *map(self.node_of, op.operands))

    def _cross_entropy(self, op: Op, classes: int) -> int:
        (logits, labels), scores = map(self.node_of, op.operands), op.operands[0].type
        logs = self.add("LogSoftmax", logits)
        right = self.add("OneHot", labels, classes=classes, dtype="bool")
        zero = self.add("Constant", value=0, dtype=self._dtype(op.result))
        picked = self.add("Where", right, logs, zero)
        total = self.add("Sum", picked, axes=(-1,))
        self._anatomy.types |= {logs: scores, picked: scores, total: op.result.type}
        self._anatomy.types[right] = TensorType(scores.shape, "bool")
        self._anatomy.types[zero] = TensorType((), scores.dtype)
        return self.add("Neg", total)

    def _loop(self, op: Op, loop: Loop) -> None:
        """A While whose state is the step's number, the results so far, and all that it reads."""
        given, results = loop.inputs(op.operands), loop.results(op.results)
        blanks = []
        for stack in results.stacked:
            zero = self.add("Constant", value=0, dtype=self._dtype(stack))
            blanks.append(self.add("BroadcastInDim", zero, shape=self._named(stack.shape), axes=()))
            self._anatomy.types |= {zero: TensorType((), stack.dtype), blanks[-1]: stack.type}
        start = self.add("Constant", name="first_step", value=0, dtype="int64")
        self._anatomy.types[start] = INDEX
        state = [start, *blanks, *map(self.node_of, given.flat()[1:])]
        names = ["step", *["outputs"] * len(blanks), *["state"] * len(given.carried)]
        names += ["inputs"] * len(given.scanned)
        names += [self._graph.nodes[self.node_of(value)].name for value in given.captured]
        body, cond = (self._subgraph(role) for role in ("step", "more"))
        counter, *_ = [cond.add("Argument", name=name) for name in names]
        steps = cond.add("Constant", name="steps", value=loop.length, dtype="int64")
        cond.add("Output", cond.add("Less", counter, steps))
        arguments = [body.add("Argument", name=name) for name in names]
        body._anatomy.types |= {
            a: self._anatomy.types[s] for a, s in zip(arguments, state, strict=True)
        }
        for name, following in zip(names, body._iteration(loop, arguments), strict=True):
            output = body.add("Output", following, name=f"next_{name}")
            self._anatomy.types[output] = self._anatomy.types[following]
        roles = {"body": body._graph.name, "cond": cond._graph.name}
        repeated = self.add("While", *state, max_iterations=loop.length, **roles)
        for index, stack in enumerate(results.stacked, 1):
            self.bind(stack, self.add("Element", repeated, index=index))

    def _iteration(self, loop: Loop, arguments: list[int]) -> list[int]:
        formal, carried = loop.arguments, len(loop.arguments.carried)
        rows = loop.body.results[carried:]
        step, stacks, rest = arguments[0], arguments[1 : 1 + len(rows)], arguments[1 + len(rows) :]
        for value, argument in zip(formal.flat(), [step, *rest], strict=True):
            is_row = value in formal.scanned
            self.bind(value, self.add("Gather", argument, step) if is_row else argument)
        self.draw(loop.body.ops)
        written = [
            self.add("Set", stack, self.node_of(row), step)
            for stack, row in zip(stacks, rows, strict=True)
        ]
        following = [self.add("ScalarAdd", step, scalar=1), *written]
        types = self._anatomy.types
        types |= {new: types[old] for new, old in zip(following, arguments, strict=False)}
        return [*following, *map(self.node_of, loop.body.results[:carried]), *rest[carried:]]

    def _subgraph(self, role: str) -> "_Drawing":
        name = free_name(f"{self._layer}_{role}", self._graph.subgraphs)
        return _Drawing(self._anatomy, self._graph.add_subgraph(name), self._layer)

    def _placeholder(self, op: Op, title: str) -> int:
        self._note_obstacle(f"its {title} is one of the engine's primitives, with no smaller parts")
        sources = [self.node_of(operand) for operand in op.operands if operand.dtype != "uint64"]
        name = free_name(title, self._graph.nodes.by_name)
        added = self._graph.add_node(PRIMITIVE, name, allow_placeholder=True).id
        for port, source in enumerate(sources):
            self._graph.connect(source, added, port)
        return added

    def _note_obstacle(self, reason: str) -> None:
        self._anatomy.obstacle = self._anatomy.obstacle or reason

    def _dtype(self, value: Value) -> str:
        if value.dtype is None:
            self._note_obstacle("the dtype of its input is not known yet")
        return value.dtype or "float32"

    def _named(self, shape: Shape) -> Shape:
        if all(isinstance(length, int) or length.isidentifier() for length in shape):
            return tuple(length if isinstance(length, int) else str(length) for length in shape)
        self._note_obstacle("one of its axes has neither a fixed length nor a name")
        return tuple(length if isinstance(length, int) else "unknown" for length in shape)


def _held(op: Op) -> Any:
    """A constant's numbers. A float32 is written as its shortest decimal."""
    assert isinstance(op.primitive, Constant)
    array = op.primitive.array
    return (array.astype(str).astype(float) if op.result.dtype in FLOATS else array).tolist()


def _open(shape: Shape) -> Shape:
    """The shape with -1 for the axis that counts the rows, since batches differ in length."""
    if not shape:
        return shape
    place = next((axis for axis, length in enumerate(shape) if not isinstance(length, int)), 0)
    plain = [length if isinstance(length, int) else str(length) for length in shape]
    return (*plain[:place], -1, *plain[place + 1 :])
