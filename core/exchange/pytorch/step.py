"""What the translation of one node reads, and where it writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.exchange.pytorch.spelling import Code, Namespace, literal
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Dim, Shape
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.nodes.padding import Padding, sequence_padding


class Operand(Code):
    """The expression for a tensor, along with its type."""

    shape: Shape
    dtype: str
    paddings: Sequence[Padding] = ()

    @classmethod
    def of(cls, expression: str, value: Value, paddings: Sequence[Padding] = ()) -> "Operand":
        operand = cls(expression)
        operand.shape, operand.dtype = value.shape, value.dtype or "float32"
        operand.paddings = paddings
        return operand

    def spelled(self, expression: str) -> "Operand":
        """Another tensor of its type."""
        operand = Operand(expression)
        operand.shape, operand.dtype = self.shape, self.dtype
        return operand

    def padding(self, axis: int = 1) -> Padding | None:
        return sequence_padding(self.paddings, axis)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def as_index(self) -> Code:
        return self if self.dtype == "int64" else Code(f"{self}.long()")

    def number(self, value: float) -> Code:
        """A number to combine with it. A float would turn a tensor of integers into floats."""
        is_plain = not self.is_float or (float(value).is_integer() and 0 < abs(value) < 1e6)
        return Code(literal(int(value) if is_plain else value))


@dataclass(frozen=True)
class Weight:
    """An entry of the state dict: a stored tensor in PyTorch's layout, or a fixed one."""

    source: Leaf | Array
    arrange: Callable[[Array], Array] = lambda array: array


@dataclass
class NodeStep:
    """One node as it is being translated.

    A translation takes this, the node's operands and its settings, and gives an expression.
    """

    name: str
    leaves: Mapping[str, Leaf]
    variables: Namespace
    attributes: Namespace
    length: Callable[[Dim], Code]
    """Gives the expression for an axis length, which may be a name."""
    device: Code | None
    """Where new tensors belong."""
    kept: Callable[[Padding], Code]
    """Gives the expression for (batch, steps), which is False at the padding."""
    draws: bool = False
    """Whether it is a generator's noise, which is drawn outside training too."""
    setup: list[str] = field(default_factory=list)
    """Statements for `__init__`."""
    before: list[str] = field(default_factory=list)
    """Statements that the expression needs."""
    weights: dict[str, Weight] = field(default_factory=dict)
    """By their keys in the enclosing module's state dict."""

    def hold(self, member: str, weights: Mapping[str, Weight] | None = None) -> Code:
        """Make a layer or a parameter an attribute of the module."""
        attribute = self.attributes.claim(self.name)
        is_frozen = any(leaf.role == "frozen" for leaf in self.leaves.values())
        self.setup.append(f"self.{attribute} = {member}{'.requires_grad_(False)' * is_frozen}")
        for key, weight in (weights or {}).items():
            self.weights[f"{attribute}.{key}".rstrip(".")] = weight
        return Code(f"self.{attribute}")

    def lengths(self, shape: Sequence[Dim]) -> list[Code]:
        return [self.length(length) for length in shape]


Translation = Callable[..., str]
