"""The settings that a sweep varies, and the values that each may take."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple


class Knob(NamedTuple):
    node_id: int | None
    """None for a training setting."""
    setting: str


@dataclass(frozen=True)
class Span:
    """Both ends are included. Whole ends give whole numbers."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]


Variation = Span | Choices


def variation_text(variation: Variation) -> str:
    """What `parse_variation` reads back."""
    if isinstance(variation, Span):
        return f"{variation.low}:{variation.high}" + ":log" * variation.log
    return ",".join(map(value_text, variation.values))


def value_text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(value_text, value))}]"
    if isinstance(value, str) and not re.fullmatch(r'[^\s,:"()\[\]]+', value):
        return '"' + value.replace('"', '""') + '"'
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
