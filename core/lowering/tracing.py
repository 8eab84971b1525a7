"""Runs one node's expansion by itself, to see the primitives that it is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.storage import AxisOrder, Variable
from gradloom.core.ir.program import Op, Value, live_ops
from gradloom.core.ir.types import Shape, TensorType
from gradloom.core.nodes.declaration import NodeBuilder
from gradloom.core.nodes.initializers import Initializer


@dataclass(frozen=True)
class Stored:
    """The key of a traced layer's own tensor."""

    part: str
    init: str
    trainable: bool


@dataclass(frozen=True)
class Trace:
    """The primitives of one node, from its arguments to its result."""

    arguments: list[Value]
    ops: list[Op]
    result: Value
    obstacle: str | None
    """What the layer does that ordinary nodes cannot."""


def trace(node: NodeRecord, operands: Sequence[TensorType]) -> Trace:
    """Trace a node in training mode. It must take and give tensors, and work on these."""
    assert node.declaration is not None
    tracer = _Tracer()
    arguments = [Value(operand, tracer) for operand in operands]
    result = node.declaration.expand(tracer, *arguments, **node.settings)
    assert isinstance(result, Value)
    return Trace(arguments, live_ops(tracer.ops, [result]), result, tracer.obstacle)


class _Tracer(NodeBuilder):
    training = True
    obstacle: str | None = None

    def parameter(
        self,
        part: str,
        tensor: TensorType,
        initializer: Initializer,
        trainable: bool,
        order: AxisOrder = None,
    ) -> Value:
        return self.read(Variable(Stored(part, initializer.scheme, trainable), tensor))

    def statistic(self, part: str, tensor: TensorType, initializer: Initializer) -> Value:
        self.obstacle = "it keeps statistics of its data, which ordinary nodes cannot"
        return self.parameter(part, tensor, initializer, trainable=False)

    def record(self, part: str, value: Value) -> None:
        """Ignore the next statistics, which are no part of the result."""

    def random_key(self) -> Value:
        self.obstacle = "it draws random numbers in training alone, which ordinary nodes cannot"
        return self.constant(0, "uint64")

    def resolve(self, shape: Shape) -> Shape:
        return shape

    def _not_in_a_layer(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("A layer is neither fed nor called, and calls nothing.")

    fed = argument = call = _not_in_a_layer
