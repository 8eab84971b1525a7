"""All that the checks share about one graph. Each part is worked out when first asked for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gradloom.core.analysis.column_ranges import ColumnRanges
from gradloom.core.analysis.data_stats import DataStats
from gradloom.core.analysis.findings import Impact
from gradloom.core.analysis.fixes import Fix
from gradloom.core.analysis.gradient_flow import GradientFlow
from gradloom.core.analysis.index import ProgramIndex, is_view
from gradloom.core.analysis.lengths import Lengths
from gradloom.core.analysis.ranges.interval import (
    Interval,
    anything,
    array_range,
    computed,
    rounded,
)
from gradloom.core.analysis.ranges.propagation import Ranges
from gradloom.core.analysis.samples import Samples
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import stored_value
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.differentiate import influenced_by
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.trees import flatten
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Leaf, Lowered


@dataclass(frozen=True)
class Site:
    """One use of a node: a subgraph's node has a site for each Call that runs it."""

    graph: GraphModel
    node: NodeRecord
    path: Path
    name: str

    @property
    def title(self) -> str:
        return f"{self.node.type} '{self.name}'"


@dataclass
class AnalysisContext:
    """A lowered graph and its data statistics, with the analyses that checks share."""

    document: Document
    lowered: Lowered
    stats: Mapping[int, DataStats]
    """By the id of each Input that has data or a stored value."""
    inference: bool

    @property
    def graph(self) -> GraphModel:
        return self.document.graph

    @cached_property
    def index(self) -> ProgramIndex:
        return ProgramIndex(self.lowered.builder.ops)

    @cached_property
    def ranges(self) -> Ranges:
        with np.errstate(all="ignore"):  # a bound that overflows is infinite, and that is no fault
            leaves = {value: self._leaf_range(leaf) for value, leaf in self.leaf_of.items()}
            columns = ColumnRanges(self.index, self.input_stats, self._frozen_value, self._samples)
            return Ranges(self.index, self.lowered.builder.ops, leaves, columns.narrowed)

    def range_of(self, value: Value) -> Interval:
        """That of `ranges`. An Input's is known without following the whole program."""
        leaf = self.leaf_of.get(value)
        if leaf is None or leaf.role != "input":
            return self.ranges.of[value]
        with np.errstate(all="ignore"):
            return computed(self._leaf_range(leaf), value.dtype)

    @cached_property
    def lengths(self) -> Lengths:
        return Lengths(self.index, {})

    @cached_property
    def leaf_of(self) -> dict[Value, Leaf]:
        return {value: self.lowered.leaves[key] for key, value in self.lowered.leaf_values.items()}

    @cached_property
    def input_stats(self) -> dict[Value, DataStats]:
        """The statistics by the value of their Input."""
        leaves = ((v, leaf.key.node_id) for v, leaf in self.leaf_of.items() if leaf.role == "input")
        return {value: self.stats[n] for value, n in leaves if n in self.stats and value.rank}

    @cached_property
    def flow(self) -> GradientFlow:
        """The gradient flow. A node that could not be lowered is trusted to pass gradients on."""
        lowered, losses = self.lowered, [loss.id for loss in self.graph.losses()]
        failed = {n for n in self.graph.ancestors(losses) if (n,) not in lowered.results}
        entries = losses + [parent for node_id in failed for parent in self.graph.parents(node_id)]
        inside = [leaves for path, leaves in lowered.leaves_at.items() if path[0] in failed]
        stranded = [lowered.leaf_values[leaf.key] for own in inside for leaf in own.values()]
        return GradientFlow(self.index, lowered.builder.ops, self.values_of(entries) + stranded)

    @cached_property
    def differentiable(self) -> set[Value]:
        """The values from which a gradient can flow back to a trainable weight."""
        found = influenced_by(self.lowered.builder.ops, self.lowered.trainable_values().values())
        for op in reversed(self.index.ops):  # outer loops first
            if isinstance(loop := op.primitive, Loop):
                carried = zip(loop.arguments.carried, op.results, strict=False)
                scanned = zip(loop.arguments.scanned, loop.inputs(op.operands).scanned, strict=True)
                sources = [inner for inner, outer in (*carried, *scanned) if outer in found]
                sources += [value for value in loop.arguments.captured if value in found]
                found |= influenced_by(loop.body.ops, sources)
        return found

    @cached_property
    def weighted(self) -> set[Value]:
        """The values that depend on a trainable weight, whether or not a gradient gets back."""
        return self.index.downstream(self.lowered.trainable_values().values())

    @cached_property
    def feeds_loss(self) -> set[Value]:
        return self.index.upstream(self.values_of([loss.id for loss in self.graph.losses()]))

    @cached_property
    def feeds_output(self) -> set[Value]:
        outputs = [node.id for node in self.graph.of_type("Output")]
        entry = self.graph.output_node()
        return self.index.upstream(self.values_of(outputs or ([entry.id] if entry else [])))

    def trains_through(self, value: Value) -> bool:
        """Whether a gradient passes this value on its way from a loss to a weight."""
        return not self.inference and value in self.differentiable and value in self.flow.reached

    def impact_of(self, value: Value) -> Impact:
        if not self.inference and value in self.feeds_loss:
            return "training-loss-nan"
        return "inference-output" if value in self.feeds_output else "local"

    def sample_of(self, value: Value) -> Array | None:
        """A value for the data's sampled rows, if it depends on nothing but data and constants."""
        return self._samples.of(value)

    def after(self, fix: Fix) -> "AnalysisContext | None":
        """The context of a copy with a fix made, unless that breaks a node."""
        document = self.document.without_history()
        try:
            fix.apply_to(document)
        except GraphError:
            return None
        fed = {
            leaf.key.node_id: leaf.type for leaf in self.leaf_of.values() if leaf.role == "input"
        }
        lowered = lower(document.graph, Feeder(fed), training=not self.inference)
        if lowered.problems.keys() - self.lowered.problems.keys():
            return None
        return AnalysisContext(document, lowered, self.stats, self.inference)

    def values_of(self, node_ids: list[int]) -> list[Value]:
        return [value for n in node_ids for value in flatten(self.lowered.results.get((n,), ()))]

    def site(self, op: Op) -> Site:
        assert op.origin is not None
        return self.site_at(op.origin.path)

    def site_at(self, path: Path) -> Site:
        graph = self.graph.owner_of(path[-1])
        return Site(graph, graph.nodes[path[-1]], path, self.graph.name_of(path))

    def feeder(self, site: Site, port: int) -> Site:
        """The node connected to a port."""
        return self.site_at((*site.path[:-1], site.graph.parents(site.node.id)[port]))

    def port_of(self, site: Site, value: Value) -> int | None:
        """The port through which a node gets this value, or a view of it."""
        parents = site.graph.parents(site.node.id)
        results = [self.lowered.results.get((*site.path[:-1], parent)) for parent in parents]
        while not any(value is result for result in results):
            op = self.index.producer.get(value)
            if op is None or not is_view(op):
                return None
            value = op.operands[0]
        return next(port for port, result in enumerate(results) if result is value)

    def leaf_behind(self, value: Value) -> Leaf | None:
        """The stored tensor of which this value is a view."""
        maker = self.index.maker(value)
        return None if maker is None else self.leaf_of.get(maker.result)

    @cached_property
    def _samples(self) -> Samples:
        return Samples(self.index, partial(_leaf_sample, self.input_stats, self._frozen_value))

    @property
    def _frozen_value(self) -> Callable[[Value], Array | None]:
        """It is no method, since a cycle would keep the document's weights until a collection."""
        return partial(_frozen_value, self.document, self.leaf_of)

    def _leaf_range(self, leaf: Leaf) -> Interval:
        dtype = leaf.type.dtype
        if leaf.role == "input":
            known = self.stats.get(leaf.key.node_id)
            if known is None:
                return anything(dtype)
            # Converting the data to another dtype could round small values to 0.
            nonzero = known.range.may_be_zero and not known.has_zero and known.type.dtype == dtype
            return rounded(known.range, dtype)._replace(nonzero=nonzero)
        stored = stored_value(self.document, leaf)
        # Of a trainable weight only NaN and infinity matter, and one quick pass rules them out.
        if leaf.trainable and (stored is None or _has_finite_sum(stored)):
            return anything(dtype)
        now = None if stored is None else array_range(stored)
        if leaf.role == "frozen" and now is not None:
            return now
        if now is not None and (now.nan or now.may_be_infinite):
            return anything(dtype, finite=False)
        # A statistic that starts at 1 is a variance, and stays positive.
        if leaf.role == "statistic" and leaf.initializer and leaf.initializer.scheme == "ones":
            return anything(dtype)._replace(low=min(now.low, 0.0) if now else 0.0)
        return anything(dtype)


def _frozen_value(document: Document, leaf_of: Mapping[Value, Leaf], value: Value) -> Array | None:
    leaf = leaf_of.get(value)
    return stored_value(document, leaf) if leaf and leaf.role == "frozen" else None


def _leaf_sample(
    stats: Mapping[Value, DataStats], frozen: Callable[[Value], Array | None], value: Value
) -> Array | None:
    known = stats.get(value)
    if known is None or known.sample is None:
        return frozen(value)
    if value.shape[1:] in ((), (1,)):  # a single column may arrive flat or upright
        return known.sample.reshape(len(known.sample), *value.type.lengths[1:])
    return known.sample


def _has_finite_sum(array: Array) -> bool:
    return array.dtype.char in "fd" and math.isfinite(np.einsum("i->", array.ravel("K")))
