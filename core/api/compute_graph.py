"""ComputeGraph: a graph that can be run and saved."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from gradloom.core.analysis import Finding
from gradloom.core.api.editing import EditableGraph, NodeLike
from gradloom.core.api.node import Node
from gradloom.core.api.predicting import KeptPlans
from gradloom.core.api.runner import Runner
from gradloom.core.api.worksheet import Worksheet
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, GraphError
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.data.starter.suiting import suit_settings, use_bundled
from gradloom.core.document.curves import Curves
from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord
from gradloom.core.document.sources import BundledData
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.threshold_choice import set_threshold
from gradloom.core.training.inference.frozen_graph import Inference


class LastFit(NamedTuple):
    """What `evaluate` needs of a call of `fit`. No file holds it."""

    settings: TrainingSettings
    """Folds train by them."""
    arrays: Mapping[int, Array] | None
    """By Input id, if they are small. The baselines learn from them."""


class ComputeGraph(EditableGraph):
    """Named nodes and a roster of edges. It may be incomplete; `analyze` says what is wrong.

    `seed` gives the starting weights. `device` is "cpu", "cuda", or "auto", which takes a working
    GPU unless the graph is too small to gain from one.
    """

    def __init__(self, device: str = "auto", seed: int = 0) -> None:
        self._open(Document(seed), device)

    def _open(self, document: Document, device: str) -> None:
        super().__init__(Worksheet(document, device), document.graph)
        self._kept_plans = KeptPlans(document, self.device)
        self._last_fit: LastFit | None = None

    @classmethod
    def _around(cls, document: Document, device: str) -> Self:
        graph = cls.__new__(cls)
        graph._open(document, device)
        return graph

    @property
    def device(self) -> str:
        return self._worksheet.passes.device

    @property
    def threshold(self) -> float | None:
        """The probability from which the positive one of two classes is predicted, or None."""
        threshold = self._document.threshold
        return None if threshold is None else threshold.probability

    @threshold.setter
    def threshold(self, probability: float | None) -> None:
        if probability is None:
            self._document.threshold = None
        else:
            set_threshold(self._document, probability)

    def use_data(self, name: str, noise: float | None = None, rows: int | None = None) -> None:
        """Take a bundled set such as "moons" as the data, for `fit(graph, None, ...)`.

        The Inputs are fitted to it, and `save` keeps it. `noise` is a standard deviation.
        """
        if not isinstance(name, str):
            raise DataError(f"use_data takes a set's name, such as 'moons', not {name!r:.80}.")
        suit_settings(
            self._document, None, use_bundled(self._document, BundledData(name, noise, rows))
        )

    def copy(self) -> Self:
        """An independent graph with the same nodes, values and training state."""
        copy = self._around(self._document.copy(), self.device)
        copy._last_fit = self._last_fit
        return copy

    def __getstate__(self) -> tuple[Document, str, list[RunRecord], Curves]:
        document = self._document  # which leaves its history out of a pickle
        return document.copy(), self.device, list(document.runs.values()), document.curves

    def __setstate__(self, state: tuple[Document, str, list[RunRecord], Curves]) -> None:
        document, device, runs, curves = state
        document.curves = curves
        document.runs.put_all({run.id: run for run in runs})
        self._open(document, device)

    # Findings

    def apply_fix(self, finding: Finding) -> None:
        """Make the edit that a finding of this graph offers."""
        if not isinstance(finding, Finding) or finding.fix is None:
            raise GraphError(f"{finding!r:.80} offers no fix.")
        finding.fix.apply_to(self._document)

    def mute(self, node: NodeLike, code: str, muted: bool = True) -> None:
        """Leave out a node's warnings and infos of one code. The file remembers it."""
        self._document.mute(self[node]._record.id, code, muted)

    # Running

    def forward(self, training: bool = True) -> None:
        """Compute every node that can be computed."""
        self._worksheet.forward(bool(training))

    def backward(self) -> None:
        """Differentiate the sum of all losses, or a lone Output. Leaf gradients add up."""
        self._worksheet.backward()

    def zero_grad(self) -> None:
        self._worksheet.zero_grad()

    def update(self, optimizer: Optimizer) -> None:
        """Take one optimizer step along the leaf gradients."""
        if not isinstance(optimizer, Optimizer):
            raise DataError(f"update needs an optimizer such as SGD(0.01), not {optimizer!r:.80}.")
        self._worksheet.update(optimizer)

    def get_loss(self) -> float:
        """The sum of all losses in the last forward pass."""
        losses = self._graph.losses()
        if not losses:
            raise GraphError("The graph has no loss.")
        return sum(float(self._computed(self._node(loss.id))) for loss in losses)

    def get_output(self) -> Any:
        return self._computed(self.get_output_node())

    def get_output_node(self) -> Node:
        """The first Output, or without one the first loss's prediction."""
        if (node := self._graph.output_node()) is not None:
            return self._node(node.id)
        raise GraphError("The graph has no Output, and no loss with a prediction wired to it.")

    def compile(
        self,
        outputs: Iterable[NodeLike] | NodeLike,
        traced: Iterable[NodeLike] | NodeLike = (),
        device: str = "auto",
    ) -> Runner:
        """Freeze the graph as it is now, to compute these nodes in inference mode."""
        returned, watched = self._each(outputs), self._each(traced)
        wanted = [((*node._path[:-1], node._record.id), node._part) for node in returned + watched]
        device = self.device if device == "auto" else device
        inference = Inference(self._document, wanted, device)
        inference.require_trained()
        return Runner(inference, len(returned))

    def _each(self, nodes: Iterable[NodeLike] | NodeLike) -> list[Node]:
        if isinstance(nodes, Node | str) or not isinstance(nodes, Iterable):
            return [self[nodes]]
        return [self[node] for node in nodes]

    # Files

    def save(self, path: str | os.PathLike[str]) -> None:
        from gradloom.core.formats.document_file import save_document

        save_document(self._document, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """Open a Gradloom, ONNX or NeuZephyr file, or an example such as "example:digits".

        A pretrained model is its folder, or "hf:OWNER/NAME", which is downloaded the first time.
        What an import assumed, or found amiss, comes as warnings.
        """
        from gradloom.core.exchange.files import open_model

        opened = open_model(path)
        for note in opened.notes:
            warnings.warn(note, stacklevel=2)
        return cls._around(opened.document, device)

    def _computed(self, node: Node) -> Any:
        if (value := node.value) is None:
            raise GraphError(f"'{node.name}' has no value yet. Call forward() first.", [node.name])
        return value
