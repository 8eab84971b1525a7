"""Lays nodes out from left to right. A long chain is broken into lines, as text is."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise

from gradloom.core.document.document import Document
from gradloom.core.graph.model import GraphModel
from gradloom.core.layout.boxes import ROW_GAP, WIDTH, node_height
from gradloom.core.layout.chains import chain_cells, line_spans, wires_after
from gradloom.core.layout.previews import FULL_PREVIEW, preview_height
from gradloom.core.layout.sugiyama import Cells, Edge, cells_of, parts_of

Position = tuple[float, float]
Size = tuple[float, float]
Placed = dict[int, Position]

GRID = 32
COLUMN_GAP = 44.0
COLUMN_PITCH = WIDTH + COLUMN_GAP
ROW_PITCH = node_height(1) + FULL_PREVIEW + ROW_GAP

_LINE_GAP = 44.0  # a wire runs back between two lines
_ASPECT = 1.6
_ASPECT_BETWEEN_PANELS = 1.3
_WIDTH_NEVER_BROKEN = 5 * COLUMN_PITCH
_MOST_EDGES_ACROSS_A_BREAK = 4
# fast-sugiyama holds the GIL, for seconds on a big graph. Plain columns take linear time.
_MOST_EDGES_FOR_SUGIYAMA = 300


def place_missing(document: Document) -> None:
    """Put the nodes that have no position below those that have one."""
    with document.journal.transaction():
        for graph in (document.graph, *document.graph.subgraphs.values()):
            _place(document, graph)


def places_of(document: Document, node_ids: Iterable[int]) -> Placed:
    return {n: document.positions[n] for n in node_ids if n in document.positions}


def laid_out(graph: GraphModel, node_ids: Collection[int]) -> Placed:
    """Corners for some of a scope's nodes, from (0, 0)."""
    order = [node.id for node in graph.topological_order() if node.id in node_ids]
    blocks = {node_id: block for block, node_id in enumerate(order)}
    sizes = {block: room_for(graph, node_id) for node_id, block in blocks.items()}
    edges = {
        (blocks[edge.source], blocks[edge.target])
        for edge in graph.edges.values()
        if edge.source in blocks and edge.target in blocks
    }
    corners = flow(sizes, edges, reduces_crossings=len(edges) <= _MOST_EDGES_FOR_SUGIYAMA)
    return {order[block]: corner for block, corner in corners.items()}


def flow(
    sizes: Mapping[int, Size],
    edges: Collection[Edge],
    *,
    reduces_crossings: bool = True,
) -> Placed:
    """Corners for blocks, from (0, 0). Each wire leads from a lower number to a higher one."""
    parts = [
        _wrapped(cells, inner, sizes)
        if (cells := chain_cells(blocks, inner))
        else _in_lines(cells_of(blocks, inner, reduces_crossings), inner, sizes)
        for blocks, inner in parts_of(sizes, edges)
    ]
    return _shelved(parts, sizes)


def extent(placed: Placed, sizes: Mapping[int, Size]) -> Size:
    return (
        max(x + sizes[block][0] for block, (x, _) in placed.items()),
        max(y + sizes[block][1] for block, (_, y) in placed.items()),
    )


def room_for(graph: GraphModel, node_id: int) -> Size:
    """A node's size with its preview, as far as that can be told without shapes."""
    return WIDTH, node_height(len(graph.ports(node_id))) + preview_height(graph.nodes[node_id])


def _place(document: Document, graph: GraphModel) -> None:
    placed = places_of(document, graph.nodes)
    if missing := graph.nodes.keys() - placed.keys():
        left = min((x for x, _ in placed.values()), default=0.0)
        top = max(
            (y + room_for(graph, n)[1] + ROW_GAP for n, (_, y) in placed.items()), default=0.0
        )
        for node_id, (x, y) in laid_out(graph, missing).items():
            document.positions.put(node_id, (left + x, top + y))


def _columns(cells: Cells, sizes: Mapping[int, Size]) -> tuple[list[list[int]], list[float]]:
    """The blocks of each column from the top, and each column's width with its gap."""
    by_column: dict[int, list[int]] = defaultdict(list)
    for block in sorted(cells, key=cells.__getitem__):
        by_column[cells[block][0]].append(block)
    columns = list(by_column.values())
    return columns, [max(sizes[block][0] for block in column) + COLUMN_GAP for column in columns]


def _broken(spans: Iterable[tuple[int, int]], cells: Cells, sizes: Mapping[int, Size]) -> Placed:
    """The columns in lines, one below the other."""
    columns, widths = _columns(cells, sizes)
    placed: Placed = {}
    top = 0.0
    for first, end in spans:
        line = _line(columns[first:end], widths[first:end], cells, sizes)
        placed |= {block: (x, top + y) for block, (x, y) in line.items()}
        top += extent(line, sizes)[1] + _LINE_GAP
    return placed


