"""Writes draft nodes into a document, or runs them where an operator needs a constant."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gradloom.core.base.dtypes import Array, aligned_copy
from gradloom.core.base.mapped import is_mapped
from gradloom.core.document.document import Document
from gradloom.core.exchange.onnx_import.values import DraftNode, DynamicLength
from gradloom.core.exchange.unique_names import UniqueNames
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel


class DocumentWriter:
    """Makes a document of the draft nodes that the outputs need."""

    def __init__(self, ends: Sequence[DraftNode]) -> None:
        """`ends` are the Inputs and Outputs, which get the first choice of names."""
        self.document = Document()
        self.names: dict[DraftNode, str] = {}
        self.ids: dict[DraftNode, int] = {}
        self._subgraph_names = UniqueNames()
        self._write(self.document.graph, ends)

    @property
    def placeholders(self) -> list[DraftNode]:
        return [draft for draft in self.names if draft.refusal]

    def _write(self, graph: GraphModel, ends: Sequence[DraftNode]) -> None:
        drafts = needed(ends)
        self._name(ends, drafts)
        for draft in drafts:
            settings = {"reason": draft.refusal} if draft.refusal else dict(draft.settings)
            for setting, inner in draft.subgraphs.items():
                numbered = f"{self.names[draft]} {setting} {len(graph.subgraphs) + 1}"
                settings[setting] = self._subgraph_names.claim(settings.get(setting, numbered))
                self._write(graph.add_subgraph(settings[setting]), inner)
            node = graph.add_node(draft.type, self.names[draft], settings, allow_placeholder=True)
            self.ids[draft] = node.id
            for port, parent in enumerate(draft.parents):
                graph.connect(self.ids[parent], node.id, port)
            for part, array in draft.tensors.items():
                held = array if is_mapped(array) else aligned_copy(np.asarray(array))
                self.document.values.put(LeafKey(node.id, part), held)

    def _name(self, ends: Sequence[DraftNode], drafts: Sequence[DraftNode]) -> None:
        """Names the nodes.

        Of those that one operator became, its layer or else its last keeps the name.
        """
        main = {
            draft.name: draft for draft in sorted(drafts, key=lambda draft: bool(draft.tensors))
        }
        unique = UniqueNames()
        for draft in dict.fromkeys((*ends, *drafts)):
            is_main = draft in ends or draft.refusal or main[draft.name].type == draft.type
            wish = draft.name if is_main else f"{draft.name}_{draft.type.lower()}"
            self.names[draft] = unique.claim(wish)


def needed(ends: Sequence[DraftNode]) -> list[DraftNode]:
    """The ends and all that they read, each after its parents and otherwise by serial."""
    found, waiting = dict.fromkeys(ends), list(ends)
    while waiting:
        fresh = dict.fromkeys(parent for parent in waiting.pop().parents if parent not in found)
        found |= fresh
        waiting += fresh
    ordered: dict[DraftNode, None] = {}
    waiting = sorted(found, key=lambda draft: draft.serial)[::-1]
    while waiting:
        if earlier := [parent for parent in waiting[-1].parents if parent not in ordered]:
            waiting += earlier[::-1]
        else:
            ordered[waiting.pop()] = None
    return list(ordered)


_ALWAYS_SMALL = 4096


def evaluated(draft: DraftNode, given: Mapping[DraftNode, Array]) -> Array | None:
    """A draft's value, computed from constants.

    None if it depends on an Input without a `given` array, or outgrows what it is made of.
    """
    drafts = needed([draft])
    inputs = [draft for draft in drafts if draft.type in ("Input", "Argument")]
    if not all(draft in given for draft in inputs):
        return None
    stored = sum(array.size for draft in drafts for array in draft.tensors.values())
    largest = _ALWAYS_SMALL + stored + sum(given[draft].size for draft in inputs)
    for draft in drafts:
        lengths = [n for n in draft.lengths or () if not isinstance(n, DynamicLength)]
        if draft.refusal or tuple(lengths) != draft.lengths or math.prod(lengths) > largest:
            return None
    from gradloom.core.training.inference.frozen_graph import Inference

    output = DraftNode("Output", "value", [draft])
    assembly = DocumentWriter([output])
    inference = Inference(assembly.document, [((assembly.ids[output],), "")], "cpu")
    feeds = {assembly.names[draft]: given[draft] for draft in inputs}
    (result,) = inference.run(inference.feeds(feeds))
    return np.asarray(result)
