"""Builds a document from a file's entries, and says which entry is at fault if it cannot."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from gradloom.core.base.errors import FileError, GradloomError, suggestion
from gradloom.core.base.limits import MAX_NESTING, MAX_NODES
from gradloom.core.base.optimizers import OPTIMIZERS
from gradloom.core.base.schedules import SCHEDULES
from gradloom.core.document.document import Document
from gradloom.core.document.model import Model
from gradloom.core.document.notes import Note
from gradloom.core.document.state import Group, Progress, TrainingSettings
from gradloom.core.document.threshold import Threshold
from gradloom.core.document.weights import MissingTensors
from gradloom.core.formats.graph_file import entries
from gradloom.core.formats.graph_file.data_entries import preprocessing_of, ranges_of, source_of
from gradloom.core.formats.graph_file.lesson_entries import lesson_of
from gradloom.core.formats.graph_file.split_entries import history_of
from gradloom.core.formats.graph_file.stored_tensors import Stored, array_of, moments_of
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import EdgeRecord, NodeRecord
from gradloom.core.graph.subgraphs import first_cycle

M = TypeVar("M", bound=Model)


class _Scope(NamedTuple):
    """The top level or a subgraph: its place in the file, its entries, and the graph they fill."""

    path: str
    entry: entries.SetupEntry | entries.SubgraphEntry
    graph: GraphModel


def from_file(file: entries.GraphFile, folder: Path, stored: Stored) -> Document:
    document = read_model(Document(file.seed), file, folder, "$")
    _add_tensors(document, file, stored)
    if file.lacks_weights is True:
        document.missing_tensors = MissingTensors("It was saved while its tensor file was missing.")
    with at("$.split_history"):
        document.split_history = history_of(file.split_history)
    if file.lesson is not None:
        with at("$.lesson"):
            document.lesson, document.lesson_progress = lesson_of(file.lesson, folder)
    return document


def read_model(model: M, file: entries.SetupEntry, folder: Path, path: str) -> M:
    """Fill an empty model from the sections that a document and a run have in common."""
    scopes = _add_scopes(model.graph, file, path)
    _add_nodes(model, scopes)
    _refuse_recursion(scopes)
    for scope in scopes:
        _add_edges(scope)
        with at(f"{scope.path}.layout"):
            for name, position in scope.entry.layout.items():
                model.positions.put(scope.graph.find(name).id, position)
    notes = ((entry, scope.graph.name) for scope in scopes for entry in scope.entry.notes)
    for note_id, (entry, home) in enumerate(notes):
        model.notes.put(note_id, Note(entry.text, *entry.at, *entry.size, entry.kind, home))
    with at(f"{path}.preprocessing"):
        fitted = preprocessing_of(file.preprocessing)
    with at(f"{path}.data"):
        model.data_source = source_of(file.data, folder, fitted)
    model.preprocessing = fitted
    if file.threshold is not UNSET:
        with at(f"{path}.threshold"):
            model.threshold = threshold = Threshold(**asdict(file.threshold))
            # The weights are read later, so one without a checksum is not given that of none.
            model.properties.put("threshold", threshold)
    with at(f"{path}.input_ranges"):
        ranges = (file.input_ranges or {}).items()
        model.input_ranges = {model.graph.find(n).id: ranges_of(r) for n, r in ranges}
    with at(f"{path}.training"):
        model.training = _training(file.training)
    with at(f"{path}.progress"):
        model.progress = _progress(file.progress)
    return model


@contextmanager
def at(path: str, node: str | None = None) -> Iterator[None]:
    try:
        yield
    except GradloomError as error:
        owner = "" if node is None else f" (node {node!r:.80})"
        raise FileError(f"At {path}{owner}: {error}", error.nodes) from None


def _fill_ids(given: Sequence[int | UnsetType]) -> Iterator[int]:
    """The ids, with an absent one as the first free number above those before it.

    Ascending matters, because a subgraph's Arguments are filled in the order of their ids.
    """
    claimed = {number for number in given if number is not UNSET}
    highest = -1
    for number in given:
        chosen = (
            next(n for n in count(highest + 1) if n not in claimed) if number is UNSET else number
        )
        if chosen > entries.LARGEST_ID:
            raise FileError(f"It has no id, and none is left: the limit is {highest:,}.")
        highest = max(highest, chosen)
        yield chosen


def _add_scopes(graph: GraphModel, file: entries.SetupEntry, root: str) -> list[_Scope]:
    scopes = [_Scope(root, file, graph)]
    for index, entry in enumerate(file.subgraphs):
        with at(path := f"{root}.subgraphs[{index}]"):
            scopes.append(_Scope(path, entry, graph.add_subgraph(entry.name)))
    return scopes


def _add_nodes(model: Model, scopes: Sequence[_Scope]) -> None:
    given = [node.id for scope in scopes for node in scope.entry.nodes]
    if len(given) > MAX_NODES:
        raise FileError(f"It has {len(given):,} nodes; a graph can hold at most {MAX_NODES:,}.")
    ids = _fill_ids(given)
    for scope in scopes:
        for index, node in enumerate(scope.entry.nodes):
            with at(f"{scope.path}.nodes[{index}]"):
                _require_shallow(node)
                added = scope.graph.add_node(
                    node.type,
                    node.name,
                    node.settings,
                    node_id=next(ids),
                    package=node.package or "",
                    allow_placeholder=True,
                    allow_recursion=True,
                )
                scope.graph.set_bypassed(added.id, node.bypassed is True)
                for code in node.muted or ():
                    model.mute(added.id, code)
                if node.preview is False:
                    model.hidden_previews.put(added.id, True)


def _refuse_recursion(scopes: Sequence[_Scope]) -> None:
    """Refuse a cycle of Calls at the node that closes it, in the order of the file."""
    cycle = first_cycle(scopes[0].graph.subgraphs)
    for path, entry, graph in reversed(scopes):
        if graph.name in cycle:
            for index, node in enumerate(graph.find(node.name) for node in entry.nodes):
                if cycle[graph.name] in node.callees:
                    with at(f"{path}.nodes[{index}]"):
                        graph.refuse_recursion(node)


def _require_shallow(node: entries.NodeEntry) -> None:
    """Refuse very deep settings. A placeholder keeps any, and a copy would overflow the stack."""
    scope: list[Any] = [node.settings]
    for _ in range(MAX_NESTING):
        members = (m for outer in scope for m in (outer.values() if type(outer) is dict else outer))
        scope = [member for member in members if isinstance(member, dict | list)]
        if not scope:
            return
    raise FileError(f"The settings of '{node.name}' are nested over {MAX_NESTING} deep.")


def _add_edges(scope: _Scope) -> None:
    graph, edges = scope.graph, scope.entry.edges
    ids = _fill_ids([edge.id for edge in edges])
    place = section = f"{scope.path}.edges"

    def records() -> Iterator[EdgeRecord]:
        nonlocal place
        for index, edge in enumerate(edges):
            place = f"{section}[{index}]"
            source, target = graph.find(edge.source), graph.find(edge.target)
            yield EdgeRecord(next(ids), source.id, target.id, edge.port)
        place = section  # a cycle is no single wire's fault

    try:
        graph.connect_all(records())
    except GradloomError as error:
        raise FileError(f"At {place}: {error}", error.nodes) from None


def _training(entry: Any) -> TrainingSettings:
    members = {name: value for name, value in asdict(entry).items() if value is not UNSET}
    for name, kinds in (("optimizer", OPTIMIZERS), ("schedule", SCHEDULES)):
        if name in members:
            members[name] = _untagged(members[name], kinds)
    groups = (Group(g.name, _untagged(g.optimizer, OPTIMIZERS)) for g in members.pop("groups", ()))
    return TrainingSettings(**members, groups=tuple(groups))


def _untagged(entry: Any, kinds: Mapping[str, Any]) -> Any:
    return None if entry is None else kinds[entry.__struct_config__.tag](**asdict(entry))


def _progress(entry: Any) -> Progress:
    if entry.optimizer and entry.optimizer not in OPTIMIZERS:
        hint = suggestion(entry.optimizer, OPTIMIZERS)
        raise FileError(f"There is no optimizer {entry.optimizer!r:.80}.{hint}")
    return Progress(**asdict(entry))


def _add_tensors(document: Document, file: entries.GraphFile, stored: Stored) -> None:
    for section, leaves, table in (
        ("values", file.values, document.values),
        ("gradients", file.gradients, document.gradients),
    ):
        for index, leaf in enumerate(leaves):
            with at(f"$.{section}[{index}]", leaf.node):
                table.put(new_key(document.graph, leaf, table), array_of(leaf.tensor, stored))
    for index, entry in enumerate(file.moments):
        with at(f"$.moments[{index}]", entry.node):
            moments = moments_of(entry.steps, entry.tensors, stored, entry.optimizer or "")
            document.moments.put(new_key(document.graph, entry, document.moments), moments)


def new_key(graph: GraphModel, entry: entries.KeyEntry, taken: Container[LeafKey]) -> LeafKey:
    calls = [find_node(graph, call) for call in entry.calls or ()]
    for call in calls:
        if call.declaration is not None and not call.callees:
            raise FileError(f"Its calls name {call.type} '{call.name}', which runs no subgraph.")
    key = LeafKey(find_node(graph, entry).id, entry.part, tuple(call.id for call in calls))
    if key in taken:
        raise FileError("An earlier entry is for the same tensor.", [entry.node])
    return key


def find_node(graph: GraphModel, reference: entries.NodeReference) -> NodeRecord:
    if reference.subgraph is UNSET:
        return graph.find(reference.node)
    if reference.subgraph not in graph.subgraphs:
        hint = suggestion(reference.subgraph, graph.subgraphs)
        raise FileError(f"There is no subgraph named {reference.subgraph!r:.80}.{hint}")
    return graph.subgraphs[reference.subgraph].find(reference.node)
