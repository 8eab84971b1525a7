"""Primitives that read and write the tensors which outlive one run of a program."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gradloom.core.base.dtypes import Array
from gradloom.core.ir.program import NonDifferentiable
from gradloom.core.ir.types import TensorType

AxisOrder: TypeAlias = tuple[int, ...] | None
"""A tensor's axes from the slowest-moving in memory to the fastest. None is row-major."""


@dataclass(frozen=True, slots=True)
class Variable:
    """A tensor that the engine keeps between runs: a weight, a moment, a fed array."""

    key: Hashable
    type: TensorType
    order: AxisOrder = None
    """How it lies in the engine's memory, which only affects speed."""
    _hash: int = field(init=False, repr=False, compare=False)
    """It is the key of every read and write."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash((self.key, self.type.shape, self.type.dtype)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.key, self.type, self.order)  # another process hashes text otherwise


@dataclass(frozen=True)
class Read(NonDifferentiable):
    variable: Variable

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (self.variable.type,)


@dataclass(frozen=True, eq=False)
class Constant(NonDifferentiable):
    array: Array
    dtype: str | None

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (TensorType(self.array.shape, self.dtype),)


class Effect(NonDifferentiable):
    """Changes variables in place. A `Read` is an alias, so effects go after the last reader."""

    has_effect = True

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return ()


@dataclass(frozen=True)
class Assign(Effect):
    """[value]: overwrite the variable."""

    variable: Variable


@dataclass(frozen=True)
class AssignRow(Effect):
    """[row, value]: overwrite one row of a row-major variable."""

    variable: Variable


@dataclass(frozen=True)
class OptimizerStep(Effect):
    """[gradient, coefficients]: update a weight and its moments by an optimizer's rule."""

    rule: str
    weight: Variable
    moments: tuple[Variable, ...]
