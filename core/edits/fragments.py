"""Takes nodes out as a document of their own, and puts such a fragment into another."""

import re
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import replace
from itertools import count

from gradloom.core.document.document import Document
from gradloom.core.document.weights import same_bits
from gradloom.core.edits.search_space import search_space_under, with_subgraphs_renamed
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import EdgeRecord, NodeRecord
from gradloom.core.nodes.settings import SubgraphName


def extract(
    document: Document, node_ids: Collection[int], note_ids: Collection[int] = (), at: Path = ()
) -> Document:
    """Copy nodes of one scope, with their edges, subgraphs, distributions and stored values.

    `at` holds the Calls that lead to that level, whose own weights are taken.
    """
    fragment, chosen = Document(document.seed), set(node_ids)
    source = document.graph.owner_of(min(chosen)) if chosen else document.graph
    nodes = [source.nodes[node_id] for node_id in sorted(chosen)]
    fragment.graph.nodes.put_all({node.id: node for node in nodes})
    fragment.graph.edges.put_all(
        {n: edge for n, edge in source.edges.items() if {edge.source, edge.target} <= chosen}
    )
    for name in _callees_first(document.graph, nodes):
        body, copy = document.graph.subgraphs[name], fragment.graph.add_subgraph(name)
        copy.nodes.put_all(body.nodes)
        copy.edges.put_all(body.edges)
    holds = fragment.graph.holds
    fragment.positions.put_all({n: p for n, p in document.positions.items() if holds(n)})
    fragment.hidden_previews.put_all({n: True for n in document.hidden_previews if holds(n)})
    fragment.muted.put_all({n: codes for n, codes in document.muted.items() if holds(n)})
    fragment.search_space.put_all(
        {
            k: v
            for k, v in document.search_space.items()
            if k.node_id is not None and holds(k.node_id)
        }
    )
    for note_id, note in sorted(document.notes.items()):
        if note_id in note_ids:
            fragment.add_note(replace(note, subgraph=None))
        elif note.subgraph in fragment.graph.subgraphs:
            fragment.add_note(note)
    own = _weight_path(document.graph, at)
    for prefix in dict.fromkeys([(), own]):  # a Call's own copy goes before the shared one
        for key, value in document.values.items():
            inner = key._replace(calls=key.calls[len(prefix) :])
            if key.calls[: len(prefix)] == prefix and fragment.graph.holds_key(inner):
                fragment.values.put(inner, value)
    return fragment


def insert(
    document: Document,
    graph: GraphModel,
    fragment: Document,
    corner: tuple[float, float],
    at: Path = (),
) -> dict[int, int]:
    """Add a fragment with its top left at `corner`. Gives its top level's new ids by the old.

    Weights that were never set or learned start afresh. A subgraph that the document already has
    is used again.
    """
    ids: dict[int, int] = {}
    names: dict[str, str] = {}
    with document.journal.transaction():
        for name in _callees_first(fragment.graph, fragment.graph.nodes.values()):
            body = fragment.graph.subgraphs[name]
            if (twin := _twin(document, fragment, body, names)) is not None:
                names[name] = str(twin.name)
                ids |= {node.id: twin.find(node.name).id for node in body.nodes.values()}
            else:
                names[name] = free_name(name, document.graph.subgraphs)
                copy = document.graph.add_subgraph(names[name])
                ids |= _add(document, copy, fragment, body, names, (0, 0))
        left, top = top_left(fragment)
        shift = corner[0] - left, corner[1] - top
        added = _add(document, graph, fragment, fragment.graph, names, shift)
        ids |= added
        own = _weight_path(document.graph, at)
        for key, value in fragment.values.items():
            if all(node_id in ids for node_id in (key.node_id, *key.calls)):
                prefix = own if (*key.calls, key.node_id)[0] in added else ()
                calls = (*prefix, *(ids[call] for call in key.calls))
                document.values.put(LeafKey(ids[key.node_id], key.part, calls), value)
    return added


def top_left(fragment: Document) -> tuple[float, float]:
    places = [fragment.positions.get(node_id, (0.0, 0.0)) for node_id in fragment.graph.nodes]
    places += [(note.x, note.y) for note in fragment.notes.values() if note.subgraph is None]
    return min((x for x, _ in places), default=0), min((y for _, y in places), default=0)


