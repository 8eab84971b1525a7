"""What really lies on the way to a model's prediction, read from its primitives."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.index import function_of, is_alias
from gradloom.core.base.errors import GraphError
from gradloom.core.data.encoding import TARGET
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.goals import NodesGoal, is_of_kind
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.graph.keys import Path
from gradloom.core.ir.primitives.views import Reshape
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import elements
from gradloom.core.nodes import NODE_TYPES, Family

_STRAIGHT = None, "add", "subtract", "negate", "multiply", "divide"
_NO_ACTIVATIONS = Family.LAYERS, Family.LOSSES, Family.SHAPE, Family.STRUCTURE, Family.ENDS
_NUMBER = re.compile(r"(?<![\w.])\.?\d[\d._]*(?:[eE][-+]?\d+)?")
_CALL = re.compile(r"(\w+)\s*\(")


class PredictionPath:
    """The nodes behind the prediction, inside blocks too. Loose and bypassed ones are not.

    Raises GraphError if the prediction cannot be computed.
    """

    def __init__(self, context: AnalysisContext) -> None:
        graph, lowered = context.graph, context.lowered
        output = prediction_node(graph)
        if output is None:
            raise GraphError("The graph has no Output, and no loss with a prediction wired to it.")
        lowered.require(graph.ancestors([output.id]))
        self._context, self._ends = context, context.values_of([output.id])
        if not self._ends:  # an Output only passes on what it gets
            self._ends = context.values_of(graph.parents(output.id))
        self._behind = context.index.upstream(self._ends)
        self._leaves = {v: leaf for v, leaf in context.leaf_of.items() if v in self._behind}
        self._feeds = input_feeds(graph)
        self._inputs = [v for v, leaf in self._leaves.items() if leaf.role == "input"]
        self._varying = context.index.downstream(self._inputs)

    @property
    def target_input(self) -> str | None:
        """The name of an Input that gives the prediction the right answers."""
        leaves = (self._leaves[value] for value in self._inputs)
        return next((f.owner for f in leaves if self._feeds.get(f.key.node_id) == TARGET), None)

    def parameters(self, has_data: bool) -> tuple[int, int]:
        """How many numbers are stored in all, and how many of those do not train."""
        trained = fixed = 0
        for leaf in self._leaves.values():
            is_stored = leaf.role == "input" and has_data and leaf.key.node_id not in self._feeds
            trained += elements(leaf.type.shape) * leaf.trainable
            fixed += elements(leaf.type.shape) * (leaf.role == "frozen" or is_stored)
        nodes = {path[-1]: self._context.site_at(path) for path in self._ops}
        fixed += sum(map(_typed_numbers, nodes.values()))
        return trained + fixed, fixed

    def bottleneck(self) -> int:
        """The fewest numbers of a row that are in use at once, between any two primitives."""
        ops = [op for op in self._context.lowered.builder.ops if self._carries_data(op)]
        last_use = {value: place for place, op in enumerate(ops) for value in op.operands}
        last_use |= dict.fromkeys(self._ends, len(ops))
        if not self._inputs:
            raise GraphError("The prediction does not depend on any Input.")
        rows = self._size(self._inputs[0], axes=1)
        live = set(self._inputs)
        sizes = [sum(map(self._size, live))]
        for place, op in enumerate(ops):
            live = {value for value in (*live, *op.results) if last_use.get(value, -1) > place}
            sizes.append(sum(map(self._size, live)))
        return -(-min(sizes) // rows)

    def matches(self, goal: NodesGoal) -> list[Site]:
        """The nodes that a goal counts. A block's node counts once for each Call."""
        found = [site for site in self._of_kinds(goal.types) if self._has_settings(site, goal)]
        if goal.at_least:
            named = self._of_kinds([kind for kind in goal.types if kind != "activation"])
            found = [s for s in found if self._takes_part(s) and (s in named or self._is_hidden(s))]
        if goal.after:
            follow = self._context.index.downstream(self._results(self._of_kinds(goal.after)))
            found = [site for site in found if not follow.isdisjoint(self._operands([site]))]
        if goal.before:
            lead = self._context.index.upstream(self._operands(self._of_kinds(goal.before)))
            found = [site for site in found if not lead.isdisjoint(self._results([site]))]
        return found

    def named(self, name: str) -> list[Site]:
        """The nodes of this name, or else of this type or family."""
        sites = [site for site in self._sites if name in (site.name, site.node.name)]
        return sites or self._of_kinds([name])

    def settings_of(self, site: Site) -> dict[str, object]:
        return self._context.lowered.settings_of(site.node, site.path[:-1])

    @cached_property
    def _ops(self) -> dict[Path, list[Op]]:
        """By node, its primitives behind the prediction. A Call has those of its block."""
        ops = self._context.index.ops
        return self._by_node(op for op in ops if self._is_behind(op) and not _passes_on(op))

    @cached_property
    def _loss_ops(self) -> dict[Path, list[Op]]:
        """Those of each loss that trains the prediction, or judges it if nothing trains."""
        context = self._context
        trained = {value for value, leaf in self._leaves.items() if leaf.trainable}
        losses = {
            (loss.id,)
            for loss in context.graph.losses()
            if context.index.upstream(context.values_of([loss.id])) & (trained or self._behind)
        }
        own = self._by_node(iter(context.index.ops))
        return {path: own.get(path, []) for path in sorted(losses)}

    @cached_property
    def _sites(self) -> list[Site]:
        return list(map(self._context.site_at, self._ops | self._loss_ops))

    def _by_node(self, ops: Iterator[Op]) -> dict[Path, list[Op]]:
        found: dict[Path, list[Op]] = {}
        for op in ops:
            path = op.origin.path if op.origin else ()
            for depth in range(1, len(path) + 1):
                found.setdefault(path[:depth], []).append(op)
        return found

    def _is_behind(self, op: Op) -> bool:
        return not self._behind.isdisjoint(op.results)

    def _carries_data(self, op: Op) -> bool:
        return self._is_behind(op) and not self._varying.isdisjoint(op.operands)

    def _size(self, value: Value, axes: int | None = None) -> int:
        return elements((self._context.lengths.of(value) or value.shape)[:axes])

    def _ops_of(self, site: Site) -> list[Op]:
        return self._ops.get(site.path) or self._loss_ops.get(site.path, [])

    def _results(self, sites: Sequence[Site]) -> set[Value]:
        return {value for site in sites for op in self._ops_of(site) for value in op.results}

    def _operands(self, sites: Sequence[Site]) -> set[Value]:
        """What the nodes take from other nodes."""
        taken = (
            {v for op in self._ops_of(s) for v in op.operands} - self._results([s]) for s in sites
        )
        return set[Value]().union(*taken)

    def _of_kinds(self, kinds: Sequence[str]) -> list[Site]:
        return [site for site in self._sites if any(self._is(site, kind) for kind in kinds)]

    def _is(self, site: Site, kind: str) -> bool:
        node = site.node
        if any(is_of_kind(name, kind) for name in (node.type, *_called_types(site))):
            return True
        if (
            kind != "activation"
            or not node.declaration
            or node.declaration.family in _NO_ACTIVATIONS
        ):
            return False
        return any(map(self._bends, self._ops_of(site)))

    def _bends(self, op: Op) -> bool:
        """Whether it is an elementwise function of the data, and no straight line."""
        data = [operand for operand in op.operands if operand in self._varying]
        is_square = function_of(op) == "multiply" and len(data) == 2 and data[0] is data[1]
        return is_square or (bool(data) and function_of(op) not in _STRAIGHT)

    def _is_hidden(self, site: Site) -> bool:
        """Whether weights follow an activation. A last one only shapes the answer."""
        if site.path in self._context.lowered.unreadable:
            return True
        ops = self._ops_of(site)
        bent = (value for op in list(filter(self._bends, ops)) or ops for value in op.results)
        return not self._before_weights.isdisjoint(bent)

    @cached_property
    def _before_weights(self) -> set[Value]:
        index = self._context.index
        stored = (value for value, leaf in self._leaves.items() if leaf.role != "input")
        weights = set(index.downstream(stored)) - set(self._varying)
        uses = (op for op in index.ops if self._is_behind(op) and weights & set(op.operands))
        return set(index.upstream([value for op in uses for value in op.operands]))

    def _has_settings(self, site: Site, goal: NodesGoal) -> bool:
        settings = self.settings_of(site)
        return all(settings.get(name) == value for name, value in goal.where.items())

    def _takes_part(self, site: Site) -> bool:
        """Whether it works on the data, and not on constants that are mixed in later."""
        declared = site.node.declaration
        if site.node.type == "Embedding" or (declared and (declared.is_source or declared.is_loss)):
            return True
        # A loop's body has values of its own, so it goes by the While that runs it.
        is_looped = site.path in self._context.lowered.unreadable
        ops = self._ops[site.path[:1] if is_looped else site.path]
        return not self._inputs or any(map(self._carries_data, ops))


def _passes_on(op: Op) -> bool:
    """Whether it is what a node leaves that does nothing, such as a bypassed one."""
    return isinstance(op.primitive, Reshape) and is_alias(op)


def _typed_numbers(site: Site) -> int:
    """The numbers that are written in a node's settings, where weights could be kept."""
    node = site.node
    if node.type == "Constant":
        return np.array(node.settings["value"], object).size
    if node.type == "Formula":
        return len(_NUMBER.findall(node.settings["expression"]))
    return int(node.type.startswith("Scalar"))


def _called_types(site: Site) -> list[str]:
    """The node types whose functions a Formula calls, such as Tanh for tanh(x)."""
    if site.node.type != "Formula":
        return []
    called = {
        name.replace("_", "").lower() for name in _CALL.findall(site.node.settings["expression"])
    }
    return [name for name in NODE_TYPES if name.lower() in called]
