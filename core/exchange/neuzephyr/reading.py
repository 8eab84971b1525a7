"""Makes a document of a saved file, and says what in the file cannot be right."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError, listed
from gradloom.core.document.document import Document
from gradloom.core.exchange.neuzephyr.audit import Audit
from gradloom.core.exchange.neuzephyr.parsing import SavedNode, parse
from gradloom.core.exchange.neuzephyr.reference import ELEMENTWISE, ENDS, FORMULAS, operand_count
from gradloom.core.exchange.outcomes import Imported
from gradloom.core.exchange.unique_names import UniqueNames
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.ordering import closure

_LATER_TYPES = ("Reshape", "Expand", "GlobalAvgPool", "GlobalMaxPool")


def area_of(node: SavedNode) -> int | None:
    """H times W, or None if no height and width would explain the number of its values."""
    count = math.prod(node.shape)
    if len(node.shape) not in (2, 4) or not count or not node.data.size or node.data.size % count:
        return None
    return node.data.size // count if len(node.shape) == 2 or node.data.size == count else None


def shapes_of(nodes: Sequence[SavedNode]) -> list[tuple[int, ...]]:
    """The shape of each node's tensor.

    Later versions save only N and C of (N, C, H, W). A height and width that no MatMul proves are
    taken as one row.
    """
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


def read_neuzephyr(data: bytes) -> Imported:
    nodes = parse(data)
    for index, node in enumerate(nodes):
        _require_sound(index, node)
    shapes, names = shapes_of(nodes), _names(nodes)
    audit = Audit(nodes, names, shapes)
    builder = _Builder(names)
    for index, node in enumerate(nodes):
        builder.add(node, names[index], shapes[index], audit.settings.get(index, {}))
    renamed = [new for node, new in zip(nodes, names, strict=True) if new != node.name]
    if renamed:
        builder.notes.append(f"Names that were repeated or unusable became {listed(renamed)}.")
    return Imported(builder.document, [*audit.notes, *builder.notes])


def _require_sound(index: int, node: SavedNode) -> None:
    subject = f"{node.type:.40} '{node.name:.80}'"
    if any(operand >= index for operand in node.pre):
        raise FileError(f"{subject} takes node {max(node.pre)}, which does not come before it.")
    if is_known(node.type) and len(node.pre) != (count := operand_count(node.type)):
        raise FileError(f"The number of operands of {subject} is {len(node.pre)}, not {count}.")
    if node.type == "Input" and area_of(node) is None:
        raise FileError(
            f"The stored shape {list(node.shape[:8])} of {subject} cannot be right: "
            f"it has {node.data.size:,} values."
        )


def _names(nodes: Sequence[SavedNode]) -> list[str]:
    """Unique names. Edges go by position, so a repeated name loses nothing by being numbered."""
    wanted = [_printable(node.name) or _printable(node.type) or "node" for node in nodes]
    unique, used, names = UniqueNames(wanted), set[str](), []
    for name in wanted:
        names.append(unique.claim(name) if name in used else name)
        used.add(name)
    return names


def _printable(name: str) -> str:
    visible = "".join(letter if letter.isprintable() else " " for letter in name)
    return visible if visible.strip() else ""


class _Builder:
    def __init__(self, names: Sequence[str]) -> None:
        self.document = Document()
        self.notes: list[str] = []
        self._names = UniqueNames(names)
        self._results: list[int] = []
        """For each saved node, the id of the node that gives its values."""

    def add(
        self, node: SavedNode, name: str, shape: tuple[int, ...], settings: Mapping[str, float]
    ) -> None:
        operands = [self._results[operand] for operand in node.pre]
        if node.type == "Input":
            added = self._add_leaf(node, name, shape)
        elif node.type == "Softmax":
            added = self._add_softmax(name, operands, shape)
        elif node.type == "Reshape":
            added = self._add("Reshape", name, operands, shape=shape)
        elif node.type == "Expand":
            added = self._add("BroadcastInDim", name, operands, shape=shape, axes=(0, 1, 2, 3))
        elif node.type in ("GlobalAvgPool", "GlobalMaxPool"):
            added = self._add(node.type, name, operands, keepdims=True)
        elif is_known(node.type):
            added = self._add(node.type, name, operands, **settings)
        else:
            kind = "MaxPooling" if node.type == "Basic" else _printable(node.type)
            reason = "the file does not say enough to compute it"
            added = self._add(f"NeuZephyr.{kind}", name, operands, reason=reason)
            self.notes.append(f"{kind} '{name}' is a placeholder: {reason}. Replace it.")
        self._results.append(operands[0] if node.type in ENDS else added)

    def _add(self, kind: str, name: str, operands: Sequence[int], **settings: object) -> int:
        graph = self.document.graph
        node = graph.add_node(kind, name, settings, allow_placeholder=True)
        for port, operand in enumerate(operands):
            graph.connect(operand, node.id, port)
        return node.id

    def _add_leaf(self, node: SavedNode, name: str, shape: tuple[int, ...]) -> int:
        added = self._add("Parameter" if node.requires_grad else "Input", name, (), shape=shape)
        self.document.values.put(LeafKey(added), _single(node.data, shape))
        if node.requires_grad and node.grad.size == node.data.size:
            self.document.gradients.put(LeafKey(added), _single(node.grad, shape))
        elif node.requires_grad and node.grad.size:
            self.notes.append(f"The gradient of '{name}' does not fit its shape, and is left out.")
        return added

    def _add_softmax(self, name: str, operands: Sequence[int], shape: tuple[int, ...]) -> int:
        """Adds NeuZephyr's Softmax, which takes all of a matrix together."""
        height, width = (1, 1, *shape)[-2:]
        if 1 in (height, width):
            axis = -1 if height == 1 else len(shape) - 2
            return self._add("Softmax", name, operands, axis=axis)
        self.notes.append(
            f"NeuZephyr's Softmax normalises all elements together, not each row, so '{name}' "
            "became a Softmax between two Reshapes."
        )
        flat_name, shares_name = (self._names.claim(f"{name}_{s}") for s in ("flat", "all"))
        row = (*shape[:-2], 1, math.prod(shape[-2:]))
        flat = self._add("Reshape", flat_name, operands, shape=row)
        return self._add("Reshape", name, [self._add("Softmax", shares_name, [flat])], shape=shape)


@np.errstate(all="ignore")
def _single(values: Array, shape: tuple[int, ...]) -> Array:
    return values.astype(np.float32).reshape(shape)
