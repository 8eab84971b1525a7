"""Layered (Sugiyama) layout: a column and a row for each block, with few edge crossings."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

Edge = tuple[int, int]
"""From a lower number to a higher one."""
Cells = dict[int, tuple[int, float]]

# fast-sugiyama adds a point to a wire for each column that it passes, and slows with their number.
_MOST_BENDS = 4_000
_MOST_POINTS_TO_POLISH = 600


def parts_of(blocks: Iterable[int], edges: Collection[Edge]) -> list[tuple[list[int], list[Edge]]]:
    """The connected components, each with its edges, the largest first."""
    peers: dict[int, list[int]] = {block: [] for block in sorted(blocks)}
    for source, target in edges:
        peers[source].append(target)
        peers[target].append(source)
    parts = []
    seen: set[int] = set()
    for first in peers:
        if first not in seen:
            seen.add(first)
            part = [first]
            for block in part:
                part += (fresh := set(peers[block]) - seen)
                seen |= fresh
            inner = [(block, peer) for block in part for peer in peers[block] if block < peer]
            parts.append((sorted(part), sorted(inner)))
    return sorted(parts, key=lambda part: -len(part[0]))


def cells_of(blocks: Sequence[int], edges: Sequence[Edge], reduces_crossings: bool) -> Cells:
    """The cells of one component. Without crossing reduction it takes linear time."""
    plain = _plain_cells(blocks, edges)
    if not reduces_crossings or not edges:
        return plain
    import fast_sugiyama

    bends = sum(plain[target][0] - plain[source][0] - 1 for source, target in edges)
    is_small = len(blocks) + bends <= _MOST_POINTS_TO_POLISH
    # It numbers the bends from the count of blocks on, so the blocks must be numbered below that.
    numbers = {block: number for number, block in enumerate(blocks)}
    ((points, *_),) = fast_sugiyama.from_edges(
        [(numbers[source], numbers[target]) for source, target in edges],
        vertex_spacing=1,
        dummy_vertices=bends <= _MOST_BENDS,
        ranking_type="minimize" if is_small else "up",
        transpose=is_small,
    )
    cells = {int(n): (round(-rank), float(row)) for n, (row, rank) in points}  # it draws downwards
    cells = cells if is_small else _closed_up(cells)
    return {block: cells[number] for block, number in numbers.items()}


def _closed_up(cells: Cells) -> Cells:
    """The cells without gaps. Straight edges would spread a big graph over far more room."""
    columns: dict[int, list[int]] = defaultdict(list)
    for block in sorted(cells, key=cells.__getitem__):
        columns[cells[block][0]].append(block)
    return {
        block: (column, row - len(blocks) / 2)
        for column, blocks in columns.items()
        for row, block in enumerate(blocks)
    }


def _plain_cells(blocks: Sequence[int], edges: Sequence[Edge]) -> Cells:
    """Each block one column after its latest parent, and a source just before its first reader."""
    columns = dict.fromkeys(blocks, 0)
    for source, target in edges:
        columns[target] = max(columns[target], columns[source] + 1)
    readers: dict[int, list[int]] = defaultdict(list)
    for source, target in edges:
        if columns[source] == 0:
            readers[source].append(columns[target])
    columns |= {source: min(later) - 1 for source, later in readers.items()}
    cells: Cells = {}
    heights: Counter[int] = Counter()
    for block in sorted(blocks, key=readers.__contains__):
        cells[block] = columns[block], heights[columns[block]]
        heights[columns[block]] += 1
    return cells
