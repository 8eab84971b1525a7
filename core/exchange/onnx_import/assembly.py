"""Writes the nodes that the outputs need into a document."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.document.document import Document
from gradloom.core.exchange.onnx_import.values import Wire
from gradloom.core.exchange.unique_names import UniqueNames
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel


class Assembly:
    def __init__(self, ends: Sequence[Wire]) -> None:
        """`ends` are the Inputs and Outputs, which get the first choice of names."""
        self.document = Document()
        self.names: dict[Wire, str] = {}
        self.ids: dict[Wire, int] = {}
        self._write(self.document.graph, ends)

    @property
    def placeholders(self) -> list[Wire]:
        return [wire for wire in self.names if wire.refusal]

    def _write(self, graph: GraphModel, ends: Sequence[Wire]) -> None:
        wires = needed(ends)
        self._name(ends, wires)
        for wire in wires:
            settings = {"reason": wire.refusal} if wire.refusal else dict(wire.settings)
            for setting, inner in wire.subgraphs.items():
                settings[setting] = f"{self.names[wire]} {setting} {len(graph.subgraphs) + 1}"
                self._write(graph.add_subgraph(settings[setting]), inner)
            node = graph.add_node(wire.type, self.names[wire], settings, allow_placeholder=True)
            self.ids[wire] = node.id
            for port, parent in enumerate(wire.parents):
                graph.connect(self.ids[parent], node.id, port)
            for part, array in wire.tensors.items():
                self.document.values.put(LeafKey(node.id, part), np.array(array, order="C"))

    def _name(self, ends: Sequence[Wire], wires: Sequence[Wire]) -> None:
        """Of the nodes that one operator became, its layer or else its last keeps the name."""
        main = {wire.name: wire for wire in sorted(wires, key=lambda wire: bool(wire.tensors))}
        unique = UniqueNames()
        for wire in dict.fromkeys((*ends, *wires)):
            is_main = wire in ends or wire.refusal or main[wire.name].type == wire.type
            wish = wire.name if is_main else f"{wire.name}_{wire.type.lower()}"
            self.names[wire] = unique.claim(wish)


def needed(ends: Sequence[Wire]) -> list[Wire]:
    found, waiting = set(ends), list(ends)
    while waiting:
        fresh = set(waiting.pop().parents) - found
        found |= fresh
        waiting += fresh
    return sorted(found, key=lambda wire: wire.age)
