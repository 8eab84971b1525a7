"""Turns nodes into a subgraph and a Call, and back. What the graph computes stays the same.

The nodes that these edits make have no position yet.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from gradloom.core.base.errors import GraphError
from gradloom.core.document.model import Model
from gradloom.core.edits.fragments import free_name
from gradloom.core.edits.search_space import search_space_under
from gradloom.core.edits.weight_remap import InputTypes, WeightRemap
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import EdgeRecord, NodeRecord
from gradloom.core.graph.tuples import Nesting, nestings


class Ungrouped(NamedTuple):
    """The nodes and notes that took a Call's place."""

    nodes: list[int]
    notes: list[int]
    was_tied: bool
    """Whether they shared their weights with another Call, and now have a copy."""


def callers_of(root: GraphModel, name: str) -> list[NodeRecord]:
    graphs = [scope for scope in root.scopes() if name in scope.nodes.callees()]
    return [node for graph in graphs for node in graph.by_age() if name in node.callees]


def can_be_grouped(node: NodeRecord) -> bool:
    """Whether a node may move into a block. The ends of a graph stay where they are."""
    return node.type not in ("Input", "Argument", "Output") and not node.is_loss


def add_wired(
    graph: GraphModel, kind: str, name: str, sources: Iterable[int | None] = (), **settings: Any
) -> int:
    node = graph.add_node(kind, free_name(name, graph.nodes.by_name), settings)
    for port, source in enumerate(sources):
        if source is not None:
            graph.connect(source, node.id, port)
    return node.id


def group(
    model: Model,
    graph: GraphModel,
    node_ids: Collection[int],
    note_ids: Collection[int] = (),
    types: InputTypes | None = None,
) -> int:
    """Move nodes into a new subgraph, and return its Call. They keep ids, names and positions."""
    members = {node_id for node_id in node_ids if can_be_grouped(graph.nodes[node_id])}
    _require_groupable(graph, members)
    remap, nesting = WeightRemap(model, types), nestings(graph)
    edges = sorted(graph.edges.values(), key=lambda edge: (edge.target, edge.port))
    entering = [e for e in edges if e.source not in members and e.target in members]
    leaving = [e for e in edges if e.source in members and e.target not in members]
    within = [e for e in edges if e.source in members and e.target in members]
    results = sorted({e.source for e in leaving} or members - {e.source for e in within})
    name = free_name("block", {*graph.subgraphs, *graph.nodes.by_name, *_named_callees(graph)})
    with model.journal.transaction():
        subgraph = graph.add_subgraph(name)
        for node in [graph.nodes[node_id] for node_id in sorted(members)]:
            graph.remove_node(node.id)
            subgraph.nodes.put(node.id, node)
        subgraph.connect_all(within)
        inside = {
            source: _receive(subgraph, graph.nodes[source].name, nesting[source])
            for source in dict.fromkeys(edge.source for edge in entering)
        }
        for edge in entering:
            subgraph.connect(inside[edge.source], edge.target, edge.port)
        call = add_wired(graph, "Call", name, inside, subgraph=name)
        outside = dict.fromkeys(results, call)
        for index, result in enumerate(results):
            add_wired(subgraph, "Output", "output", [result])
            if leaving and len(results) > 1:
                element = subgraph.nodes[result].name
                outside[result] = add_wired(graph, "Element", element, [call], index=index)
        for edge in leaving:
            graph.connect(outside[edge.source], edge.target, edge.port)
        for note_id in note_ids:
            model.notes.put(note_id, replace(model.notes[note_id], subgraph=name))

        def relocate(path: Path, part: str) -> tuple[Path, str]:
            for at, node_id in enumerate(path):
                if node_id in members:
                    return (*path[:at], call, *path[at:]), part
            return path, part

        remap.apply(relocate)
        remap.require_still_working("These nodes would not work as a block")
    return call


def ungroup(model: Model, call_id: int, types: InputTypes | None = None) -> Ungrouped:
    """Put a Call's nodes in its place, with their weights."""
    remap = WeightRemap(model, types)
    with model.journal.transaction():
        new_ids, note_ids = inline(model, call_id)

        def relocate(path: Path, part: str) -> tuple[Path, str]:
            if call_id not in path[:-1]:
                return path, part
            at = path.index(call_id)
            return (*path[:at], new_ids.get(path[at + 1], -1), *path[at + 2 :]), part

        was_tied = remap.apply(relocate)
    return Ungrouped(list(new_ids.values()), note_ids, was_tied)


