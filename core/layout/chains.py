"""Layout of a deep, narrow graph: its longest path runs level, and wraps where few wires pass."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from gradloom.core.layout.sugiyama import Cells, Edge

_FEWEST_COLUMNS, _FEWEST_COLUMNS_WITH_A_SKIP = 9, 6
_MANY = 3
_LEAST_SHARE_ON_THE_PATH = 0.4
# Costs of a line, of each wire that leaves it, and of the room that it leaves empty.
_LINE_COST, _WIRE_COST, _SLACK_COST = 3.0, 1.0, 1.5


def chain_cells(blocks: Sequence[int], edges: Sequence[Edge]) -> Cells | None:
    """The cells of a component, with its longest path in row 0. None if it is short or bushy."""
    parents: dict[int, list[int]] = defaultdict(list)
    readers: dict[int, list[int]] = defaultdict(list)
    columns = dict.fromkeys(blocks, 0)
    for source, target in edges:
        parents[target].append(source)
        readers[source].append(target)
        columns[target] = max(columns[target], columns[source] + 1)
    path = [max(blocks, key=columns.__getitem__)]
    while parents[path[-1]]:
        # Of two that are as deep, one that many read is an aside, such as a mask.
        path.append(max(parents[path[-1]], key=lambda b: (columns[b], len(readers[b]) < _MANY)))
    rows = dict.fromkeys(path, 0)
    skips = any(a in rows and b in rows and columns[b] > columns[a] + 1 for a, b in edges)
    fewest = _FEWEST_COLUMNS_WITH_A_SKIP if skips else _FEWEST_COLUMNS
    if len(path) < max(fewest, _LEAST_SHARE_ON_THE_PATH * len(blocks)):
        return None
    # The rest lie just before their first readers, in strands that each keep to one row.
    strands: list[list[int]] = []
    open_strands: dict[int, list[int]] = {}
    for block in reversed(blocks):
        if block not in rows:
            reader = min(readers[block], key=columns.__getitem__, default=None)
            columns[block] = columns[block] if reader is None else columns[reader] - 1
            if reader not in open_strands:
                strands.append([])
            strand = open_strands.pop(reader) if reader in open_strands else strands[-1]
            strand.append(block)
            open_strands[block] = strand
    depths: dict[int, int] = defaultdict(int)
    for strand in sorted(strands, key=lambda s: (columns[s[-1]], s[0])):
        row = 1 + max(depths[columns[block]] for block in strand)
        depths |= {columns[block]: row for block in strand}
        rows |= dict.fromkeys(strand, row)
    return {block: (columns[block], rows[block]) for block in blocks}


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
        options, used = [], 0.0
        for first in reversed(range(end)):
            used += widths[first]
            if options and used > room:
                break
            slack = (1 - used / room) ** 2 * (0.25 if end == len(widths) else 1)
            cost = _LINE_COST + _WIRE_COST * wires[end - 1] + _SLACK_COST * slack
            options.append((best[first][0] + cost, first))
        best.append(min(options))
    spans, end = [], len(widths)
    while end:
        spans.append((best[end][1], end))
        end = best[end][1]
    return spans[::-1]
