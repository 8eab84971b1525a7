"""Freezes and unfreezes layers, and the blocks that hold them."""

from collections.abc import Iterable
from dataclasses import replace

from gradloom.core.document.model import Model
from gradloom.core.edits.fragments import free_name
from gradloom.core.edits.grouping import callers_of
from gradloom.core.edits.search_space import search_space_under
from gradloom.core.edits.weight_remap import InputTypes, WeightRemap
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord


def nodes_within(root: GraphModel, node_ids: Iterable[int]) -> list[NodeRecord]:
    """These nodes, and all in the subgraphs that they run."""
    nodes = [root.node(node_id) for node_id in sorted(node_ids)]
    seen: set[str] = set()
    for node in nodes:  # which grows
        for callee in node.callees:
            if callee in root.subgraphs and callee not in seen:
                seen.add(callee)
                nodes += root.subgraphs[callee].by_age()
    return nodes


def layers_within(root: GraphModel, node_ids: Iterable[int]) -> list[NodeRecord]:
    """Those of `nodes_within` that own weights."""
    nodes = nodes_within(root, node_ids)
    return [node for node in nodes if node.declaration and "trainable" in node.settings]


def is_frozen(root: GraphModel, node_ids: Iterable[int]) -> bool:
    """Whether these nodes hold layers, and none of those trains."""
    layers = layers_within(root, node_ids)
    return bool(layers) and not any(layer.settings["trainable"] for layer in layers)


def set_frozen(
    model: Model, node_ids: Iterable[int], frozen: bool, types: InputTypes | None = None
) -> None:
    """Freeze or unfreeze layers and blocks.

    Blocks get a copy of a subgraph that other Calls run too, so that those stay as they are.
    """
    root = model.graph

    def would_change(node: NodeRecord) -> bool:
        layers = layers_within(root, [node.id])
        return any(layer.settings["trainable"] == frozen for layer in layers)

    node_ids = list(node_ids)
    with model.journal.transaction():
        while True:
            within = nodes_within(root, node_ids)
            calls = [node for node in within if _has_own_weights(root, node) and would_change(node)]
            chosen = {call.id for call in calls}
            names = (call.callees[0] for call in calls)
            shared = (n for n in names if any(c.id not in chosen for c in callers_of(root, n)))
            if (name := next(shared, None)) is None:
                break
            _run_a_copy(model, name, {c.id for c in calls if c.callees == [name]}, types)
        for layer in layers_within(root, node_ids):
            model.set_settings(layer.id, {"trainable": not frozen})


def _has_own_weights(root: GraphModel, node: NodeRecord) -> bool:
    is_call = node.type == "Call" and node.callees[0] in root.subgraphs
    return is_call and not node.settings["share_weights"]


def _run_a_copy(model: Model, name: str, call_ids: set[int], types: InputTypes | None) -> None:
    """Make these Calls run a copy of their subgraph, with the weights that they have."""
    root, remap = model.graph, WeightRemap(model, types)
    # The next number would make 'Basic block 65' of one that is named for its 64 channels.
    own_name = free_name(f"{name} of {root.node(min(call_ids)).name}", root.subgraphs)
    original, copy = root.subgraphs[name], root.add_subgraph(own_name)
    ids: dict[int, int] = {}
    for node in original.by_age():
        new = ids[node.id] = copy.add_node(node.type, node.name, None, allow_placeholder=True).id
        copy.put_node(replace(node, id=new))
        model.positions.put(new, model.positions.get(node.id))
        model.muted.put(new, model.muted.get(node.id))
        model.hidden_previews.put(new, model.hidden_previews.get(node.id))
    for _, edge in sorted(original.edges.items()):
        copy.connect(ids[edge.source], ids[edge.target], edge.port)
    for note in [note for _, note in sorted(model.notes.items()) if note.subgraph == name]:
        model.add_note(replace(note, subgraph=copy.name))
    model.search_space.put_all(search_space_under(model, ids))
    for call_id in call_ids:
        model.set_settings(call_id, {"subgraph": copy.name})

    def relocate(path: Path, part: str) -> tuple[Path, str]:
        callers = (None, *path)
        moved = (ids[n] if by in call_ids else n for by, n in zip(callers, path, strict=False))
        return tuple(moved), part

    remap.apply(relocate)
