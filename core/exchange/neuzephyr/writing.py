"""Writes the layout that NeuZephyr's loader needs: it matches substrings, line by line."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError, listed
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import fill_leaf, input_leaf, input_values
from gradloom.core.exchange.neuzephyr.parsing import parse
from gradloom.core.exchange.neuzephyr.reference import DEFAULTS, ENDS, LOSSES, compute
from gradloom.core.exchange.neuzephyr.subset import (
    ExportedNode,
    expand_layers,
    exported_nodes,
    refuse,
)
from gradloom.core.exchange.outcomes import Exported
from gradloom.core.exchange.threshold_notes import left_out
from gradloom.core.exchange.unique_names import UniqueNames
from gradloom.core.graph.keys import LeafKey
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Lowered
from gradloom.core.training.passes import Passes

_MISREAD = re.compile(r'["\\{}]')
_RESERVED_NAMES = ("default", "type")


def write_neuzephyr(document: Document, name: str) -> Exported:
    document, notes = document.without_history(), []
    graph = document.graph
    if not graph.nodes:
        raise GraphError("The graph is empty.")
    stored = input_values(document)
    if unset := [node for node in graph.of_type("Input") if node.id not in stored]:
        for node in unset:
            fill_leaf(document, input_leaf(node), 0)
        notes.append(f"Zeros stand for the unset values of {listed([n.name for n in unset])}.")
    if unfolded := expand_layers(document, _lowered(document)):
        notes.append(f"NeuZephyr has no layers, so MatMul and Add stand for {listed(unfolded)}.")
    held = exported_nodes(graph, _lowered(document))
    values = _values(document, held)
    names = _names(held)
    if renamed := [names[h.node.id] for h in held if names[h.node.id] != h.node.name]:
        notes.append(f"Names that NeuZephyr's loader would misread became {listed(renamed)}.")
    if unnamed := [entry.node.name for entry in held if entry.type == "ELU"]:
        notes.append(f"NeuZephyr's loader gives an ELU a name of its own: {listed(unnamed)}.")
    if sum(entry.type in ENDS for entry in held) != 1:
        notes.append("NeuZephyr's backward pass needs exactly one Output or loss.")
    if document.preprocessing is not None:
        notes.append("The file holds no preprocessing, so inputs must be prepared before.")
    notes += left_out(document.threshold, "The file holds no threshold.")
    text = _text(held, names, values, _gradients(document, held, values)).encode()
    return Exported({name: text}, notes, _difference(text, [values[h.node.id] for h in held]))


def _lowered(document: Document) -> Lowered:
    """The graph lowered for the Inputs' stored values, whose shapes the file holds."""
    types = {n: TensorType(x.shape, x.dtype.name) for n, x in input_values(document).items()}
    lowered = lower(document.graph, Feeder(types), training=False)
    lowered.require(set(document.graph.nodes))
    return lowered


@np.errstate(all="ignore")
def _values(document: Document, held: Sequence[ExportedNode]) -> dict[int, Array]:
    results, values = Passes("cpu").forward(document, training=False).values, {}
    for entry in held:
        shown = entry.operands[0] if entry.type in LOSSES else entry.node.id
        values[entry.node.id] = np.asarray(results[shown,], np.float32)
    if broken := [h.node.name for h in held if not np.isfinite(values[h.node.id]).all()]:
        refuse({"its loader stops at NaN and infinity": broken})
    return values


@np.errstate(all="ignore")
def _gradients(
    document: Document, held: Sequence[ExportedNode], values: Mapping[int, Array]
) -> dict[int, Array]:
    """The gradients of the nodes that require one. Only a weight's is kept; others are zeros."""
    gradients: dict[int, Array] = {}
    for entry in held:
        node, value = entry.node, values[entry.node.id]
        sources = entry.operands[:1] if entry.type in LOSSES else entry.operands
        if node.settings.get("trainable") or any(source in gradients for source in sources):
            kept = document.gradients.get(LeafKey(node.id))
            fits = kept is not None and kept.shape == value.shape
            gradients[node.id] = np.asarray(kept, np.float32) if fits else np.zeros_like(value)
    if broken := [h.node.name for h in held if not np.isfinite(gradients.get(h.node.id, 0)).all()]:
        refuse({"its loader stops at a gradient of NaN or infinity": broken})
    return gradients


def _names(held: Sequence[ExportedNode]) -> dict[int, str]:
    unique, names = UniqueNames(entry.node.name for entry in held), {}
    for node in (entry.node for entry in held):
        is_safe = node.name not in _RESERVED_NAMES and not _MISREAD.search(node.name)
        names[node.id] = node.name if is_safe else unique.claim(_MISREAD.sub("_", node.name))
    return names


def _text(
    held: Sequence[ExportedNode],
    names: Mapping[int, str],
    values: Mapping[int, Array],
    gradients: Mapping[int, Array],
) -> str:
    positions = {entry.node.id: position for position, entry in enumerate(held)}
    users: dict[int, list[int]] = {node_id: [] for node_id in positions}
    for position, entry in enumerate(held):
        for operand in entry.operands:
            users[operand].append(position)
    blocks = []
    for entry in held:
        node_id = entry.node.id
        members = {
            "type": f'"{entry.type}"',
            "name": f'"{names[node_id]}"',
            "pre": _list(positions[operand] for operand in entry.operands),
            "post": _list(users[node_id]),
            "shape": _list(values[node_id].shape),
            "data": _list(values[node_id].flat),
            "requires_grad": "true" if node_id in gradients else "false",
            "grad": _list(gradients[node_id].flat if node_id in gradients else ()),
        }
        lines = ",\n".join(f'    "{key}": {value}' for key, value in members.items())
        blocks.append(f"  {{\n{lines}\n  }}")
    return "[\n" + ",\n".join(blocks) + "\n]\n"


def _list(numbers: Iterable[object]) -> str:
    return f"[{', '.join(map(str, numbers))}]"


def _difference(text: bytes, expected: Sequence[Array]) -> float:
    """Runs the written file by NeuZephyr's formulas, from its Inputs alone."""
    results: list[Array] = []
    for node in parse(text):
        if node.type == "Input":
            results.append(node.data.astype(np.float32).reshape(node.shape))
        else:
            operands = [results[operand] for operand in node.pre]
            results.append(compute(node.type, operands, DEFAULTS.get(node.type, {})))
    return max(float(np.abs(a - b).max()) for a, b in zip(results, expected, strict=True))
