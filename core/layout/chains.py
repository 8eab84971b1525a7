"""Layout of a deep, narrow graph: its longest path runs level, and wraps where few wires pass."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

from gradloom.core.layout.sugiyama import Cells, Edge

_FEWEST_COLUMNS, _FEWEST_COLUMNS_WITH_A_SKIP = 9, 6
_MANY = 3
_LEAST_SHARE_ON_THE_PATH = 0.4
# Costs of a line, of the wires that leave it, and of the room that it leaves empty.
_LINE_COST, _WIRE_COST, _SLACK_COST = 1.0, 1.0, 1.5


def chain_cells(blocks: Sequence[int], edges: Sequence[Edge]) -> Cells | None:
    """The cells of a component, with its longest path in row 0. None if it is short or bushy.

    A branch lies just after its fork, and any other block just before its first reader.
    """
    parents: dict[int, list[int]] = defaultdict(list)
    readers: dict[int, list[int]] = defaultdict(list)
    columns = dict.fromkeys(blocks, 0)
    for source, target in edges:
        parents[target].append(source)
        readers[source].append(target)
        columns[target] = max(columns[target], columns[source] + 1)
    path = [max(blocks, key=lambda b: (columns[b], -len(parents[b])))]  # an Output before a loss
    while parents[path[-1]]:
        # Of two that are as deep, one that many read is an aside, such as a mask.
        path.append(max(parents[path[-1]], key=lambda b: (columns[b], len(readers[b]) < _MANY)))
    fewest = _FEWEST_COLUMNS_WITH_A_SKIP if len(edges) >= len(blocks) else _FEWEST_COLUMNS
    if len(path) < max(fewest, _LEAST_SHARE_ON_THE_PATH * len(blocks)):
        return None
    rows = dict.fromkeys(path, 0)
    forked = set(path)
    for source, target in edges:
        if source in forked:
            forked.add(target)
    first_readers: dict[int, int] = {}
    for block in reversed(blocks):
        if block not in rows and readers[block]:
            first_readers[block] = min(readers[block], key=columns.__getitem__)
            if block not in forked:
                columns[block] = columns[first_readers[block]] - 1
    rows |= _side_rows([block for block in blocks if block not in rows], first_readers, columns)
    return {block: (columns[block], rows[block]) for block in blocks}


def _side_rows(
    blocks: Sequence[int], first_readers: Mapping[int, int], columns: Mapping[int, int]
) -> dict[int, int]:
    """Rows for the blocks off the path. Each is level with its first parent, above the others."""
    feeders: dict[int, list[int]] = {block: [] for block in blocks}
    heads: list[int] = []
    for block in blocks:
        feeders.get(first_readers.get(block, -1), heads).append(block)
    rows: dict[int, int] = {}
    taken: set[tuple[int, int]] = set()
    waiting = [(head, 1) for head in sorted(heads, key=columns.__getitem__)][::-1]
    while waiting:
        head, row = waiting.pop()
        strand = [head]
        while feeders[strand[-1]]:
            strand.append(feeders[strand[-1]][0])
        while any((columns[block], row) in taken for block in strand):
            row += 1
        for block in strand:
            rows[block] = row
            taken.add((columns[block], row))
            waiting += [(feeder, row + 1) for feeder in feeders[block][:0:-1]]
    return rows


def wires_after(cells: Cells, edges: Sequence[Edge]) -> list[int]:
    """For each column, how many results pass on to later ones. A result's wires share a lane."""
    reach: dict[int, int] = defaultdict(int)
    for source, target in edges:
        reach[source] = max(reach[source], cells[target][0])
    changes = [0] * (max(column for column, _ in cells.values()) + 1)
    for source, last in reach.items():
        changes[cells[source][0]] += 1
        changes[last] -= 1
    return list(accumulate(changes))


def line_spans(widths: Sequence[float], wires: Sequence[int], room: float) -> list[tuple[int, int]]:
    """The first column of each line and the one after its last, at the least cost in all."""
    best = [(0.0, 0)]
    for end in range(1, len(widths) + 1):
        options: list[tuple[float, int]] = []
        used = 0.0
        for first in reversed(range(end)):
            used += widths[first]
            if options and used > room:
                break
            slack = (1 - used / room) ** 2 * (0.25 if end == len(widths) else 1)
            cost = _LINE_COST + _WIRE_COST * wires[end - 1] ** 2 + _SLACK_COST * slack
            options.append((best[first][0] + cost, first))
        best.append(min(options))
    spans, end = [], len(widths)
    while end:
        spans.append((best[end][1], end))
        end = best[end][1]
    return spans[::-1]
