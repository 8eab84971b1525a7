"""One ONNX operator as its converter sees it, and the table of converters."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import onnx
from onnx import helper

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.onnx_import.assembly import evaluated
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.model_file import STANDARD_DOMAINS, read_tensor
from gradloom.core.exchange.onnx_import.values import (
    DraftNode,
    Length,
    Operand,
    StaticValue,
    UnsupportedError,
    fixed,
)

ML_DOMAIN = "ai.onnx.ml"


@dataclass
class ValueScope:
    """The values of one ONNX graph, and what holds for the whole model."""

    builder: DraftBuilder
    opset: int
    folder: Path | None
    values: dict[str, Operand] = field(default_factory=dict)
    readers: Counter[str] = field(default_factory=Counter)
    given: dict[DraftNode, Array] = field(default_factory=dict)
    """The arrays that Inputs are about to be fed, which may serve as constants."""
    makers: dict[str, onnx.NodeProto] = field(default_factory=dict)
    """The operator that gave each value."""


class Operation:
    """One ONNX node, with its operands and attributes."""

    def __init__(self, node: onnx.NodeProto, scope: ValueScope) -> None:
        self.node, self.scope, self.opset = node, scope, scope.opset
        self.operands = [scope.values[name] for name in node.input if name]
        self.unread = {attribute.name for attribute in node.attribute}
        """An attribute that no converter looked at could change the result."""

    def __getitem__(self, index: int) -> Operand:
        if not self.has(index):
            raise UnsupportedError(f"it lacks its input {index + 1}")
        return self.scope.values[self.node.input[index]]

    def has(self, index: int) -> bool:
        return index < len(self.node.input) and bool(self.node.input[index])

    def gives(self, index: int) -> bool:
        return index < len(self.node.output) and self.scope.readers[self.node.output[index]] > 0

    def owns(self, index: int) -> bool:
        """Whether nothing else reads this input."""
        return self.scope.readers[self.node.input[index]] == 1

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                if isinstance(value, onnx.TensorProto):
                    return read_tensor(value, self.scope.folder)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def number(self, name: str, default: float) -> float:
        """A float attribute in its shortest decimal form: 1e-05, not 9.99999974e-06."""
        return float(f"{self.get(name, default):.7g}")

    def is_known(self, index: int) -> bool:
        return isinstance(self[index], StaticValue) or self[index] in self.scope.given

    def is_constant(self, index: int) -> bool:
        """Whether an input is absent, or does not depend on what is fed."""
        try:
            return not self.has(index) or not self.known(index).varies
        except UnsupportedError:
            return False

    def known(self, index: int) -> StaticValue:
        operand = self[index]
        if isinstance(operand, StaticValue):
            return operand
        if operand in self.scope.given:
            return StaticValue.of(self.scope.given[operand])
        if (array := evaluated(operand, self.scope.given)) is not None:
            return StaticValue.of(array)
        name = self.node.input[index]
        raise UnsupportedError(f"its input {name!r:.80} is computed, and must be a constant")

    def array(self, index: int) -> Array:
        return self.known(index).array

    def lengths(self, index: int, attribute: str = "") -> list[Length]:
        """A list that is an input, or in older opsets an attribute. Empty if it is neither."""
        return self.known(index).as_lengths() if self.has(index) else self.get(attribute, [])

    def integers(self, index: int, attribute: str = "") -> list[int]:
        return [fixed(length) for length in self.lengths(index, attribute)]


Converter: TypeAlias = Callable[[DraftBuilder, Operation], Operand | Sequence[Operand]]
CONVERTERS: dict[str, Converter] = {}
"""By `qualified_name`."""


def qualified_name(node: onnx.NodeProto) -> str:
    """An operator's name, after its domain unless that is the standard one."""
    return str(node.op_type) if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def converts(*operators: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(operators, converter))
        return converter

    return register
