"""Expands one node type inside another."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import flatten, map_tree
from gradloom.core.ir.types import Shape
from gradloom.core.nodes.declaration import InnerNode, NodeBuilder, NodeType, Result


def expand_inner(
    b: NodeBuilder,
    declared: NodeType,
    name: str,
    number: int,
    operands: Sequence[Value],
    settings: Mapping[str, Any],
) -> Result:
    """`name` and `number` are its own among the outer node's inner ones."""
    view, start = _InnerBuilder(b, name, number), len(b.ops)
    result = declared.expand(cast(NodeBuilder, view), *operands, **settings)
    b.paddings.follow(b.ops[start:])
    # It may have handed on an operand, as Dropout does outside training.
    result = map_tree(lambda v: b.paddings.mark(b.alias(v), *b.paddings.of(v)), result)
    settled = {**settings, **view.inferred}
    inner = InnerNode(declared.name, name, operands, settled, view.stored, result)
    b.inner_nodes.update(dict.fromkeys(flatten(result), inner))
    return result


class _InnerBuilder:
    """The outer node's builder, in which an inner one has tensors and noise of its own."""

    def __init__(self, outer: NodeBuilder, name: str, number: int) -> None:
        self._outer, self._name, self._number = outer, name, number
        self.stored: dict[str, Value] = {}
        self.inferred: dict[str, object] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._outer, name)

    def parameter(self, part: str, *details: Any, **more: Any) -> Value:
        self.stored[part] = self._outer.parameter(self._own(part), *details, **more)
        return self.stored[part]

    def statistic(self, part: str, *details: Any) -> Value:
        self.stored[part] = self._outer.statistic(self._own(part), *details)
        return self.stored[part]

    def record(self, part: str, value: Value) -> None:
        self._outer.record(self._own(part), value)

    def random_key(self) -> Value:
        return self._outer.apply("scramble", self._outer.random_key(), self._number)

    def infer_setting(self, name: str, value: object) -> None:
        self.inferred[name] = value

    def declared_shapes(self) -> list[Shape]:
        return []

    def _own(self, part: str) -> str:
        return f"{self._name}_{part}" if part else self._name
