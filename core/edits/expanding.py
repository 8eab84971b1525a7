"""Replaces a built-in layer by the nodes that it is made of, with the same weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.edits.anatomy import Anatomy, anatomy_of, has_anatomy
from gradloom.core.edits.fragments import free_name
from gradloom.core.edits.grouping import add_wired
from gradloom.core.edits.weight_remap import InputTypes, WeightRemap
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import flatten
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Lowered


def look_inside(document: Document, path: Path, types: InputTypes | None = None) -> Anatomy:
    """The anatomy of the layer at the end of this path, for the operands that it has there."""
    return _inspect(document, lower(document.graph, Feeder(types)), path[-1], path)


def expand(document: Document, node_id: int, types: InputTypes | None = None) -> list[int]:
    """Replace a layer by nodes, and return their ids. The last keeps the layer's name."""
    graph = document.graph.owner_of(node_id)
    layer, remap = graph.nodes[node_id], WeightRemap(document, types)
    anatomy = _inspect(document, remap.lowered, node_id)
    refusal = f"'{layer.name}' cannot be expanded"
    if anatomy.obstacle is not None:
        raise GraphError(f"{refusal}: {anatomy.obstacle}.", [layer.name])
    drawn, before = anatomy.document.graph, set(graph.nodes)
    with document.journal.transaction():
        if graph.name is None and not graph.of_type("Output") and graph.losses()[:1] == [layer]:
            # The first loss's prediction was the model's output, and has to stay it.
            add_wired(graph, "Output", "prediction", graph.parents(node_id)[:1])
        names = {name: free_name(name, graph.subgraphs) for name in drawn.subgraphs}
        for name, inner in drawn.subgraphs.items():
            _copy(inner, graph.add_subgraph(names[name]), inner.by_age(), {}, names)
        borrowers = [n for n in map(graph.node, graph.children(node_id)) if n.type == "WeightOf"]
        ids = _put_in_place(document, drawn, layer, names)
        for borrower in borrowers:
            if (parameter := anatomy.parts.get(borrower.settings["part"])) is not None:
                graph.connect(ids[parameter], borrower.id, 0)

        def relocate(path: Path, part: str) -> tuple[Path, str]:
            if path[-1] == node_id and part in anatomy.parts:
                return (*path[:-1], ids[anatomy.parts[part]]), ""
            return path, part

        remap.apply(relocate)
        remap.require_still_working(refusal)
    return sorted(graph.nodes.keys() - before)


def _inspect(document: Document, lowered: Lowered, node_id: int, at: Path = ()) -> Anatomy:
    graph = document.graph.owner_of(node_id)
    layer, parents = graph.nodes[node_id], graph.parents(node_id)
    paths = sorted((p for p in lowered.results if p[-1] == node_id), key=lambda path: path != at)
    if not has_anatomy(layer):
        raise GraphError(f"'{layer.name}' is no layer, activation or loss.", [layer.name])
    if layer.settings.get("gives_cell"):
        message = f"'{layer.name}' gives a tuple. Turn gives_cell off to see what it is made of."
        raise GraphError(message, [layer.name])
    if layer.is_bypassed or not paths:
        cure = "Stop bypassing it" if layer.is_bypassed else "Wire it up, and mend its problems,"
        message = f"What '{layer.name}' is made of depends on its input. {cure} first."
        raise GraphError(message, [layer.name])

    def operands(path: Path) -> tuple[TensorType, ...]:
        return tuple(flatten(lowered.results[*path[:-1], parent])[0].type for parent in parents)

    anatomy, *others = (
        anatomy_of(replace(layer, settings=lowered.settings_of(layer, path[:-1])), given)
        for given, path in {operands(path): path for path in paths}.items()
    )
    drawn = anatomy.document.graph
    if any(_records(other.document.graph) != _records(drawn) for other in others):
        anatomy.obstacle = anatomy.obstacle or "the Calls of this subgraph give it different sizes"
    filled = [node.settings["shape"] for node in drawn.of_type("BroadcastInDim")]
    if document.data_source and any(all(isinstance(n, int) for n in shape) for shape in filled):
        cure = "name the first axis of the Input, such as batch"
        anatomy.obstacle = anatomy.obstacle or f"its state needs the number of rows; {cure}"
    if any(_skips_padding(lowered, path, parents) for path in paths):
        anatomy.obstacle = anatomy.obstacle or "it skips a text's padding, and its parts would not"
    return anatomy


def _skips_padding(lowered: Lowered, path: Path, parents: Sequence[int]) -> bool:
    """Whether the layer works out a mask from the Input that its operands' padding comes from."""
    b, operands = lowered.builder, (lowered.results[*path[:-1], parent] for parent in parents)
    values: list[Value] = flatten(tuple(operands))
    tokens = {padding.tokens for value in values for padding in b.paddings.of(value)} - {*values}
    own = (op for op in b.ops if op.origin and op.origin.path == path)
    return bool(tokens) and any(not tokens.isdisjoint(op.operands) for op in own)


def _records(root: GraphModel) -> list[list[NodeRecord]]:
    return [graph.by_age() for graph in root.scopes()]


def _put_in_place(
    document: Document, drawn: GraphModel, layer: NodeRecord, names: Mapping[str, str]
) -> dict[int, int]:
    graph = document.graph.owner_of(layer.id)
    arguments = [node.id for node in drawn.of_type("Argument")]
    ids = dict(zip(arguments, graph.parents(layer.id), strict=True))
    onward, muted = graph.edges.out_of(layer.id), document.muted.get(layer.id)
    document.remove_nodes([layer.id])
    group = {"group": layer.group}
    *steps, output = drawn.by_age()[len(arguments) :]
    last = replace(output, type="Loss", settings=group) if layer.is_loss else steps.pop()
    rate = {"rate_multiplier": layer.rate_multiplier, **group}
    steps = [
        replace(n, name=f"{layer.name}_{n.name}", settings={**n.settings, **rate})
        if n.type == "Parameter"
        else n
        for n in steps
    ]
    _copy(drawn, graph, [*steps, replace(last, name=layer.name)], ids, names)
    document.muted.put(ids[last.id], muted)
    for edge in onward:
        graph.connect(ids[last.id], edge.target, edge.port)
    return ids


def _copy(
    source: GraphModel,
    graph: GraphModel,
    nodes: list[NodeRecord],
    ids: dict[int, int],
    names: Mapping[str, str],
) -> None:
    """Add these nodes to `ids`, and then the edges among all that it holds."""
    for node in nodes:
        settings = {k: names[v] if v in node.callees else v for k, v in node.settings.items()}
        ids[node.id] = add_wired(graph, node.type, node.name, (), **settings)
    for _, edge in sorted(source.edges.items()):
        if edge.target in ids:
            graph.connect(ids[edge.source], ids[edge.target], edge.port)
