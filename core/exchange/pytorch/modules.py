"""Writes a graph, at one place where it is used, as the members and statements of a module."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from gradloom.core.base.errors import GraphError
from gradloom.core.exchange.pytorch.formulas import FORMULAS
from gradloom.core.exchange.pytorch.layers import LAYERS
from gradloom.core.exchange.pytorch.masks import MASKED, kept_steps
from gradloom.core.exchange.pytorch.movement import MOVEMENTS
from gradloom.core.exchange.pytorch.primitives import FromPrimitives, UntranslatableError, producers
from gradloom.core.exchange.pytorch.spelling import (
    INDENT,
    TAKEN_FROM_ATTRIBUTES,
    TAKEN_FROM_CLASSES,
    TAKEN_FROM_VARIABLES,
    Code,
    Namespace,
    SourceLine,
    bracketed,
    call,
    class_name,
    comment,
    grouped,
    identifier,
    indented,
    paragraph,
)
from gradloom.core.exchange.pytorch.step import NodeStep, Operand, Weight
from gradloom.core.exchange.pytorch.tying import held_parameter, transposed
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.ordering import closure
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.trees import Tree, flatten, map_tree, unflatten
from gradloom.core.ir.types import Dim
from gradloom.core.lowering.lowered import Leaf, Lowered
from gradloom.core.nodes import Family
from gradloom.core.nodes.declaration import Result
from gradloom.core.nodes.padding import Padding

TRANSLATIONS = LAYERS | FORMULAS | MOVEMENTS
"""Input, Argument, Output, Call, While and WeightOf shape the module itself, and have no entry.
Any other type without one is written from its primitives."""
_HELD = ("Parameter", "Constant")
_ABOUT_WEIGHTS = ("trainable", "init", "rate_multiplier", "group")
_UNSIGNED = ("uint32", "uint64")


@dataclass
class SourceFile:
    """What all the modules of one file share."""

    lowered: Lowered
    class_names: Namespace = field(default_factory=lambda: Namespace(TAKEN_FROM_CLASSES))
    classes: dict[tuple[object, ...], str] = field(default_factory=dict)
    """Their names, by subgraph and text."""
    lines: list[SourceLine] = field(default_factory=list)
    obstacles: list[GraphError] = field(default_factory=list)
    generator_noise: Collection[Path] = ()

    @cached_property
    def made_by(self) -> dict[Value, Op]:
        return dict(producers(self.lowered.builder.ops))


@dataclass(frozen=True)
class _Callee:
    expression: str
    axes: dict[str, str]
    """Its further parameters, by the named axis whose length each takes."""
    masks: dict[Padding, str]
    """The parameters after those, by the padding whose mask each takes."""
    borrowed: dict[Leaf, str]
    """The last parameters, by the weight of an outer layer that each takes."""
    result: Result


class Module:
    """The source of one `nn.Module`, as it is being written."""

    def __init__(
        self,
        file: SourceFile,
        graph: GraphModel,
        path: Path,
        results: Sequence[int],
        noise: Sequence[NodeRecord] = (),
    ) -> None:
        """`noise` are the nodes that training draws, and that a generator's `forward` is given."""
        self.noise, self._noise_ids = noise, {node.id for node in noise}
        self._generating = graph.descendants(self._noise_ids) - self._noise_ids
        self._file, self.graph, self._path = file, graph, path
        self._attributes = Namespace(TAKEN_FROM_ATTRIBUTES)
        self._variables = Namespace(TAKEN_FROM_VARIABLES)
        self._shared: dict[str, str] = {}
        self._statements: dict[int, list[SourceLine]] = {}
        self._measured: dict[int, set[int]] = {}
        """The Inputs whose shape a node reads."""
        self.setup: list[SourceLine] = []
        self.weights: dict[str, Weight] = {}
        self.axes: dict[str, str] = {}
        self.masks: dict[Padding, str] = {}
        self.borrowed: dict[Leaf, str] = {}
        needed = closure(results, self._operands)
        given = "Argument" if path else "Input"
        self._nodes = [n for n in graph.topological_order() if n.id in needed or n.type == given]
        self._given = graph.of_type(given)
        # A name that needs no cleaning is never taken by one that does.
        by_right = sorted(self._nodes, key=lambda node: identifier(node.name) != node.name)
        self.names = {node.id: self._variables.claim(node.name) for node in by_right}
        # Lengths and the device come from what the first result takes anyway.
        self._taken = self.parameters(closure(results[:1], self._operands))
        for node in self._nodes:
            if node.type != given or (node.id in needed and self.result(node.id) is None):
                self._translate(node)

    def needs(self, node_ids: Iterable[int]) -> set[int]:
        return closure(node_ids, self.reads)

    def needs_given_noise(self, node_ids: Iterable[int]) -> set[int]:
        drawn = self._noise_ids
        return closure(node_ids, lambda n: [] if n in drawn else self.reads(n)) - drawn

    def reads(self, node_id: int) -> list[int]:
        if self.graph.nodes[node_id].type == "WeightOf" and self.result(node_id) is not None:
            return []  # its layer need not run
        return [*self._operands(node_id), *self._measured.get(node_id, ())]

    def is_computed(self, node_id: int) -> bool:
        return bool(self._statements.get(node_id))

    def statements(self, node_ids: Collection[int]) -> list[SourceLine]:
        chosen = (node.id for node in self._nodes if node.id in node_ids)
        return [line for node_id in chosen for line in self._statements.get(node_id, ())]

    def parameters(self, node_ids: Collection[int]) -> list[NodeRecord]:
        return [node for node in self._given if node.id in node_ids]

    def result(self, node_id: int) -> Result | None:
        return self._file.lowered.results.get((*self._path, node_id))

    def method(
        self,
        name: str,
        given: Sequence[NodeRecord],
        body: list[SourceLine],
        result: Tree[object],
        returns: str = "",
    ) -> list[SourceLine]:
        """The lines of a method. `result` has the nesting of what it returns."""
        parameters = [f"{self.names[node.id]}: Tensor" for node in given]
        parameters += [f"{axis}: int" for axis in self.axes.values()]
        returns = returns or ("tuple" if isinstance(result, tuple) else "Tensor")
        parameters += [
            f"{mask}: Tensor" for mask in (*self.masks.values(), *self.borrowed.values())
        ]
        head = bracketed(f"def {name}(", ["self", *parameters], f") -> {returns}:", 1)
        shapes = [SourceLine(self._described(node), node.id) for node in given]
        return [SourceLine(), *map(SourceLine, head), *indented([*shapes, *body])]

    def returning(self, node_ids: Sequence[int]) -> SourceLine:
        return SourceLine(f"return {', '.join(self.names[n] for n in node_ids)}", node_ids[0])

    def members(self, methods: list[SourceLine]) -> list[SourceLine]:
        body = indented([SourceLine("super().__init__()"), *self.setup])
        constructor = (
            [SourceLine(), SourceLine("def __init__(self) -> None:"), *body] if self.setup else []
        )
        return indented([*constructor, *methods])

    def _described(self, node: NodeRecord) -> str:
        value = self.result(node.id)
        if not isinstance(value, Value):
            return comment(self.names[node.id])
        shape = ", ".join(map(str, value.shape))
        return comment(f"{self.names[node.id]}: ({shape}), {value.dtype or 'float32'}")

    def _operands(self, node_id: int) -> list[int]:
        parents = self.graph.parents(node_id)
        return parents[:1] if self.graph.nodes[node_id].is_bypassed else parents

    # One node

    def _translate(self, node: NodeRecord) -> None:
        name, operands = self.names[node.id], self._operands(node.id)
        names = [self.names[operand] for operand in operands]
        if (obstacle := self._obstacle(node)) is not None:
            self._file.obstacles.append(obstacle)
            lines = [*paragraph(str(obstacle)), f"{name} = ..."]
        elif node.type == "Output" and names:
            self.names[node.id], lines = names[0], []
        elif self.result(node.id) is None:
            lines = [f"{name} = ...  {comment(f'{node.type}, once the above is mended')}"]
        elif node.is_bypassed:
            lines = [f"{name} = {names[0]}  {comment(f'{node.type}, bypassed')}"]
        elif node.type == "Call":
            callee = self._callee(node, node.settings["subgraph"], node.name)
            lines = [f"{name} = {self._invoke(node, callee, self._spread(operands))}"]
        elif node.type == "WeightOf":
            leaf = self._file.lowered.borrowed[*self._path, node.id]
            weight, is_swapped = self._parameter(leaf), node.settings["transposed"]
            lines = [f"{name} = {transposed(weight, leaf.type.rank) if is_swapped else weight}"]
        elif node.type == "While":
            lines = self._loop(node, operands)
        else:
            try:
                lines = self._expression(node, operands)
            except UntranslatableError as cause:
                owner = self.graph.name_of((*self._path, node.id))
                self._file.obstacles.append(GraphError(f"{node.type} '{owner}' {cause}.", [owner]))
                lines = [*paragraph(str(self._file.obstacles[-1])), f"{name} = ..."]
        self._statements[node.id] = [SourceLine(text, node.id) for text in lines]

    def _obstacle(self, node: NodeRecord) -> GraphError | None:
        if not self._path and (problem := self._file.lowered.problems.get(node.id)):
            return GraphError(problem.message, problem.nodes)
        if node.is_bypassed or node.declaration is None or self.result(node.id) is None:
            return None
        family, values = node.declaration.family, flatten(self.result(node.id))
        moves = family in (Family.SHAPE, Family.ENDS, Family.STRUCTURE, Family.LOSSES)
        if not moves and node.type != "Embedding":
            values += [
                v for operand in self._operands(node.id) for v in flatten(self.result(operand))
            ]
        elif node.type not in ("Iota", "Gather", "GatherND", "Resize", "Pad", "SliceRange"):
            return None
        if unsigned := next((v.dtype for v in values if v and v.dtype in _UNSIGNED), None):
            name = self.graph.name_of((*self._path, node.id))
            cause = f"computes with {unsigned}, which PyTorch cannot. Use int64 instead."
            return GraphError(f"{node.type} '{name}' {cause}", [name])
        return None

    def _expression(self, node: NodeRecord, operand_ids: list[int]) -> list[str]:
        leaves = self._file.lowered.leaves_at.get((*self._path, node.id), {})
        device = None
        if node.type == "Iota" and self._taken:
            device = Code(f"{self._measure(node, self._taken[0].id)}.device")
        length = partial(self._length, node)
        names = self._variables, self._attributes
        step = NodeStep(node.name, leaves, *names, length, device, partial(self._kept, node))
        paddings = self._file.lowered.builder.paddings
        step.draws = (*self._path, node.id) in self._file.generator_noise
        operands = [
            Operand.of(self.names[n], value, paddings.of(value))
            if isinstance(value, Value)
            else self.names[n]
            for n in operand_ids
            for value in [self.result(n)]
        ]
        is_tied = node.declaration and node.declaration.takes_weight and len(operands) > 1
        if node.type in TRANSLATIONS and not is_tied:
            settings = self._file.lowered.settings_of(node, self._path)
            expression = _translated(node.type, step, operands, settings)
        else:
            expression = self._from_primitives(node, step, operand_ids)
        self.setup += [SourceLine(text, node.id) for text in step.setup]
        self.weights.update(step.weights)
        if node.type in _HELD:
            self.names[node.id] = expression
            return []
        return [*step.before, f"{self.names[node.id]} = {expression}"]

    def _from_primitives(self, node: NodeRecord, step: NodeStep, operand_ids: list[int]) -> str:
        file, results = self._file, self._file.lowered.results
        values: list[Value] = flatten(tuple(results[(*self._path, n)] for n in operand_ids))
        operands = dict(zip(values, self._spread(operand_ids), strict=True))
        writer = FromPrimitives(
            step, operands, file.lowered, file.made_by, _translated, TRANSLATIONS
        )
        return writer.expression(results[(*self._path, node.id)])

    def _length(self, node: NodeRecord, length: Dim) -> Code:
        if isinstance(length, int):
            return Code(length)
        noise = self.noise if node.id in self._generating else ()
        for given in (*noise, *self._taken, *self._given):
            value = self.result(given.id)
            shape = given.settings.get("shape") or ()
            if given.type != "Input" and isinstance(value, Value):
                shape = value.shape
            if length in shape:
                return Code(f"{self._measure(node, given.id)}.shape[{shape.index(length)}]")
        if length not in self.axes:
            self.axes[length] = self._variables.claim(length)
        return Code(self.axes[length])

    def _kept(self, node: NodeRecord, padding: Padding) -> Code:
        """A padding's mask. A subgraph has no Inputs to make it from, so its caller passes it."""
        if not self._path:
            ids = {value: key.node_id for key, value in self._file.lowered.leaf_values.items()}
            length = partial(self._length, node)
            return kept_steps(padding, lambda tokens: self._measure(node, ids[tokens]), length)
        padding = replace(padding, batch_axis=0, axis=1)
        if padding not in self.masks:
            self.masks[padding] = self._variables.claim("mask")
        return Code(self.masks[padding])

    def _parameter(self, leaf: Leaf) -> Code:
        """A layer's weight. If that layer is outside this subgraph, the caller passes it."""
        if (held := held_parameter(self.weights, leaf)) is not None:
            return Code(held)
        if leaf not in self.borrowed:
            self.borrowed[leaf] = self._variables.claim(leaf.name)
        return Code(self.borrowed[leaf])

    def _measure(self, node: NodeRecord, given_id: int) -> str:
        self._measured.setdefault(node.id, set()).add(given_id)
        return self.names[given_id]

    # Subgraphs

    def _callee(self, node: NodeRecord, subgraph: str, wish: str) -> _Callee:
        graph, file = self.graph.subgraphs[subgraph], self._file
        outputs = [output.id for output in graph.of_type("Output")]
        inner = Module(file, graph, (*self._path, node.id), outputs)
        results = tuple(file.lowered.results[(*self._path, node.id, n)] for n in outputs)
        result = results[0] if len(results) == 1 else results
        body = [*inner.statements(graph.nodes), inner.returning(outputs)]
        members = inner.members(inner.method("forward", graph.of_type("Argument"), body, result))
        key = subgraph, *(line.text for line in members if not line.text.lstrip().startswith("#"))
        if key not in file.classes:
            file.classes[key] = file.class_names.claim(class_name(subgraph))
            head = SourceLine(f"class {file.classes[key]}(nn.Module):")
            file.lines += [SourceLine(), SourceLine(), head, *members[1:]]
        kind, shares = file.classes[key], node.settings.get("share_weights")
        attribute = self._shared.get(kind) if shares else None
        if attribute is None:
            attribute = self._attributes.claim(subgraph if shares else wish)
            self.setup.append(SourceLine(f"self.{attribute} = {kind}()", node.id))
            self.weights.update({f"{attribute}.{k}": w for k, w in inner.weights.items()})
        if shares:
            self._shared[kind] = attribute
        return _Callee(f"self.{attribute}", inner.axes, inner.masks, inner.borrowed, result)

    def _invoke(self, node: NodeRecord, callee: _Callee, arguments: Sequence[str]) -> str:
        lengths = [self._length(node, axis) for axis in callee.axes]
        masks = [self._kept(node, padding) for padding in callee.masks]
        weights = map(self._parameter, callee.borrowed)
        return call(callee.expression, *map(Code, arguments), *lengths, *masks, *weights)

    def _spread(self, operands: Sequence[int]) -> list[str]:
        return [part for n in operands for part in _parts(self.names[n], self.result(n))]

    def _loop(self, node: NodeRecord, operands: list[int]) -> list[str]:
        state, limit = self.names[node.id], node.settings["max_iterations"]
        cond, body = (
            self._callee(node, node.settings[role], f"{node.name} {role}")
            for role in ("cond", "body")
        )
        start = self._spread(operands)
        flat: Tree[str] = tuple(start) if len(start) > 1 else start[0]
        invoke: Callable[[_Callee], str] = partial(
            self._invoke, node, arguments=["*" * (len(start) > 1) + state]
        )
        message = f"{node.name} needs more than {limit} iterations."
        return [
            f"{state} = {grouped(flat)}",
            f"for _ in range({limit} + 1):",
            f"{INDENT}if not {_parts(invoke(cond), cond.result)[0]}:",
            f"{INDENT * 2}break",
            f"{INDENT}{state} = {invoke(body)}",
            *(INDENT + line for line in _regrouping(state, body.result, flat)),
            "else:",
            f"{INDENT}raise {call('RuntimeError', message)}",
            *_regrouping(state, flat, self.result(node.id)),
        ]


def _translated(
    type_name: str, step: NodeStep, operands: Sequence[str], settings: Mapping[str, object]
) -> str:
    kept = {key: value for key, value in settings.items() if key not in _ABOUT_WEIGHTS}
    masked = MASKED[type_name](step, *operands, **kept) if type_name in MASKED else None
    return masked or TRANSLATIONS[type_name](step, *operands, **kept)


def _parts(expression: str, nesting: object) -> list[str]:
    """The expression for each tensor of a tuple."""
    if not isinstance(nesting, tuple):
        return [expression]
    return [p for i, inner in enumerate(nesting) for p in _parts(f"{expression}[{i}]", inner)]


def _regrouping(name: str, now: object, wanted: object) -> list[str]:
    if map_tree(lambda _: True, now) == map_tree(lambda _: True, wanted):
        return []
    return [f"{name} = {grouped(unflatten(wanted, _parts(name, now)))}"]
