"""The shapes of a file's tensors. Later versions save only N and C of (N, C, H, W)."""

import math
from collections.abc import Sequence

from gradloom.core.exchange.neuzephyr.library import ELEMENTWISE, FORMULAS
from gradloom.core.exchange.neuzephyr.parsing import SavedNode
from gradloom.core.graph.ordering import closure

_LATER_TYPES = ("Reshape", "Expand", "GlobalAvgPool", "GlobalMaxPool")


def area_of(node: SavedNode) -> int | None:
    """H times W, or None if no height and width would explain the number of its values."""
    count = math.prod(node.shape)
    if len(node.shape) not in (2, 4) or not count or not node.data.size or node.data.size % count:
        return None
    return node.data.size // count if len(node.shape) == 2 or node.data.size == count else None


def shapes_of(nodes: Sequence[SavedNode]) -> list[tuple[int, ...]]:
    """A height and width that no MatMul proves are taken as one row."""
    areas = [area_of(node) or 1 for node in nodes]
    has_lost = any(a > 1 and n.type == "Input" for a, n in zip(areas, nodes, strict=True))
    if not has_lost and not any(node.type in _LATER_TYPES for node in nodes):
        return [node.shape for node in nodes]
    heights = _heights(nodes, areas)
    shapes = []
    for index, (node, area) in enumerate(zip(nodes, areas, strict=True)):
        height = heights.get(index, 1)
        shapes.append((*node.shape, height, area // height) if len(node.shape) == 2 else node.shape)
    return shapes


def _heights(nodes: Sequence[SavedNode], areas: Sequence[int]) -> dict[int, int]:
    alike: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        if node.type in ELEMENTWISE or node.type == "Expand":
            for operand in (p for p in node.pre if areas[p] == areas[index]):
                alike[index].append(operand)
                alike[operand].append(index)
    heights: dict[int, int] = {}
    for index, node in enumerate(nodes):
        if node.type != "MatMul":
            continue
        # The areas are h * k, k * w and h * w, which leaves one choice of k.
        left, right = (areas[operand] for operand in node.pre)
        depth = math.isqrt(left * right // areas[index])
        if depth**2 * areas[index] == left * right and not left % depth and not right % depth:
            rows = left // depth
            for start, height in zip((*node.pre, index), (rows, depth, rows), strict=True):
                if start not in heights:
                    heights |= dict.fromkeys(closure([start], alike.__getitem__), height)
    return heights


def is_known(kind: str) -> bool:
    return kind in FORMULAS or kind in ("Input", *_LATER_TYPES)
