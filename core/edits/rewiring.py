"""Edits that keep the flow whole: splicing a node in, dissolving it, and changing its type."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.edits.search_space import drop_unfit_distributions
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import EdgeRecord, NodeRecord
from gradloom.core.ir.types import shapes_match
from gradloom.core.lowering.lower import lower
from gradloom.core.nodes import NODE_TYPES, Family, NodeType


def passes_through(declared: NodeType | None) -> bool:
    """Whether a node of this type can stand in the middle of a wire."""
    if declared is None or declared.name == "WeightOf":
        return False
    return declared.has_output and not declared.is_source


def result_edges(graph: GraphModel, node_id: int) -> list[EdgeRecord]:
    """The wires that carry a node's result. One into a WeightOf only points the layer out."""
    return [e for e in graph.edges.out_of(node_id) if graph.nodes[e.target].type != "WeightOf"]


def is_loose(graph: GraphModel, node_id: int) -> bool:
    return not graph.edges.into(node_id) and not graph.edges.out_of(node_id)


def splice(graph: GraphModel, node_id: int, edge: EdgeRecord, port: int = 0) -> None:
    """Lead a wire through a node. Call it within a transaction: either half may be refused."""
    graph.connect(edge.source, node_id, port)
    graph.connect(node_id, edge.target, edge.port)


def dissolve(document: Document, node_ids: Iterable[int]) -> None:
    """Remove nodes. What each fed is fed by its first wired input instead."""
    with document.journal.transaction():
        for node_id in (removed := sorted(node_ids)):
            graph = document.graph.owner_of(node_id)
            hands_on = graph.nodes[node_id].type != "WeightOf"
            for source in graph.parents(node_id)[:1] if hands_on else ():
                for edge in result_edges(graph, node_id):
                    graph.connect(source, edge.target, edge.port)
        document.remove_nodes(removed)


def kindred_types(graph: GraphModel, node_id: int) -> list[str]:
    """The other types of its family that have a place for all its wires, the most alike first."""
    old = graph.nodes[node_id].declaration
    if old is None or old.family is Family.STRUCTURE:
        return []
    wired = max(graph.edges.into(node_id), default=-1) + 1
    kindred = [
        new
        for new in NODE_TYPES.values()
        if new is not old
        and _are_related(old, new)
        and (new.more_ports or len(new.ports) + new.takes_weight * old.takes_weight >= wired)
        and (new.name != "Input" or graph.name is None)
    ]
    kindred.sort(
        key=lambda new: (
            new.family is not old.family,
            new.required_ports != old.required_ports,
            -len(new.settings.keys() & old.settings.keys()),
        )
    )
    return [new.name for new in kindred]


def _are_related(old: NodeType, new: NodeType) -> bool:
    """Whether they are of one family. A Formula or a user's type also counts as an activation."""
    if (new.is_source, new.has_output) != (old.is_source, old.has_output):
        return False
    families = {old.family, new.family}
    are_own = [kind.name == "Formula" or kind.family is Family.OWN for kind in (old, new)]
    return len(families) == 1 or all(are_own) or (any(are_own) and Family.ACTIVATIONS in families)


def change_type(document: Document, node_id: int, type_name: str) -> None:
    """Change a node's type. It keeps its id, edges, a chosen name, and all else that fits."""
    graph = document.graph.owner_of(node_id)
    node = graph.nodes[node_id]
    if type_name not in kindred_types(graph, node_id):
        raise GraphError(
            f"{node.type} '{node.name}' cannot become a {type_name}. "
            "Choose a type of the same family that has a port for each of its wires.",
            [node.name],
        )
    is_automatic = re.fullmatch(rf"{re.escape(node.type)}_\d+", node.name)
    name = graph.nodes.automatic_name(type_name) if is_automatic else node.name
    settings = _carried_over(node, NODE_TYPES[type_name])
    with document.journal.transaction():
        package = NODE_TYPES[type_name].package
        changed = NodeRecord(node_id, name, type_name, settings, node.is_bypassed, package)
        graph.nodes.put(node_id, changed)
        _drop_misfits(document, graph.nodes[node_id])
        drop_unfit_distributions(document, node_id)


def _carried_over(node: NodeRecord, new: NodeType) -> dict[str, Any]:
    """The new type's settings. Old defaults go: LeakyReLU's alpha would be a poor one for ELU."""
    assert node.declaration is not None
    settings, defaults = new.defaults(), node.declaration.defaults()
    for key in settings.keys() & node.settings.keys():
        if node.settings[key] != defaults[key]:
            with suppress(GraphError):
                settings |= new.validate(node.name, {key: node.settings[key]})
    return settings


def _drop_misfits(document: Document, node: NodeRecord) -> None:
    tables = document.weights.tensor_tables
    keys = sorted({key for table in tables for key in table if key.node_id == node.id})
    if not keys:
        return
    lowered = lower(document.graph)
    is_sized = any(path[-1] == node.id for path in lowered.results) and not node.is_bypassed
    if not is_sized and "trainable" in node.settings:
        return  # which of them fit shows once it has an input
    leaves = [leaf for leaf in lowered.leaves.values() if leaf.key.node_id == node.id]
    for key in keys:
        value = document.values.get(key)
        shapes = [leaf.type.shape for leaf in leaves if leaf.key.part == key.plain_part]
        if value is None or not any(shapes_match(value.shape, shape) for shape in shapes):
            for table in tables:
                table.put(key, None)
