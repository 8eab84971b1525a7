"""The base class of optimizers and schedules: a named record of numbers, each in its range."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Real
from typing import NamedTuple

from gradloom.core.base.errors import DataError


class Allowed(NamedTuple):
    """A setting's range within the finite numbers from 0 up, and the words for it."""

    wording: str
    holds: Callable[[float], bool]


@dataclass(frozen=True)
class NumericSettings(ABC):
    def __post_init__(self) -> None:
        for field in fields(self):
            value, allowed = getattr(self, field.name), self._allowed(field.name)
            if not _is_finite_and_not_negative(value) or not allowed.holds(float(value)):
                raise DataError(
                    f"{self.name}'s {field.name} must be a number {allowed.wording}, "
                    f"not {value!r:.80}."
                )
            object.__setattr__(self, field.name, float(value))

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def _allowed(self, setting: str) -> Allowed: ...


def _is_finite_and_not_negative(value: object) -> bool:
    if not isinstance(value, Real) or isinstance(value, bool):
        return False
    try:
        return 0 <= float(value) < math.inf
    except OverflowError:  # an int beyond every float
        return False
