"""A program is a list of operations in running order, each applying a primitive to values."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

from gradloom.core.ir.types import Shape, TensorType

Operand: TypeAlias = "Value | float"


class SupportsApply(Protocol):
    """What a Value's operators need of the Builder."""

    def apply(self, name: str, *operands: Operand) -> Value: ...


@dataclass(frozen=True, slots=True)
class Origin:
    """The user's node that an operation came from."""

    path: tuple[int, ...]
    """Its id, after those of the Calls and Whiles that lead to it."""
    name: str
    """Inside a subgraph, like 'call/inner'."""


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """One tensor of a program. Arithmetic on it appends operations to its builder."""

    type: TensorType
    builder: SupportsApply

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def dtype(self) -> str | None:
        return self.type.dtype

    def __neg__(self) -> Value:
        return self.builder.apply("negate", self)

    def __add__(self, other: Operand) -> Value:
        return self.builder.apply("add", self, other)

    def __radd__(self, other: float) -> Value:
        return self.builder.apply("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return self.builder.apply("subtract", self, other)

    def __rsub__(self, other: float) -> Value:
        return self.builder.apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.builder.apply("multiply", self, other)

    def __rmul__(self, other: float) -> Value:
        return self.builder.apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return self.builder.apply("divide", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return self.builder.apply("divide", other, self)

    def __lt__(self, other: Operand) -> Value:
        return self.builder.apply("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return self.builder.apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.builder.apply("less", other, self)

    def __ge__(self, other: Operand) -> Value:
        return self.builder.apply("less_equal", other, self)


@dataclass(eq=False, slots=True)
class Op:
    primitive: Primitive
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    origin: Origin | None

    @property
    def result(self) -> Value:
        return self.results[0]


@dataclass(frozen=True)
class Program:
    ops: Sequence[Op]
    outputs: Mapping[Hashable, Value]
    frozen: frozenset[Any] = frozenset()
    """Variables that seldom change between runs. Work on them alone is redone only if they do."""


class Primitive:
    """An operation's settings and rules. Subclasses are frozen dataclasses.

    Each derives from NonDifferentiable, or from a class in `differentiate` with a gradient rule.
    mypy holds them to the abstract methods. `ABC` would slow down every pass's `isinstance`.
    """

    has_effect: ClassVar[bool] = False

    @abstractmethod
    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        """What the operation yields. Raises ShapeError or DtypeError."""

    @abstractmethod
    def gradient_paths(self, op: Op) -> Sequence[tuple[Value, Value]]:
        """Each (operand, result) pair between which a gradient can flow."""


class NonDifferentiable(Primitive):
    """A primitive that no gradient crosses."""

    def gradient_paths(self, op: Op) -> Sequence[tuple[Value, Value]]:
        return ()


def live_ops(ops: Sequence[Op], outputs: Sequence[Value]) -> list[Op]:
    """The operations that an output or an effect depends on, in order."""
    needed = set(outputs)
    kept = []
    for op in reversed(ops):
        if op.primitive.has_effect or not needed.isdisjoint(op.results):
            needed.update(op.operands)
            kept.append(op)
    return kept[::-1]
