"""Where the nodes go that grouping, ungrouping and expanding make."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from gradloom.app.layout import COLUMN_PITCH, ROW_PITCH, Placed, Position, flow, room_for
from gradloom.core.graph.document import Document
from gradloom.core.graph.model import GraphModel

_WIDTH, _HEIGHT = room_for(1)


def places_of(document: Document, node_ids: Iterable[int]) -> Placed:
    return {n: document.positions[n] for n in node_ids if n in document.positions}


def bounds(placed: Placed) -> tuple[float, float, float, float]:
    """Left, top, right and bottom of the nodes' corners."""
    xs, ys = zip(*placed.values() or [(0.0, 0.0)], strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def centre(placed: Placed) -> Position:
    left, top, right, bottom = bounds(placed)
    return (left + right) // 2, (top + bottom) // 2


def put_near(document: Document, graph: GraphModel, node_id: int, spot: Position) -> None:
    """At the spot, or as far below it as it takes to cover nothing."""
    others = places_of(document, graph.nodes.keys() - {node_id}).values()
    while _covers([spot], others):
        spot = spot[0], spot[1] + ROW_PITCH
    document.positions.put(node_id, spot)


def place_ends(document: Document, subgraph: GraphModel) -> None:
    """Arguments before the nodes that have a place, and Outputs after them."""
    left, top, right, _ = bounds(places_of(document, subgraph.nodes))
    tuples = [n.id for n in subgraph.of_type("Tuple") if n.id not in document.positions]
    for node in reversed(subgraph.topological_order()):
        if node.id not in document.positions:
            beside = places_of(document, subgraph.children(node.id) + subgraph.parents(node.id))
            columns = 2 if tuples and node.type == "Argument" else 1
            x = right + COLUMN_PITCH if node.type == "Output" else left - columns * COLUMN_PITCH
            y = min((y for _, y in beside.values()), default=top)
            put_near(document, subgraph, node.id, (x, y))


def place_rest(document: Document, graph: GraphModel, node_ids: Collection[int]) -> None:
    """Each after its first parent."""
    for node in graph.topological_order():
        if node.id in node_ids and node.id not in document.positions:
            x, y = next(iter(places_of(document, graph.parents(node.id)).values()), (0.0, 0.0))
            put_near(document, graph, node.id, (x + COLUMN_PITCH, y))


def laid_out(graph: GraphModel, node_ids: Collection[int]) -> Placed:
    order = [node.id for node in graph.topological_order() if node.id in node_ids]
    blocks = {node_id: block for block, node_id in enumerate(order)}
    wires = {(blocks[p], blocks[n]) for n in order for p in graph.parents(n) if p in blocks}
    sizes = {block: room_for(len(graph.ports(node_id))) for node_id, block in blocks.items()}
    return {order[block]: corner for block, corner in flow(sizes, wires).items()}


def unfold(
    document: Document,
    graph: GraphModel,
    placed: Placed,
    spot: Position,
    notes: Collection[int] = (),
) -> None:
    """Put nodes and notes around the spot that one node had. Its neighbours make way if need be."""
    others = places_of(document, graph.nodes.keys() - placed.keys())
    middle = centre(placed)
    shift = spot[0] - middle[0], spot[1] - middle[1]
    if _covers([(x + shift[0], y + shift[1]) for x, y in placed.values()], others.values()):
        left, top, right, bottom = bounds(placed)
        shift = spot[0] - left, spot[1] - top

        def way_made(x: float, y: float) -> Position:
            if x >= spot[0] + _WIDTH:
                return x + right - left, y
            return (x, y + bottom - top) if x > spot[0] - _WIDTH and y > spot[1] else (x, y)

        document.positions.put_all(
            {n: way_made(*p) for n, p in others.items() if way_made(*p) != p}
        )
        for note_id, note in list(document.notes.items()):
            if note.subgraph == graph.name and note_id not in notes:
                x, y = way_made(note.x, note.y)
                width = note.width
                if note.kind == "frame":
                    width = way_made(note.x + width, note.y)[0] - x
                elif note.x < spot[0] + _WIDTH and note.x + width > spot[0] and note.y > spot[1]:
                    y = note.y + bottom - top
                document.notes.put(note_id, replace(note, x=x, y=y, width=width))
    document.positions.put_all({n: (x + shift[0], y + shift[1]) for n, (x, y) in placed.items()})
    for note_id in notes:
        note = document.notes[note_id]
        document.notes.put(note_id, replace(note, x=note.x + shift[0], y=note.y + shift[1]))


def _covers(spots: Collection[Position], others: Collection[Position]) -> bool:
    return any(abs(x - u) < _WIDTH and abs(y - v) < _HEIGHT for x, y in spots for u, v in others)