def free_name(name: str, taken: Container[str]) -> str:
    """A name that is not taken: 'hidden' gives 'hidden_2' if it must, and 'conv1' gives 'conv2'."""
    if name not in taken:
        return name
    numbered = re.fullmatch(r"(.*?)([0-9]{1,9})", name)
    stem, last = (numbered[1], int(numbered[2])) if numbered else (f"{name}_", 1)
    return next(free for n in count(last + 1) if (free := f"{stem}{n}") not in taken)


def _add(
    document: Document,
    graph: GraphModel,
    fragment: Document,
    source: GraphModel,
    names: Mapping[str, str],
    shift: tuple[float, float],
) -> dict[int, int]:
    ids = {}
    for node in source.by_age():
        name, settings = free_name(node.name, graph.nodes.by_name), _renamed(node, names)
        added = graph.add_node(
            node.type, name, settings, package=node.package, allow_placeholder=True
        )
        new = ids[node.id] = added.id
        graph.set_bypassed(new, node.is_bypassed)
        x, y = fragment.positions.get(node.id, (0.0, 0.0))
        document.positions.put(new, (x + shift[0], y + shift[1]))
        document.muted.put(new, fragment.muted.get(node.id))
        document.hidden_previews.put(new, fragment.hidden_previews.get(node.id))
    document.search_space.put_all(
        with_subgraphs_renamed(document, search_space_under(fragment, ids), names)
    )
    edges = [edge for _, edge in sorted(source.edges.items())]
    graph.connect_all(
        EdgeRecord(edge_id, ids[edge.source], ids[edge.target], edge.port)
        for edge_id, edge in enumerate(edges, graph.edges.next_id)
    )
    for _, note in sorted(fragment.notes.items()):
        if note.subgraph == source.name:
            moved = replace(note, x=note.x + shift[0], y=note.y + shift[1], subgraph=graph.name)
            document.add_note(moved)
    return ids


def _renamed(node: NodeRecord, names: Mapping[str, str]) -> dict[str, object]:
    """Its settings, with the subgraphs under the names that they have in the document."""
    declared = node.declaration.settings if node.declaration else {}
    return {
        name: names.get(value, value) if isinstance(declared.get(name), SubgraphName) else value
        for name, value in {**node.settings, **(node.outdated or {})}.items()
    }


def _twin(
    document: Document, fragment: Document, body: GraphModel, names: Mapping[str, str]
) -> GraphModel | None:
    """A subgraph with the same nodes, wires and shared values; by choice one of the same name."""
    stem, wanted = str(body.name).rstrip("0123456789"), _structure(body, names)
    alike = [name for name in document.graph.subgraphs if name.startswith(stem)]
    for name in sorted(alike, key=lambda name: (name != body.name, name)):
        other = document.graph.subgraphs[name]
        if _structure(other, {}) == wanted and _share_values(document, other, fragment, body):
            return other
    return None


def _structure(graph: GraphModel, names: Mapping[str, str]) -> object:
    nodes = [(n.name, n.type, _renamed(n, names), n.is_bypassed) for n in graph.by_age()]
    named = graph.nodes
    return nodes, {
        (named[e.source].name, named[e.target].name, e.port) for e in graph.edges.values()
    }


def _share_values(
    document: Document, ours: GraphModel, fragment: Document, theirs: GraphModel
) -> bool:
    for key, value in fragment.values.items():
        if not key.calls and key.node_id in theirs.nodes:
            twin = key._replace(node_id=ours.find(theirs.nodes[key.node_id].name).id)
            if twin not in document.values or not same_bits(document.values[twin], value):
                return False
    return True


def _callees_first(graph: GraphModel, nodes: Iterable[NodeRecord]) -> list[str]:
    """The subgraphs that these nodes lead to, each after those that it calls."""
    ordered: dict[str, None] = {}
    pending = [(name, False) for node in nodes for name in node.callees]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            ordered[name] = None
        elif name not in ordered and name in graph.subgraphs:
            inner = graph.subgraphs[name].nodes.callees()
            pending += [(name, True), *((callee, False) for callee in inner)]
    return list(ordered)


def _weight_path(graph: GraphModel, calls: Path) -> Path:
    """The `calls` of the keys at this path. They start afresh at a Call that shares its weights."""
    path: Path = ()
    for call in calls:
        shares = graph.node(call).settings.get("share_weights")
        path = () if shares else (*path, call)
    return path