def inline(model: Model, call_id: int) -> tuple[dict[int, int], list[int]]:
    """Ungroup, but for the weights. Gives the nodes' new ids by their old, and the notes' ids.

    The subgraph goes too, unless something else runs it.
    """
    graph = model.graph.owner_of(call_id)
    subgraph = _subgraph_to_ungroup(graph, graph.nodes[call_id])
    name = str(subgraph.name)
    is_last = len(callers_of(graph.root, name)) == 1
    arguments = [node.id for node in subgraph.of_type("Argument")]
    outputs = [node.id for node in subgraph.of_type("Output")]
    members = [node for node in subgraph.by_age() if node.type not in ("Argument", "Output")]
    edges = [edge for _, edge in sorted(subgraph.edges.items())]
    multiplier, call_group = graph.nodes[call_id].rate_multiplier, graph.nodes[call_id].group
    with model.journal.transaction():
        sources = dict(zip(arguments, _passed_tensors(graph, call_id), strict=False))
        takers = _take_out_call(model, graph, call_id, len(outputs))
        new_ids = {node.id: _bring_out(model, graph, node, is_last) for node in members}
        for node in members:
            if multiplier != 1 and node.declaration and "rate_multiplier" in node.settings:
                rate = {"rate_multiplier": multiplier * node.rate_multiplier}
                graph.set_settings(new_ids[node.id], rate)
            if call_group and node.can_join_group and not node.group:
                graph.set_settings(new_ids[node.id], {"group": call_group})
        sources |= new_ids
        for edge in edges:
            if (source := sources.get(edge.source)) is not None and edge.target in new_ids:
                graph.connect(source, new_ids[edge.target], edge.port)
        fed = {edge.target: sources.get(edge.source) for edge in edges}
        results = [fed.get(output) for output in outputs]
        if any(index == len(results) for index, _ in takers):
            results.append(add_wired(graph, "Tuple", name, results))
        for index, edge in takers:
            if (source := results[index]) is not None:
                graph.connect(source, edge.target, edge.port)
        notes = [note for _, note in sorted(model.notes.items()) if note.subgraph == name]
        note_ids = [model.add_note(replace(note, subgraph=graph.name)) for note in notes]
        if is_last:
            model.remove_subgraph(name)
    return new_ids, note_ids


def _named_callees(graph: GraphModel) -> list[str]:
    """The subgraph names in use. A Call of a missing one must not come to run the new one."""
    return [name for scope in graph.scopes() for name in scope.nodes.callees()]


def _require_groupable(graph: GraphModel, members: set[int]) -> None:
    if not members:
        raise GraphError("Select the nodes to group. Inputs, Outputs and losses stay outside.")
    if between := sorted(graph.ancestors(members) & graph.descendants(members) - members):
        node = graph.nodes[between[0]]
        cure = "Select it too" if can_be_grouped(node) else "Select the nodes on one side of it"
        raise GraphError(
            f"That would make a cycle: '{node.name}' would both feed the block and depend on it. "
            f"{cure}.",
            [node.name],
        )


def _receive(subgraph: GraphModel, name: str, nesting: Nesting) -> int:
    """Add an Argument; or for a tuple one for each tensor, and a Tuple that joins them again."""
    if not isinstance(nesting, tuple):
        return add_wired(subgraph, "Argument", name)
    members = [_receive(subgraph, f"{name}_{i}", member) for i, member in enumerate(nesting)]
    return add_wired(subgraph, "Tuple", name, members)


def _subgraph_to_ungroup(graph: GraphModel, call: NodeRecord) -> GraphModel:
    subgraph = graph.subgraphs.get(call.callees[0]) if call.type == "Call" else None
    if subgraph is None:
        reason = "only a Call that runs a subgraph can"
    elif call.is_bypassed:
        reason = "it is bypassed, and its nodes would not be"
    elif graph.name is None and (losses := subgraph.losses()):
        reason = f"'{losses[0].name}' would become a loss of the whole graph"
    else:
        return subgraph
    raise GraphError(f"'{call.name}' cannot be ungrouped: {reason}.", [call.name])


def _passed_tensors(graph: GraphModel, call_id: int) -> list[int | None]:
    """The source of each Argument in turn. Tuples are taken apart."""
    nesting, edges = nestings(graph), dict(graph.edges.into(call_id))

    def tensors(source: int, held: Nesting) -> list[int | None]:
        if not isinstance(held, tuple):
            return [source]
        name = graph.nodes[source].name
        parts = [add_wired(graph, "Element", name, [source], index=i) for i in range(len(held))]
        return [tensor for pair in zip(parts, held, strict=True) for tensor in tensors(*pair)]

    passed: list[int | None] = []
    for port in range(max(edges, default=-1) + 1):
        edge = edges.get(port)
        passed += tensors(edge.source, nesting[edge.source]) if edge else [None]
    return passed


def _take_out_call(
    model: Model, graph: GraphModel, call_id: int, outputs: int
) -> list[tuple[int, EdgeRecord]]:
    """Remove it with its Elements. Gives the wires that are left loose, each with the number of
    the Output that it took; one past the last means all of them."""
    takers, removed = [], [call_id]
    for edge in graph.edges.out_of(call_id) if outputs else ():
        taker = graph.nodes[edge.target]
        is_element = taker.type == "Element" and not taker.is_bypassed
        if outputs == 1:
            takers.append((0, edge))
        elif is_element and -outputs <= (index := taker.settings["index"]) < outputs:
            takers += [(index % outputs, onward) for onward in graph.edges.out_of(taker.id)]
            removed.append(taker.id)
        else:
            takers.append((outputs, edge))
    model.remove_nodes(removed)
    return takers


def _bring_out(model: Model, graph: GraphModel, node: NodeRecord, is_moved: bool) -> int:
    name = free_name(node.name, graph.nodes.by_name)
    if is_moved:
        graph.owner_of(node.id).remove_node(node.id)
        graph.nodes.put(node.id, replace(node, name=name))
        return node.id
    copy = graph.add_node(
        node.type,
        name,
        {**node.settings, **(node.outdated or {})},
        package=node.package,
        allow_placeholder=True,
    ).id
    graph.set_bypassed(copy, node.is_bypassed)
    model.positions.put(copy, model.positions.get(node.id))
    model.muted.put(copy, model.muted.get(node.id))
    model.hidden_previews.put(copy, model.hidden_previews.get(node.id))
    model.search_space.put_all(search_space_under(model, {node.id: copy}))
    for key in [key for key in model.values if key.node_id == node.id and not key.calls]:
        if graph.name is not None:  # what later Calls of this graph start from
            model.values.put(key._replace(node_id=copy), model.values[key])
    return copy
