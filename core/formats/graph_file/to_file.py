"""Turns a document into a file's entries, in an order that does not depend on its history."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from msgspec import UNSET

from gradloom.core.base.dtypes import Array
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.document.model import Model
from gradloom.core.document.state import TrainingSettings
from gradloom.core.formats.graph_file import entries
from gradloom.core.formats.graph_file.data_entries import (
    preprocessing_entry,
    range_entries,
    source_entry,
)
from gradloom.core.formats.graph_file.split_entries import history_entry
from gradloom.core.formats.graph_file.tensors import EntryMaker, tensor_entry
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.nodes.declaration import GROUP


def to_file(model: Model, folder: Path, entry_of: EntryMaker = tensor_entry) -> entries.GraphFile:
    return entries.GraphFile(
        format=entries.FORMAT,
        version=entries.VERSION,
        lacks_weights=model.lacks_weights or UNSET,
        **setup_sections(model, folder),
        values=list(leaf_entries(model, model.values, entry_of)),
        gradients=list(leaf_entries(model, model.gradients, entry_of)),
        moments=[
            entries.MomentsEntry(
                **owner,
                steps=int(model.moments[key].steps),
                tensors=[entry_of(array) for array in model.moments[key].arrays],
                optimizer=model.moments[key].optimizer or UNSET,
            )
            for owner, key in by_owner(model, model.moments)
        ],
        split_history=history_entry(model.split_history),
    )


def setup_sections(model: Model, folder: Path) -> dict[str, Any]:
    subgraphs = model.graph.subgraphs
    return {
        **_structure(model, model.graph),
        "subgraphs": [
            entries.SubgraphEntry(name=name, **_structure(model, subgraphs[name]))
            for name in sorted(subgraphs)
        ],
        "seed": model.seed,
        "data": source_entry(model.data_source, folder, model.preprocessing),
        "preprocessing": preprocessing_entry(model.preprocessing),
        "threshold": entries.ThresholdEntry(**asdict(model.threshold))
        if model.threshold
        else UNSET,
        "input_ranges": {
            node.name: range_entries(model.input_ranges[node.id])
            for node in model.graph.of_type("Input")
            if node.id in model.input_ranges
        }
        or UNSET,
        "training": _training(model.training),
        "progress": entries.ProgressEntry(**asdict(model.progress)),
    }


def _structure(model: Model, graph: GraphModel) -> dict[str, Any]:
    """The sections that the top level and a subgraph both have."""
    nodes = graph.by_age()
    placed = ((node, model.positions.get(node.id)) for node in nodes)
    return {
        "nodes": [_node(model, node) for node in nodes],
        "edges": [
            entries.EdgeEntry(
                id=edge.id,
                source=graph.nodes[edge.source].name,
                target=graph.nodes[edge.target].name,
                port=edge.port,
            )
            for _, edge in sorted(graph.edges.items())
        ],
        "layout": {
            node.name: (float(position[0]) + 0.0, float(position[1]) + 0.0)  # clears -0.0
            for node, position in placed
            if position is not None
        },
        "notes": [
            entries.NoteEntry(
                kind=note.kind,
                at=(note.x + 0.0, note.y + 0.0),
                size=(float(note.width), float(note.height)),
                text=note.text,
            )
            for _, note in sorted(model.notes.items())
            if note.subgraph == graph.name
        ],
    }


def _node(model: Model, node: NodeRecord) -> entries.NodeEntry:
    settings = dict(node.settings)
    if node.declaration is not None:
        declared = node.declaration.settings
        settings = {n: declared[n].to_json(v) for n, v in settings.items() if n in declared}
        if node.can_join_group and not node.group:
            settings.pop(GROUP.name, None)
        if node.type == "Input" and settings["padding"] is None:
            del settings["padding"]
    return entries.NodeEntry(
        id=node.id,
        name=node.name,
        type=node.type,
        package=(node if node.has_other_package else node.declaration or node).package or UNSET,
        settings={**settings, **(node.outdated or {})},
        bypassed=node.is_bypassed or UNSET,
        muted=list(model.muted.get(node.id, ())) or UNSET,
        preview=False if node.id in model.hidden_previews else UNSET,
    )


def _training(settings: TrainingSettings) -> Any:
    members = asdict(settings)
    members["optimizer"] = _optimizer(settings.optimizer)
    groups = (
        entries.GroupEntry(g.name, g.optimizer and _optimizer(g.optimizer)) for g in settings.groups
    )
    members["groups"] = tuple(groups) or UNSET
    if settings.schedule is not None:
        members["schedule"] = entries.SCHEDULE_ENTRIES[settings.schedule.name](
            **members["schedule"]
        )
    return entries.TrainingEntry(**members)


def _optimizer(optimizer: Optimizer) -> Any:
    return entries.OPTIMIZER_ENTRIES[optimizer.name](**asdict(optimizer))


def leaf_entries(
    model: Model, table: Mapping[LeafKey, Array], entry_of: EntryMaker = tensor_entry
) -> Iterator[entries.LeafEntry]:
    for owner, key in by_owner(model, table):
        yield entries.LeafEntry(**owner, tensor=entry_of(table[key]))


def by_owner(model: Model, table: Mapping[LeafKey, object]) -> list[tuple[dict[str, Any], LeafKey]]:
    graph = model.graph
    return [(_owner(graph, key), key) for key in sorted(table) if not graph.is_replaced(key)]


def _owner(graph: GraphModel, key: LeafKey) -> dict[str, Any]:
    calls = [entries.NodeReference(**reference_to(graph, call)) for call in key.calls]
    return {**reference_to(graph, key.node_id), "part": key.part, "calls": calls or UNSET}


def reference_to(graph: GraphModel, node_id: int) -> dict[str, Any]:
    home = graph.owner_of(node_id)
    return {"subgraph": home.name or UNSET, "node": home.nodes[node_id].name}
