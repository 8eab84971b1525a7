"""What an ONNX value is during import: known beforehand, or the result of a node.

Shapes are worked out twice, with two trial lengths for each named axis. A length that comes out
the same both times is fixed, and shape arithmetic is plain arithmetic on both trials.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradloom.core.base.dtypes import Array

TRIALS = (0, 1)
_SERIALS = count()


class UnsupportedError(Exception):
    """Why an operator cannot become nodes."""


class DynamicLength(NamedTuple):
    """A length that depends on a named axis, as it is in each trial."""

    first: int
    second: int


Length: TypeAlias = int | DynamicLength
Module: TypeAlias = tuple[str, ...]
"""A part of the original model, such as ('encoder', 'layer', '0')."""


def length_of(first: int, second: int) -> Length:
    return first if first == second else DynamicLength(first, second)


def in_trial(shape: Sequence[Length], trial: int) -> tuple[int, ...]:
    return tuple(n[trial] if isinstance(n, DynamicLength) else n for n in shape)


def fixed(length: Length) -> int:
    if isinstance(length, DynamicLength):
        raise UnsupportedError("it needs a fixed length where the model has a varying one")
    return length


@dataclass(eq=False)
class DraftNode:
    """A node that is not in the document yet. Only those that an output needs get there."""

    type: str
    name: str
    parents: Sequence["DraftNode"] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    tensors: Mapping[str, Array] = field(default_factory=dict)
    dtype: str | None = None
    lengths: tuple[Length, ...] | None = None
    """None after a placeholder whose result cannot be foreseen."""
    before_batch: int = 1
    """Where a freed batch axis is merged with others, the product of those that come first."""
    refusal: str | None = None
    """Why it is a placeholder."""
    subgraphs: Mapping[str, Sequence["DraftNode"]] = field(default_factory=dict)
    """By the setting that names each: its Arguments and Outputs."""
    module: Module | None = None
    """None if its operator does not tell."""
    serial: int = field(default_factory=_SERIALS.__next__)

    @property
    def shape(self) -> tuple[Length, ...]:
        if self.lengths is None:
            raise UnsupportedError("it needs the shape of a placeholder's result")
        return self.lengths


@dataclass(eq=False)
class StaticValue:
    """A tensor that does not depend on the inputs' values."""

    trials: tuple[Array, Array]
    name: str = "constant"
    is_weight: bool = False
    draft: DraftNode | None = None
    """The node that holds it, once one is needed."""

    @classmethod
    def of(cls, values: object, name: str = "constant", is_weight: bool = False) -> "StaticValue":
        array = np.asarray(values)
        return cls((array, array), name, is_weight)

    @property
    def varies(self) -> bool:
        first, second = self.trials
        return first is not second and first.tobytes() != second.tobytes()

    @property
    def array(self) -> Array:
        if self.varies:
            raise UnsupportedError("it needs fixed numbers where the model has a varying length")
        return self.trials[0]

    @property
    def dtype(self) -> str:
        return self.trials[0].dtype.name

    @property
    def shape(self) -> tuple[Length, ...]:
        return self.trials[0].shape

    def as_lengths(self) -> list[Length]:
        first, second = (array.ravel() for array in self.trials)
        return [length_of(int(a), int(b)) for a, b in zip(first, second, strict=True)]


Operand: TypeAlias = DraftNode | StaticValue
