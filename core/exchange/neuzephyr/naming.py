"""Nodes' names, listed in messages."""

from collections.abc import Sequence

_MOST_LISTED = 12


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    shown = ", ".join(f"'{name}'" for name in names[:_MOST_LISTED])
    return f"{shown} and {more:,} more" if more > 0 else shown
