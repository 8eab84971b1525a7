"""Nodes' names, made unique and listed in messages."""

from collections.abc import Sequence
from itertools import chain, count

_MOST_LISTED = 12


def free_name(wanted: str, taken: set[str]) -> str:
    """It is added to `taken`."""
    numbered = (f"{wanted}_{number}" for number in count(2))
    name = next(name for name in chain([wanted], numbered) if name not in taken)
    taken.add(name)
    return name


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    shown = ", ".join(f"'{name}'" for name in names[:_MOST_LISTED])
    return f"{shown} and {more:,} more" if more > 0 else shown
