"""Binds parameters to their new keys when an edit moves nodes between graphs."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.base.limits import MAX_NODES
from gradloom.core.document.leaves import leaf_value, stored_value
from gradloom.core.document.model import Model
from gradloom.core.document.weights import Derivation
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
    """The weights' side of an edit that moves nodes. Make it before, and apply it after."""

    def __init__(self, model: Model, types: InputTypes | None = None) -> None:
        self._model = model
        self._feeder = Feeder(types)
        self._before = model.without_history()
        self._calls = weight_paths(model.graph)
        self.lowered = lower(model.graph, self._feeder)
        self._leaves = self._bypassed_leaves() | self.lowered.leaves

    def apply(self, relocate: Relocation) -> bool:
        """Rebind the parameters that moved. Says whether any shared ones had to be copied."""
        weights, old_id = self._model.weights, self._before.weights.ids.id_of
        sources = self._sources(relocate)
        staying = {new for new, old in sources.items() if new == old}
        moved = {new: old for new, old in sources.items() if new != old}
        heirs = {old: new for new, old in reversed(moved.items()) if old not in staying}
        weights.ids.move(heirs)
        # A Call's own copy starts from the shared value, which is therefore still in use.
        in_use = {key.shared for key in staying}
        for old in heirs:
            self._fill(old, old if old in in_use else None)
        for new, old in moved.items():
            self._fill(new, old)
            pins = {new: self._pinned(old), new.start: self._pinned(old.start)}
            weights.values.put_all({key: pin for key, pin in pins.items() if pin is not None})
            if pins[new] is not None or heirs.get(old) != new:
                weights.derivations.put(weights.ids.id_of(new), Derivation(old_id(old)))
        return len(heirs) < len(moved) or not in_use.isdisjoint(heirs)

    def require_still_working(self, refusal: str) -> None:
        if not self.lowered.problems:
            for problem in lower(self._model.graph, self._feeder).problems.values():
                raise GraphError(f"{refusal}: {problem.message}")

    def _bypassed_leaves(self) -> dict[LeafKey, Leaf]:
        """The leaves of bypassed layers, which keep their weights until they are used again."""
        root = self._before.graph
        nodes = [node for scope in root.scopes() for node in scope.nodes.values()]
        if not (bypassed := [node.id for node in nodes if node.is_bypassed]):
            return {}
        whole = root.snapshot()
        for node_id in bypassed:
            whole.owner_of(node_id).set_bypassed(node_id, False)
        return lower(whole, self._feeder).leaves

    def _sources(self, relocate: Relocation) -> dict[LeafKey, LeafKey]:
        """The old key of each parameter, by its new one."""
        parts: defaultdict[int, set[str]] = defaultdict(set)
        for key in (*self._leaves, *self._before.values, *self._before.gradients):
            parts[key.node_id].add(key.plain_part)
        calls_after = weight_paths(self._model.graph)
        sources: dict[LeafKey, LeafKey] = {}
        for path, calls in self._calls.items():
            for part in sorted(parts.get(path[-1], ())):
                old, (new_path, new_part) = LeafKey(path[-1], part, calls), relocate(path, part)
                if new_path in calls_after:
                    new = LeafKey(new_path[-1], new_part, calls_after[new_path])
                    if sources.setdefault(new, old) != old:
                        name = self._before.graph.name_of(path)
                        raise GraphError(
                            f"That would make one of several sets of weights, such as those of "
                            f"'{name}'. Switch on share_weights to choose that yourself."
                        )
        return sources

    def _fill(self, key: LeafKey, old: LeafKey | None) -> None:
        """Give a key the tensors that `old` had. Removing a Call or layer has taken them along."""
        tables = self._model.weights.tensor_tables, self._before.weights.tensor_tables
        for table, before in zip(*tables, strict=True):
            table.put(key, old and before.get(old))
            table.put(key.start, old and before.get(old.start))

    def _pinned(self, key: LeafKey) -> Array | None:
        """The starting value, if none is stored. It depends on the key, so it must be kept."""
        before, leaf = self._before, self._leaves.get(key)
        if leaf is None:  # behind a problem
            return None if key in before.values else before.values.get(key.shared)
        has_own = key in before.values or key.start in before.values
        is_stored = has_own and stored_value(before, leaf) is not None
        return None if is_stored else leaf_value(before, leaf)
