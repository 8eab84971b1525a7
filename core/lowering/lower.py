"""Expands every node into primitives. A node that cannot be expanded becomes a problem."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from gradloom.core.base.dtypes import HALVES
from gradloom.core.base.garbage import collection_paused
from gradloom.core.graph.generators import generator_noise
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.elementwise import Cast
from gradloom.core.ir.primitives.storage import AxisOrder, Variable
from gradloom.core.ir.program import Operand, Origin, Value
from gradloom.core.ir.trees import flatten, map_tree
from gradloom.core.ir.types import Dim, DtypeError, Shape, ShapeError, TensorType, shapes_match
from gradloom.core.lowering.budget import Budget, require_countable, require_room
from gradloom.core.lowering.errors import (
    check_arguments,
    find_subgraph,
    lacking_part,
    malformation,
    operand_problem,
    problem_at,
)
from gradloom.core.lowering.lowered import RANDOM_STATE, Feeder, Leaf, Lowered, Problem
from gradloom.core.nodes.declaration import NodeBuilder, NodeError, Result
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.structure import bounded


@collection_paused()
def lower(
    graph: GraphModel,
    feeder: Feeder | None = None,
    *,
    training: bool = True,
    only: Iterable[int] | None = None,
) -> Lowered:
    """Lower the whole graph, or `only` these nodes and what they depend on."""
    wanted = None if only is None else graph.ancestors(only)
    lowering = _Lowering(graph, feeder or Feeder(), training)
    for node in graph.topological_order():
        if wanted is None or node.id in wanted:
            lowering.add(node)
    lowering.origin = None
    if feeder is not None and feeder.to_run:
        require_room(lowering.lowered.leaves.values())
    return lowering.lowered


@dataclass
class _Frame:
    """One expansion of a graph: the top level, or a subgraph at one Call or While."""

    graph: GraphModel
    problems: dict[int, Problem] = field(default_factory=dict)
    path: Path = ()
    weight_path: Path = ()
    """Like `path`, but it starts afresh at a Call that shares its weights."""
    arguments: dict[int, Value] = field(default_factory=dict)
    iterations: tuple[Value, ...] = ()
    """The index of each enclosing loop."""
    is_readable: bool = True
    needed: set[int] | None = None
    rate_multiplier: float = 1.0
    grouped_by: NodeRecord | None = None
    """The innermost Call or While around it that names an optimizer group."""


class _FailedInsideError(Exception):
    """A subgraph has no result; its problem is already recorded for the calling node."""


class _Lowering(NodeBuilder):
    def __init__(self, graph: GraphModel, feeder: Feeder, training: bool) -> None:
        super().__init__(feeder.fuses)
        self.training = training
        self.is_final = feeder.is_final
        self.has_lone_row = feeder.has_lone_row
        self.lowered = Lowered(self)
        self._top = self._frame = _Frame(graph, self.lowered.problems)
        self._top_ops = self.ops
        self._feeder = feeder
        self._budget = Budget(graph)
        self._makers: dict[Value, Path] = {}
        """The node behind each result, seen through blocks and tuples."""
        self._node: NodeRecord

    # Expanding nodes

    def add(self, node: NodeRecord) -> None:
        frame = self._frame
        self._node = node
        self.origin = Origin((*frame.path, node.id), self._owner())
        fault = malformation(frame.graph, node)
        if fault is None and frame is self._top:
            fault = self._budget.reserve(node)
        if fault is not None:
            frame.problems[node.id] = problem_at(frame.graph, (*frame.path, node.id), fault)
            return
        paths = [(*frame.path, parent) for parent in frame.graph.parents(node.id)]
        paths = paths[:1] if node.is_bypassed else paths
        if all(path in self.lowered.results for path in paths):
            self._expand([self.lowered.results[path] for path in paths])

    def _expand(self, operands: Sequence[Result], is_retry: bool = False) -> None:
        frame, node, start = self._frame, self._node, len(self.ops)
        try:
            self._budget.spend(1)
            result = operands[0] if node.is_bypassed else self._result_of(node, operands)
            self.paddings.follow(self.ops[start:])
            if self._feeder.stand_ins:
                result = self._standing_in_for(result)
            members: list[Value] = flatten(result)
            self._budget.spend(len(members) - 1)
            if node.type == "Formula":  # as much work as a node for each of its steps
                self._budget.spend(len(self.ops) - start)
            made = [value for op in self.ops[start:] for value in op.results]
            require_countable(value.type for value in made)
        except _FailedInsideError:
            return
        except NodeError as error:
            frame.problems.setdefault(
                node.id, problem_at(frame.graph, (*frame.path, node.id), error)
            )
        except (ShapeError, DtypeError) as error:
            problem = operand_problem(frame.graph, (*frame.path, node.id), operands, error)
            frame.problems.setdefault(node.id, problem)
            if isinstance(error, DtypeError) and not is_retry:
                # With the dtypes blanked, shapes and gradient flow can still be followed.
                blanked = [map_tree(lambda v: self.emit(Cast(None), v), o) for o in operands]
                self._expand(blanked, is_retry=True)
        else:
            path, own = (*frame.path, node.id), set(made)
            self.lowered.results[path] = map_tree(lambda v: self._settle(v, own), result)
            if not self._is_readable():
                self.lowered.unreadable.add(path)

    def _result_of(self, node: NodeRecord, operands: Sequence[Result]) -> Result:
        assert node.declaration is not None
        takes_tuples = node.declaration.takes_tuples or node.type == "WeightOf"
        if not takes_tuples and any(isinstance(o, tuple) for o in operands):
            raise ShapeError("it needs tensors; an Element takes one out of a tuple")
        return node.declaration.expand(self, *operands, **node.settings)

    def _standing_in_for(self, result: Result) -> Result:
        number = self._feeder.stand_ins.get((*self._frame.path, self._node.id))
        if number is None:
            return result
        leaf = Leaf(LeafKey(number), self._owner(), self._feeder.types[number], "input")
        self.lowered.stand_ins[number] = leaf
        paddings = self.paddings.of(result) if isinstance(result, Value) else ()
        return self.paddings.mark(self._feeder.build(self, leaf), *paddings)

    def _settle(self, value: Value, made: set[Value]) -> Value:
        """Round a 16-bit result, and give a node that only hands one on a gradient of its own."""
        if value.dtype in HALVES:
            settled = self.emit(Cast(value.dtype), value)
        else:
            settled = value if value in made else self.alias(value)
        node, path = self._node, (*self._frame.path, self._node.id)
        hands_on = node.declaration and node.declaration.takes_tuples and not node.is_bypassed
        self._makers[settled] = self._makers.get(value, path) if hands_on else path
        return self.paddings.mark(settled, *self.paddings.of(value))

    def _is_readable(self) -> bool:
        frame = self._frame
        return frame.is_readable and (frame.needed is None or self._node.id in frame.needed)

    # Subgraphs

    def call(
        self,
        subgraph: str,
        arguments: Sequence[Value],
        share_weights: bool = False,
        iteration: Value | None = None,
    ) -> Result:
        outer, node, origin = self._frame, self._node, self.origin
        graph = find_subgraph(outer.graph, subgraph)
        outputs = [output.id for output in graph.of_type("Output")]
        inner = _Frame(
            graph,
            path=(*outer.path, node.id),
            weight_path=() if share_weights else (*outer.weight_path, node.id),
            arguments=check_arguments(graph, arguments),
            iterations=outer.iterations + (() if iteration is None else (iteration,)),
            is_readable=self._is_readable() and iteration is None,
            needed=(needed := graph.ancestors(outputs)),
            rate_multiplier=outer.rate_multiplier * node.rate_multiplier,
            grouped_by=node if node.group else outer.grouped_by,
        )
        self._frame = inner
        for member in graph.topological_order():
            self.lowered.results.pop((*inner.path, member.id), None)  # left by an earlier attempt
            self.add(member)
        self._frame, self._node, self.origin = outer, node, origin
        for member_id, problem in inner.problems.items():
            if member_id in needed:
                outer.problems.setdefault(node.id, problem)
            else:
                self.lowered.loose_problems.append(problem)
        paths = [(*inner.path, output) for output in outputs]
        if not all(path in self.lowered.results for path in paths):
            raise _FailedInsideError
        results = tuple(self.lowered.results[path] for path in paths)
        return results[0] if len(results) == 1 else bounded(results)

    def argument(self, shape: Shape | None, dtype: str | None) -> Value:
        if self._node.id in self._frame.arguments:
            return self._frame.arguments[self._node.id]
        if self._frame.graph.name is None:
            raise NodeError("belongs in a subgraph; at the top level, use an Input")
        if shape is None:  # a subgraph that is looked at by itself
            raise NodeError("has no shape until its subgraph is called")
        return self.read(Variable(LeafKey(self._node.id), TensorType(shape, dtype)))

    # Stored tensors

    def fed(self, declared: TensorType) -> Value:
        if self._frame.graph.name is not None:
            raise NodeError("cannot be in a subgraph; pass its value to an Argument")
        fed_type = self._feeder.type_of(self._node.id, declared)
        leaf = Leaf(LeafKey(self._node.id), self._node.name, fed_type, "input")
        return self._register(leaf, self._feeder.build(self, leaf))

    def parameter(
        self,
        part: str,
        tensor: TensorType,
        initializer: Initializer,
        trainable: bool,
        order: AxisOrder = None,
    ) -> Value:
        rate = self._frame.rate_multiplier * self._node.rate_multiplier
        leaf = Leaf(self._key(part), self._owner(), tensor, "trainable", initializer, order, rate)
        if (namer := self._node if self._node.group else self._frame.grouped_by) is not None:
            self.lowered.group_claims.setdefault(leaf.key, {}).setdefault(namer.group, namer.id)
        return self._stored(leaf if trainable else replace(leaf, role="frozen"))

    def weight_of(self, result: Result, part: str) -> Value:
        layer, *others = dict.fromkeys(self._makers[value] for value in flatten(result))
        if others:
            raise ShapeError("it needs one layer; an Element takes one out of a tuple")
        leaves = self.lowered.leaves_at.get(layer, {})
        parameters = {name: leaf for name, leaf in leaves.items() if leaf.is_parameter}
        if (leaf := parameters.get(part, parameters.get(""))) is None:
            raise lacking_part(self._top.graph, layer, part, list(parameters))
        self.lowered.borrowed[*self._frame.path, self._node.id] = leaf
        return self.lowered.leaf_values[leaf.key]

    def statistic(self, part: str, tensor: TensorType, initializer: Initializer) -> Value:
        if self._frame.iterations:
            raise NodeError("cannot keep running statistics inside a While; use LayerNorm")
        leaf = Leaf(self._key(part), self._owner(), tensor, "statistic", initializer)
        stored = self._stored(leaf)
        return self.lowered.statistics.get(leaf.key, stored)

    def record(self, part: str, value: Value) -> None:
        if self._is_readable():
            self.lowered.statistics[self._key(part)] = value

    def _key(self, part: str) -> LeafKey:
        return LeafKey(self._node.id, part, self._frame.weight_path)

    def _owner(self) -> str:
        return self._frame.graph.name_of((*self._frame.path, self._node.id))

    def _stored(self, leaf: Leaf) -> Value:
        first = self.lowered.leaves.get(leaf.key)
        is_retry = first is not None and first.owner == leaf.owner and first.type != leaf.type
        if first is None or is_retry:
            # Read outside of any loop, which then captures it and sums its gradient.
            with self.writing_to(self._top_ops):
                return self._register(leaf, self.read(leaf.variable))
        if not shapes_match(first.type.shape, leaf.type.shape):
            raise ShapeError(f"it shares '{first.name}', which was sized for another input")
        if leaf.type.dtype not in (None, first.type.dtype or leaf.type.dtype):
            raise DtypeError(f"it shares '{first.name}', which is {first.type.dtype}")
        return self._register(first, self.lowered.leaf_values[leaf.key])

    def _register(self, leaf: Leaf, value: Value) -> Value:
        require_countable([leaf.type])
        path = (*self._frame.path, self._node.id)
        self.lowered.leaves_at.setdefault(path, {})[leaf.key.part] = leaf
        self.lowered.leaves[leaf.key] = leaf
        self.lowered.leaf_values[leaf.key] = value
        return value

    # What nodes may ask about the whole graph

    def draws_noise(self) -> bool:
        return self.training or (*self._frame.path, self._node.id) in self._generator_noise

    @cached_property
    def _generator_noise(self) -> set[Path]:
        return generator_noise(self._top.graph)

    def random_key(self) -> Value:
        if self.training or self._feeder.draws_afresh:
            self.lowered.is_random = True
            state = self.read(RANDOM_STATE)
        else:
            state = self.constant([0, 0], "uint64")
        key, passes = (self.reshape(part, ()) for part in self.split(state, 2))
        iterations = [self.cast(index, "uint64") for index in self._frame.iterations]
        ingredients: list[Operand] = [*self._frame.path, self._node.id, passes, *iterations]
        for ingredient in ingredients:
            key = self.apply("scramble", key, ingredient)
        return key

    def infer_setting(self, name: str, value: object) -> None:
        self.lowered.inferred.setdefault((*self._frame.path, self._node.id), {})[name] = value

    def declared_shapes(self) -> list[Shape]:
        if not self._feeder.types:
            return []
        frame = self._frame
        paths = [(*frame.path, parent) for parent in frame.graph.parents(self._node.id)]
        operands = [self._as_declared.results.get(path) for path in paths]
        shapes = [operand.shape for operand in operands if isinstance(operand, Value)]
        return shapes if len(shapes) == len(paths) else []

    @cached_property
    def _as_declared(self) -> Lowered:
        return lower(self._top.graph, training=self.training)

    def resolve(self, shape: Shape) -> Shape:
        resolved = tuple(n if isinstance(n, int) else self._named_axes.get(n, n) for n in shape)
        for name, length in zip(shape, resolved, strict=True):
            if isinstance(length, str) and name not in self._named_axes:
                raise NodeError(f"names the axis '{name}', which no Input has")
            if isinstance(length, str) and self._feeder.to_run:
                raise NodeError(f"needs the length of '{name}', but no Input with it has a value")
        return resolved

    @cached_property
    def _named_axes(self) -> dict[str, Dim]:
        lengths: dict[str, Dim] = {}
        for node in self._top.graph.root.of_type("Input"):
            declared = node.settings["shape"]
            fed = self._feeder.type_of(node.id, TensorType(declared, None))
            for name, length in zip(declared, fed.shape, strict=True):
                if isinstance(name, str) and not isinstance(lengths.get(name), int):
                    lengths[name] = length
        return lengths
