"""A document together with what has been worked out about it: its types and its last pass."""

from dataclasses import replace

import numpy as np

from gradloom.core.api.structure import Structure
from gradloom.core.base.errors import GraphError
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import leaf_gradient
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.trees import map_tree
from gradloom.core.training.passes import Passes
from gradloom.core.training.reports import PassResult

_NOTHING = PassResult({}, {}, {}, {})


class Worksheet:
    """The state that a ComputeGraph shares with its Subgraphs and Nodes."""

    def __init__(self, document: Document, device: str) -> None:
        self.document = document
        self.passes = Passes(device)
        self._structures: dict[GraphModel, Structure] = {}
        self._shown = _NOTHING
        self._shown_at: object = None
        self._current: tuple[bool, int] | None = None
        """The mode and the random draw of the forward pass that `backward` may follow."""

    def structure(self, graph: GraphModel) -> Structure:
        known = self._structures.get(graph)
        if known is None or known.revision != graph.revision:
            known = self._structures[graph] = Structure(self.document, graph)
        return known

    @property
    def shown(self) -> PassResult:
        """The last pass, until an edit makes its numbers meaningless. An update keeps them."""
        return self._shown if self._shown_at == self._revision else _NOTHING

    def forward(self, training: bool) -> None:
        document, progress = self.document, self.document.progress
        result = self.passes.forward(document, training=training)
        with document.journal.transaction():
            document.values.put_all(result.statistics)
            document.progress = replace(progress, draws=progress.draws + result.is_random)
        self._current = training, progress.draws
        self._show(result)

    def backward(self) -> None:
        if self._current is None or self.shown is _NOTHING:
            raise GraphError(
                "backward() needs a current forward pass. Call forward() first, and again after "
                "any edit, set_input or update."
            )
        training, draw = self._current
        result = self.passes.backward(self.document, training=training, draw=draw)
        leaves = self.structure(self.document.graph).lowered.leaves
        with self.document.journal.transaction():
            for key, gradient in result.leaf_gradients.items():
                earlier = leaf_gradient(self.document, leaves[key]) if key in leaves else None
                with np.errstate(all="ignore"):
                    total = gradient if earlier is None else np.asarray(earlier + gradient)
                self.document.gradients.put(key, total)
        self._show(result)

    def zero_grad(self) -> None:
        gradients = self.document.gradients
        with self.document.journal.transaction():
            gradients.put_all({key: np.zeros_like(array) for key, array in gradients.items()})
        zeros = {
            path: map_tree(lambda array: None if array is None else np.zeros_like(array), tree)
            for path, tree in self.shown.gradients.items()
        }
        self._shown = replace(self._shown, gradients=zeros)

    def update(self, optimizer: Optimizer) -> None:
        leaves, shown = self.structure(self.document.graph).leaves(), self.shown
        self.document.adopt(self.passes.update(self.document, leaves, optimizer))
        self._current = None
        self._show(shown)

    @property
    def _revision(self) -> object:
        return self.document.graph.revision, self.document.values.revision

    def _show(self, result: PassResult) -> None:
        self._shown, self._shown_at = result, self._revision
