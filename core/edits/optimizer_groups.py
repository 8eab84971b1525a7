"""Adds, renames, reorders and removes optimizer groups, and says which nodes are in them.

These edits leave the first group with the training settings' own optimizer, so that the settings
bar, sweeps and the doctor always have one to act on.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gradloom.core.base.errors import DataError
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.document.model import Model
from gradloom.core.document.state import Group
from gradloom.core.edits.fragments import free_name
from gradloom.core.edits.freezing import layers_within
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord


def groups_of(model: Model) -> list[Group]:
    """The groups in turn order: those in the settings, and any other that a node names."""
    listed = [group.name for group in model.training.groups]
    named = [node.group for node in _nodes(model.graph) if node.group]
    names = dict.fromkeys([*listed, *model.graph.groups(), *named])
    return list(model.training.groups_among(list(names)))


def possible_members(graph: GraphModel) -> list[NodeRecord]:
    """The losses, the top level's layers and blocks, and inner nodes that name their own group."""
    layers = [node for node in graph.topological_order() if layers_within(graph, [node.id])]
    inner = [node for body in graph.subgraphs.values() for node in body.by_age() if node.group]
    return [*graph.losses(), *layers, *inner]


def assign(model: Model, groups: Mapping[int, str]) -> None:
    """Put nodes, by id, into groups. Calls that share their weights go together."""
    with model.journal.transaction():
        for node_id, group in groups.items():
            node = model.graph.node(node_id)
            for member in _sharers(model.graph, node) or [node]:
                model.set_settings(member.id, {"group": group})


def add_group(model: Model, name: str = "group 1") -> None:
    groups = groups_of(model)
    _store(model, [*groups, Group(free_name(name, [group.name for group in groups]))])


def rename_group(model: Model, old: str, new: str) -> None:
    groups, new = groups_of(model), new.strip()
    if new != old and new in [group.name for group in groups]:
        raise DataError(f"There is already a group named '{new}'.")
    with model.journal.transaction():
        _store(model, [replace(g, name=new) if g.name == old else g for g in groups])
        _relabel(model, old, new)


def remove_group(model: Model, name: str) -> None:
    """Removes a group, whose nodes are then in none.

    A lone group is no different from none, so it goes as well.
    """
    others = [group for group in groups_of(model) if group.name != name]
    with model.journal.transaction():
        _store(model, others)
        _relabel(model, name, "")
        if len(others) == 1:
            remove_group(model, others[0].name)


def move_earlier(model: Model, name: str) -> None:
    groups = groups_of(model)
    if place := [group.name for group in groups].index(name):
        if place == 1:  # it is about to lose the main optimizer
            groups[0] = replace(groups[0], optimizer=model.training.optimizer_of(groups[0].name))
        groups.insert(place - 1, groups.pop(place))
        _store(model, groups)


def set_optimizer(model: Model, name: str, optimizer: Optimizer | None) -> None:
    """Sets a group's optimizer. With None, the group follows the first."""
    groups = groups_of(model)
    _store(model, [replace(g, optimizer=optimizer) if g.name == name else g for g in groups])


def _store(model: Model, groups: Sequence[Group]) -> None:
    first = [Group(group.name) for group in groups[:1]]
    main = (groups[0].optimizer if groups else None) or model.training.optimizer
    model.training = replace(model.training, optimizer=main, groups=(*first, *groups[1:]))


def _relabel(model: Model, old: str, new: str) -> None:
    for node in list(_nodes(model.graph)):
        if node.group == old:
            model.set_settings(node.id, {"group": new})


def _sharers(graph: GraphModel, call: NodeRecord) -> list[NodeRecord]:
    """The Calls that use the same shared weights as this node, if it is one that shares."""
    if not call.settings.get("share_weights"):
        return []
    sharing = (node for node in _nodes(graph) if node.settings.get("share_weights"))
    return [node for node in sharing if node.callees == call.callees]


def _nodes(graph: GraphModel) -> Iterator[NodeRecord]:
    return (node for scope in graph.scopes() for node in scope.by_age())
