"""The settings that a sweep varies, and the values that each may take."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple


class Hyperparameter(NamedTuple):
    """A setting of a node, or of training, that a sweep can vary."""

    node_id: int | None
    """None for a training setting."""
    setting: str


@dataclass(frozen=True)
class RangeDistribution:
    """A range of numbers with both ends included. Whole ends give whole numbers."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class CategoricalDistribution:
    """A choice among listed values."""

    values: tuple[Any, ...]


Distribution = RangeDistribution | CategoricalDistribution


def distribution_text(distribution: Distribution) -> str:
    """The text that `parse_distribution` reads back."""
    if isinstance(distribution, RangeDistribution):
        return f"{distribution.low}:{distribution.high}" + ":log" * distribution.log
    return ",".join(map(value_text, distribution.values))


def value_text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(value_text, value))}]"
    if isinstance(value, str) and not re.fullmatch(r'[^\s,:"()\[\]]+', value):
        return '"' + value.replace('"', '""') + '"'
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
