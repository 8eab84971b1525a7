"""Keeps every weight with its node while an edit moves nodes between graphs."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.base.limits import MAX_NODES
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import leaf_value, stored_value
from gradloom.core.document.moves import Move
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Leaf

InputTypes = Mapping[int, TensorType]
"""What the data gives each Input, where that is known."""

Relocation = Callable[[Path, str], tuple[Path, str]]
"""From a tensor's node and part before an edit to those after it."""


def weight_paths(root: GraphModel) -> dict[Path, Path]:
    """For each node, at each Call that runs it, the `calls` of its tensors' keys."""
    found: dict[Path, Path] = {}
    pending: list[tuple[GraphModel, Path, Path]] = [(root, (), ())]
    while pending:
        graph, path, calls = pending.pop()
        for node in graph.nodes.values():
            found[*path, node.id] = calls
            inner = () if node.settings.get("share_weights") else (*calls, node.id)
            for name in filter(root.subgraphs.__contains__, dict.fromkeys(node.callees)):
                pending.append((root.subgraphs[name], (*path, node.id), inner))
        if len(found) > MAX_NODES:
            raise GraphError(f"The Calls expand the graph beyond the limit of {MAX_NODES:,} nodes.")
    return found


class WeightRemap:
    """Made before the edit, and told afterwards where the nodes went."""

    def __init__(self, document: Document, types: InputTypes | None = None) -> None:
        self._document = document
        self._feeder = Feeder(types)
        self._before = document.without_history()
        self._calls = weight_paths(document.graph)
        self.lowered = lower(document.graph, self._feeder)
        self._leaves = self._bypassed_leaves() | self.lowered.leaves

    def carry(self, relocate: Relocation) -> list[Move]:
        """Starting values are drawn from a tensor's key, so those that move are written down."""
        document, before = self._document, self._before
        pairs, staying = self._pairs(relocate)
        # A Call's own copy starts from the shared value, which is therefore still in use.
        in_use = staying | {key.shared for key in staying}
        moves = [Move(old, new, self._pinned(old), old in in_use) for new, old in pairs.items()]
        for table, held in zip(document.tensor_tables, before.tensor_tables, strict=True):
            for move in moves:
                if not move.is_copy:
                    table.put(move.old, None)
            for move in moves:
                is_pinned = table is document.values and move.pinned is not None
                table.put(move.new, move.pinned if is_pinned else held.get(move.old))
        if moves:
            document.moves.put(len(document.moves), tuple(moves))
        return moves

    def require_still_working(self, refusal: str) -> None:
        if not self.lowered.problems:
            for problem in lower(self._document.graph, self._feeder).problems.values():
                raise GraphError(f"{refusal}: {problem.message}")

    def _bypassed_leaves(self) -> dict[LeafKey, Leaf]:
        """A bypassed layer keeps its weights for when it is switched on again."""
        root = self._before.graph
        nodes = [node for scope in root.scopes() for node in scope.nodes.values()]
        if not (bypassed := [node.id for node in nodes if node.is_bypassed]):
            return {}
        whole = root.snapshot()
        for node_id in bypassed:
            whole.owner_of(node_id).set_bypassed(node_id, False)
        return lower(whole, self._feeder).leaves

    def _pairs(self, relocate: Relocation) -> tuple[dict[LeafKey, LeafKey], set[LeafKey]]:
        """The old key of each new one, and the keys that do not change."""
        parts: defaultdict[int, set[str]] = defaultdict(set)
        for key in (*self._leaves, *self._before.values, *self._before.gradients):
            parts[key.node_id].add(key.part)
        calls_after = weight_paths(self._document.graph)
        sources: dict[LeafKey, LeafKey] = {}
        for path, calls in self._calls.items():
            for part in sorted(parts.get(path[-1], ())):
                old = LeafKey(path[-1], part, calls)
                new_path, new_part = relocate(path, old.plain_part)
                if new_path in calls_after:
                    new = LeafKey(new_path[-1], new_part, calls_after[new_path])
                    new = new.start if old.is_start else new
                    if sources.setdefault(new, old) != old:
                        name = self._before.graph.name_of(path)
                        raise GraphError(
                            f"That would make one of several sets of weights, such as those of "
                            f"'{name}'. Switch on share_weights to choose that yourself."
                        )
        staying = {new for new, old in sources.items() if new == old}
        return {new: old for new, old in sources.items() if new != old}, staying

    def _pinned(self, key: LeafKey) -> Array | None:
        before, leaf = self._before, self._leaves.get(key)
        if leaf is None:  # behind a problem
            return None if key in before.values else before.values.get(key.shared)
        has_own = key in before.values or key.start in before.values
        is_stored = has_own and stored_value(before, leaf) is not None
        return None if is_stored else leaf_value(before, leaf)
