"""Which optimizer group each loss and weight is in, and which one its wiring suggests."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.gradient_flow import GradientFlow
from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.trees import flatten
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder


class Membership:
    """The optimizer groups of a graph whose losses have all been lowered."""

    def __init__(self, context: AnalysisContext) -> None:
        self._context, lowered = context, context.lowered
        self.groups = context.graph.groups()
        self.losses = context.graph.losses()
        self.weights = lowered.trainable_values()
        self.uses: dict[LeafKey, list[Path]] = {key: [] for key in self.weights}
        """The places of each trainable weight's layer. A shared one has several."""
        for path, leaves in lowered.leaves_at.items():
            for leaf in leaves.values():
                self.uses.get(leaf.key, []).append(path)
        self.flows = {group: self._flow(self.losses_of(group)) for group in self.groups}

    def losses_of(self, group: str) -> list[NodeRecord]:
        return [loss for loss in self.losses if loss.group == group]

    def weights_of(self, group: str) -> list[LeafKey]:
        return [key for key in self.weights if self._context.lowered.group_of(key) == group]

    def reached_by(self, losses: Iterable[NodeRecord]) -> list[LeafKey]:
        """The weights that these losses have a gradient for, whatever their group."""
        reached = self._flow(losses).reached
        return [key for key, value in self.weights.items() if value in reached]

    def likely_group(self, key: LeafKey, among: Collection[str] = ()) -> str:
        """The group that a weight seems to belong to; empty if none has a gradient for it.

        It is the one that reaches the most of its uses, as a discriminator's losses reach both of
        its Calls. Of equals it is the one that reaches the least else, as a generator's loss does.
        """
        counts = {g: self._uses_reached[g] for g in among or self.groups if g in self.flows}
        able = [group for group, uses in counts.items() if uses[key]]
        return max(able, key=lambda g: (counts[g][key], -counts[g].total()), default="")

    def likely_group_of_loss(self, loss: NodeRecord, lossless: Collection[str] = ()) -> str:
        """The farthest of the `lossless` groups whose weights it reaches, or else the nearest."""
        places = {
            key: max(self._places[path[0]] for path in self.uses[key])
            for key in self.reached_by([loss])
        }
        reached = map(self._context.lowered.group_of, sorted(places, key=places.__getitem__))
        named = [group for group in reached if group]
        return next((group for group in named if group in lossless), named[-1] if named else "")

    def placing(self, moves: Mapping[LeafKey, str]) -> dict[int, str]:
        """The `group` settings, by node id, that put these weights into these groups.

        A node that names their present group is changed. Otherwise, a whole block is set at once.
        """
        lowered, graph = self._context.lowered, self._context.graph
        within: dict[int, set[str]] = {}
        for key, paths in self.uses.items():
            for node_id in {node_id for path in paths for node_id in path}:
                within.setdefault(node_id, set()).add(moves.get(key) or lowered.group_of(key))
        settings = {}
        for key, group in moves.items():
            for path in self.uses[key]:
                named = [depth for depth, node_id in enumerate(path) if graph.node(node_id).group]
                able = path[max(named, default=0) :]
                chosen = next((n for n in able if within[n] == {group}), path[-1])
                if graph.node(chosen).group != group:
                    settings[chosen] = group
        return settings

    @cached_property
    def _places(self) -> dict[int, int]:
        return {node.id: n for n, node in enumerate(self._context.graph.topological_order())}

    @cached_property
    def _uses_reached(self) -> dict[str, Counter[LeafKey]]:
        """By group, how many of each weight's uses its losses have a gradient for."""
        results = self._context.lowered.results
        return {
            group: Counter(
                key
                for key, value in self.weights.items()
                for path in self.uses[key]
                if value in flow.reached
                and not flow.reached.isdisjoint(flatten(results.get(path, ())))
            )
            for group, flow in self.flows.items()
        }

    def _flow(self, losses: Iterable[NodeRecord]) -> GradientFlow:
        context = self._context
        roots = context.values_of([loss.id for loss in losses])
        return GradientFlow(context.index, context.lowered.builder.ops, roots)


def split_in_two(document: Document, types: Mapping[int, TensorType]) -> dict[int, str]:
    """The `group` settings, by node id, that make two groups of a graph that has none.

    The second gets one loss, and the first all others. `types` are those that the Inputs are fed.
    """
    graph = document.graph
    losses = graph.losses()
    if len(losses) < 2:
        raise GraphError("Each group needs a loss of its own, so add a second loss first.")
    is_gan = any(call.settings["share_weights"] for call in graph.of_type("Call"))
    first, second = ("discriminator", "generator") if is_gan else ("first", "second")
    last = max(losses, key=lambda loss: (_shared_operands(graph, loss), loss.id))
    settings = {loss.id: second if loss is last else first for loss in losses}
    trial = document.without_history(tensors=False)
    for node_id, group in settings.items():
        trial.set_settings(node_id, {"group": group})
    members = Membership(AnalysisContext(trial, lower(trial.graph, Feeder(types)), {}, False))
    likely = {key: group for key in members.weights if (group := members.likely_group(key))}
    return settings | members.placing(likely)


def _shared_operands(graph: GraphModel, loss: NodeRecord) -> int:
    """A generator's loss has its prediction from one other loss, and its target from another."""
    others = {n for other in graph.losses() if other is not loss for n in graph.parents(other.id)}
    return len(others.intersection(graph.parents(loss.id)))
