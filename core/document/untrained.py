"""Finds the layers of a trained model that have lost their weights, or never got any."""

from collections import defaultdict
from functools import cached_property

from gradloom.core.base.errors import DataError, GraphError, listed
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import stored_value
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.differentiate import differentiate
from gradloom.core.ir.trees import flatten
from gradloom.core.ir.types import format_shape
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Leaf, Lowered


def require_trained(document: Document, lowered: Lowered) -> None:
    """Refuse a trained or imported model in which a lowered layer has only its starting weights."""
    document.require_tensors()
    audit, causes = _WeightAudit(document, lowered), dict[str, str]()
    for path, leaves in lowered.leaves_at.items():
        for leaf in leaves.values():
            cause = audit.loss_of(leaf) or audit.lack_of(path, leaf)
            if cause and _is_needed(document.graph, path):
                causes.setdefault(leaf.owner, cause)
    if causes:
        first, *others = causes
        also = f" So would {listed(others, 5)}." if others else ""
        graph = document.graph
        if not document.progress.step and graph.losses() and not audit.has_lost_any:
            raise GraphError(
                f"'{first}' would predict from untrained weights.{also} Train the model first.",
                causes,
            )
        raise GraphError(
            f"'{first}' would predict from untrained weights: {causes[first]}.{also} "
            "Train the model again, or take the change back.",
            causes,
        )


def untrained_notes(document: Document) -> list[str]:
    """Why the document's output may not be used to predict, if there is such a reason."""
    output = document.graph.output_node()
    try:
        if output is not None:
            require_trained(document, lower(document.graph, training=False, only=[output.id]))
    except (GraphError, DataError) as refusal:
        return [str(refusal)]
    return []


def lost_tensors(document: Document, lowered: Lowered) -> list[LeafKey]:
    """The tensors that a trained or imported model should have stored, and has not."""
    audit = _WeightAudit(document, lowered)
    return [key for key, leaf in lowered.leaves.items() if leaf.type.dtype and audit.loss_of(leaf)]


class _WeightAudit:
    """A search for evidence that a tensor was lost, as an absent one may just be untouched."""

    def __init__(self, document: Document, lowered: Lowered) -> None:
        self._document, self._lowered = document, lowered
        self._is_trained = document.progress.step > 0
        self._is_imported = any(key.is_start for key in document.values)
        self._stored: defaultdict[int, list[LeafKey]] = defaultdict(list)
        for key in document.values:
            self._stored[key.node_id].append(key)

    @property
    def has_lost_any(self) -> bool:
        return any(map(self.loss_of, self._lowered.leaves.values()))

    def loss_of(self, leaf: Leaf) -> str | None:
        """The sign, if any, that it once had a value that is now out of use."""
        document, key, values = self._document, leaf.key, self._document.values
        if leaf.initializer is None:
            return None
        part = f"its {key.part or 'value'}"
        if key in document.moments and key not in values and key.shared not in values:
            return f"{part} was trained, but is missing from the saved values"
        if stored_value(document, leaf) is not None:
            return None
        siblings = [k for k in self._stored[key.node_id] if k.calls in (key.calls, ())]
        for other in siblings:
            shape = values[other].shape
            if other.plain_part == key.part:
                if self._is_trained or self._is_imported:
                    now, before = format_shape(leaf.type.shape), format_shape(shape)
                    return f"{part} has the shape {now}, but the saved one has {before}"
            elif (used := self._lowered.leaves.get(key._replace(part=other.plain_part))) is None:
                if shape == leaf.type.shape:
                    return f"{part} is missing, and it has no part {other.part!r:.60}, as saved"
            elif (other.is_start and _is_random(leaf)) or (
                self._is_trained and leaf.role == used.role == "statistic"
            ):
                return f"{part} is missing from the saved values"
        return None

    def lack_of(self, path: Path, leaf: Leaf) -> str | None:
        """Why it has no value, if it is one that training or an import would have given one."""
        if not leaf.trainable:
            return None
        is_due = self._is_trained or (self._is_imported and _is_random(leaf))
        if not is_due or stored_value(self._document, leaf) is not None:
            return None
        graph = self._document.graph
        if graph.losses() and path[0] not in graph.ancestors(loss.id for loss in graph.losses()):
            return "no wire leads from it to a loss, so training cannot reach it"
        if self._is_trained and leaf.key in self._without_gradient:
            return None
        return (
            f"it has no saved {leaf.key.part or 'value'}, as happens when a layer is added or "
            "re-initialised, or its entry is deleted"
        )

    @cached_property
    def _without_gradient(self) -> set[LeafKey]:
        """The parameters that the losses use but cannot change, which are as good as frozen."""
        graph = self._document.graph
        losses = [loss.id for loss in graph.losses()]
        lowered = lower(graph, only=losses)
        if lowered.problems or not losses:
            return set()
        trainable = lowered.trainable_values()
        ends = [value for loss in losses for value in flatten(lowered.results[loss,])]
        reached = differentiate(lowered.builder, ends, trainable.values())
        return {key for key, value in trainable.items() if value not in reached}


def _is_random(leaf: Leaf) -> bool:
    """Whether it starts at random. An import may leave a scale at 1, but nothing to chance."""
    return leaf.initializer is not None and leaf.initializer.scheme not in ("zeros", "ones")


def _is_needed(root: GraphModel, path: Path) -> bool:
    """Whether a node takes part in its subgraphs' results. Loose nodes are lowered too."""
    return all(
        node_id in graph.ancestors(output.id for output in graph.of_type("Output"))
        for node_id, graph in zip(path[1:], map(root.owner_of, path[1:]), strict=True)
    )
