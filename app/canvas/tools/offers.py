"""What the search over the canvas offers in each situation, the likeliest first."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from gradloom.app.session.editing import edits
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.quick_search import Offer
from gradloom.core.data import BUNDLED
from gradloom.core.document.sources import BundledData
from gradloom.core.edits.rewiring import kindred_types, passes_through
from gradloom.core.graph.records import NodeRecord
from gradloom.core.lowering import node_suggestions
from gradloom.core.nodes import NODE_TYPES, Family, NodeType

Take = Callable[[str], object]


def any_type(workspace: Workspace, take: Take) -> list[Offer]:
    return _types(workspace, node_suggestions.likeliest(), take)


def sources(workspace: Workspace, take: Take) -> list[Offer]:
    return _types(workspace, [n for n, kind in NODE_TYPES.items() if kind.is_source], take)


def types_after(workspace: Workspace, source: int, take: Take) -> list[Offer]:
    carried = edits.carried_by(workspace, source)
    order = node_suggestions.likeliest_after(workspace.graph.nodes[source], carried)
    names = [name for name in order if not NODE_TYPES[name].is_source]
    leaves = workspace.analysis.leaves_at(workspace.scope.path_to(source))

    def fits(kind: NodeType) -> bool:
        if kind.name == "WeightOf":
            return any(leaf.is_parameter for leaf in leaves)
        return node_suggestions.port_for(kind, carried) is not None

    return _types(workspace, names, take, fits)


def types_between(workspace: Workspace, source: int, take: Take) -> list[Offer]:
    after = types_after(workspace, source, take)
    return [offer for offer in after if passes_through(NODE_TYPES[offer.title])]


def types_before(workspace: Workspace, target: int, port: int, take: Take) -> list[Offer]:
    graph = workspace.graph
    node, edges = graph.nodes[target], graph.edges.into(target)
    needed = node.declaration.required_ports if node.declaration else 0
    operands = [
        edits.carried_by(workspace, edges[number].source) if number in edges else None
        for number in range(max(needed, port + 1, max(edges, default=0) + 1))
    ]
    names = [
        name
        for name in node_suggestions.likeliest_before(node, port)
        if NODE_TYPES[name].has_output
    ]
    return _types(
        workspace, names, take, lambda kind: node_suggestions.can_feed(kind, node, port, operands)
    )


def kindred(workspace: Workspace, node_id: int) -> list[Offer]:
    graph = workspace.graph
    parents = graph.parents(node_id)
    carried = edits.carried_by(workspace, parents[0]) if parents else None
    return _types(
        workspace,
        kindred_types(graph, node_id),
        partial(edits.change_type, workspace, node_id),
        lambda kind: kind.is_source or node_suggestions.port_for(kind, carried) is not None,
    )


def data_sets(choose: Callable[[BundledData], object]) -> list[Offer]:
    return [
        Offer(known.title, partial(choose, BundledData(name)), known.summary, Family.ENDS)
        for name, known in BUNDLED.items()
    ]


def connections(workspace: Workspace, node_id: int) -> list[Offer]:
    """The edges that a node could have, with those to free ports first, and those that it has."""
    graph = workspace.graph
    node, upstream = graph.nodes[node_id], graph.ancestors([node_id])
    newest_first = graph.by_age()[::-1]
    ranked: list[tuple[int, Offer]] = []
    for target in newest_first if graph.has_output(node_id) else ():
        edges, lacking = graph.edges.into(target.id), graph.empty_ports(target.id)
        for port, name in enumerate(() if target.id in upstream else graph.ports(target.id)):
            if port not in edges or edges[port].source != node_id:
                offer = _edge(workspace, node, target, port, target)
                ranked.append((0 if name in lacking else 3 if port in edges else 2, offer))
    downstream, edges = graph.descendants([node_id]), graph.edges.into(node_id)
    for port in [p for p in range(len(graph.ports(node_id))) if p not in edges][:1]:
        for source in newest_first:
            if source.id not in downstream and graph.has_output(source.id):
                rank = 1 if graph.empty_ports(node_id) else 4
                ranked.append((rank, _edge(workspace, source, node, port, source)))
    for edge in (*edges.values(), *graph.edges.out_of(node_id)):
        source, target = graph.nodes[edge.source], graph.nodes[edge.target]
        other, port_name = source if target is node else target, graph.ports(target.id)[edge.port]
        take = partial(edits.delete, workspace, (), [edge.id])
        text = f"Remove the wire from '{source.name}' into '{port_name}' of '{target.name}'."
        ranked.append(
            (5, Offer(f"Disconnect {other.name}", take, text, detail=f"port {port_name}"))
        )
    return [offer for _, offer in sorted(ranked, key=lambda entry: entry[0])]


def _edge(
    workspace: Workspace, source: NodeRecord, target: NodeRecord, port: int, other: NodeRecord
) -> Offer:
    graph = workspace.graph
    port_name, replaced = graph.ports(target.id)[port], graph.edges.into(target.id).get(port)
    text = f"Wire '{source.name}' into '{port_name}' of '{target.name}'"
    text += f", in place of '{graph.nodes[replaced.source].name}'." if replaced else "."
    return Offer(
        f"{target.name} · {port_name}" if other is target else source.name,
        partial(edits.connect, workspace, source.id, target.id, port),
        text,
        other.declaration.family if other.declaration else None,
        f"source for {port_name}" if other is source else "taken" if replaced else "free",
    )


def _types(
    workspace: Workspace,
    names: Iterable[str],
    take: Take,
    fits: Callable[[NodeType], bool] = lambda _: True,
) -> list[Offer]:
    """Offers of node types.

    A type that does not fit can still be had by name: a setting may be all that it lacks.
    """
    withheld = "Input" if workspace.scope.route else "Argument"
    offers = []
    for kind in (NODE_TYPES[name] for name in names if name != withheld):
        chosen = partial(take, kind.name)
        offer = Offer(kind.name, chosen, kind.help, kind.family, kind.family.value, kind.aliases)
        offers.append(
            offer if fits(kind) else replace(offer, detail="does not fit", is_listed=False)
        )
    return offers