def _wrapped(cells: Cells, edges: Sequence[Edge], sizes: Mapping[int, Size]) -> Placed:
    """A long chain in the lines that show largest, though none is shorter than it need be."""
    columns, widths = _columns(cells, sizes)
    wires = wires_after(cells, edges)
    heights = [sum(sizes[block][1] + ROW_GAP for block in column) for column in columns]
    area = sum(width * height for width, height in zip(widths, heights, strict=True))
    even = math.sqrt(area * _ASPECT_BETWEEN_PANELS)
    counts = {max(round(even * share / COLUMN_PITCH), 5) for share in (0.9, 1, 1.15, 1.3, 1.5)}
    choices = (line_spans(widths, wires, count * COLUMN_PITCH) for count in sorted(counts))
    layouts = (_broken(spans, cells, sizes) for spans in choices)
    return _best_fitting(layouts, sizes, _ASPECT_BETWEEN_PANELS)


def _in_lines(cells: Cells, edges: Sequence[Edge], sizes: Mapping[int, Size]) -> Placed:
    columns, widths = _columns(cells, sizes)
    opened = Counter(cells[source][0] for source, _ in edges)
    opened.subtract(cells[target][0] for _, target in edges)
    crossing = accumulate(opened[cells[column[0]][0]] for column in columns)
    may_break = [count <= _MOST_EDGES_ACROSS_A_BREAK for count in crossing]

    def broken_into(count: int) -> Placed:
        return _broken(_spans(widths, may_break, sum(widths) / count), cells, sizes)

    if sum(widths) - COLUMN_GAP <= _WIDTH_NEVER_BROKEN:
        return broken_into(1)
    most = math.ceil(math.sqrt(len(columns)))
    counts = range(1, most + 1, math.ceil(most / 12))
    return _best_fitting(map(broken_into, counts), sizes)


def _spans(widths: list[float], may_break: list[bool], length: float) -> list[tuple[int, int]]:
    """The first column of each line, and the one after its last."""
    starts, used = [0], 0.0
    for index, width in enumerate(widths[:-1]):
        used += width
        if used >= length and may_break[index]:
            starts.append(index + 1)
            used = 0.0
    return list(pairwise([*starts, len(widths)]))


def _line(
    columns: list[list[int]], widths: list[float], cells: Cells, sizes: Mapping[int, Size]
) -> Placed:
    rows: dict[float, list[tuple[int, float]]] = defaultdict(list)
    for column, x in zip(columns, accumulate(widths, initial=0.0), strict=False):
        for block in column:
            rows[cells[block][1]].append((block, x))
    placed: Placed = {}
    free: dict[float, float] = defaultdict(float)
    top, above, pitch = 0.0, min(rows), 0.0
    for row in sorted(rows):
        # Rows that only other lines use are closed up. A row stays level, below all in its way.
        top = max(round(top + min(row - above, 1) * pitch), *(free[x] for _, x in rows[row]))
        above, pitch = row, max(sizes[block][1] for block, _ in rows[row]) + ROW_GAP
        for block, x in rows[row]:
            placed[block] = x, float(max(top, free[x]))
            free[x] = placed[block][1] + sizes[block][1] + ROW_GAP
    return placed


def _shelved(parts: list[Placed], sizes: Mapping[int, Size]) -> Placed:
    """Pack unconnected components side by side, on as many shelves as they need."""
    extents = [extent(part, sizes) for part in parts]
    area = sum((width + COLUMN_GAP) * (height + ROW_GAP) for width, height in extents)
    widest = sorted((width for width, _ in extents), reverse=True)[:4]

    def within(room: float) -> Placed:
        placed: Placed = {}
        left = top = bottom = 0.0
        for part, (width, height) in zip(parts, extents, strict=True):
            if left + width > room:
                left, top = 0.0, bottom + ROW_GAP
            placed |= {block: (left + x, top + y) for block, (x, y) in part.items()}
            left, bottom = left + width + COLUMN_GAP, max(bottom, top + height)
        return placed

    rooms = max(math.sqrt(area * _ASPECT), widest[0]), *accumulate(w + COLUMN_GAP for w in widest)
    return _best_fitting(map(within, rooms), sizes)


def _best_fitting(
    choices: Iterable[Placed], sizes: Mapping[int, Size], aspect: float = _ASPECT
) -> Placed:
    """The layout that shows largest in a window."""

    def window_height(placed: Placed) -> float:
        width, height = extent(placed, sizes)
        return max(width / aspect, height)

    return min(choices, key=window_height)
