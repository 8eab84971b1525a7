"""What every starter is built with: a chain of nodes, the width of its layers, and its head."""

import math
from collections.abc import Sequence
from typing import Any

from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.tasks import TASKS


class Chain:
    """A builder that adds each node after the last."""

    def __init__(self, document: Document, name: str, settings: dict[str, Any]) -> None:
        self._graph = document.graph
        self.first = self.last = self._graph.add_node("Input", name, settings).id

    def add(self, type_name: str, name: str, **settings: Any) -> None:
        node = self._graph.add_node(type_name, name, settings)
        self._graph.connect(self.last, node.id, 0)
        self.last = node.id

    def combine(self, type_name: str, name: str, other: int) -> None:
        self.add(type_name, name)
        self._graph.connect(other, self.last, 1)

    def join(self, name: str, *others: int) -> None:
        """Put the features of other nodes beside the last one's."""
        self.add("Concat", name, axis=1)
        for port, other in enumerate(others, 1):
            self._graph.connect(other, self.last, port)

    def scale(self, name: str, factors: Sequence[float]) -> None:
        """Multiply by one factor for each place along the last axis."""
        rounded = [float(f"{factor:.3g}") for factor in factors]
        if len(set(rounded)) == 1:
            self.add("ScalarMul", name, scalar=rounded[0])
        else:
            constant = self._graph.add_node("Constant", f"{name}_factors", {"value": rounded})
            self.combine("Mul", name, constant.id)

    def add_hidden(self, name: str, units: int) -> None:
        self.add("Dense", name, units=units)
        self.add("ReLU", f"{name}_relu")


def layer_width(rows: int) -> int:
    return 32 if rows < 1000 else 64 if rows < 20_000 else 128


def add_head(chain: Chain, summary: DataSummary) -> None:
    if TASKS[summary.task].predicts_classes:
        chain.add("Dense", "scores", units=summary.classes)
        return
    chain.add("Dense", "estimate", units=math.prod(summary.target_shape))
    if len(summary.target_shape) > 1:
        chain.add("Reshape", "reshape", shape=(-1, *summary.target_shape))
