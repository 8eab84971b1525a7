"""What the losses that a run logs anyway say of it. A dearer check is made only if they hint."""

import math
from collections import deque

from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text

_LATEST_STEPS = 4
_CALM_RISE, _CLEAR_FALL = 0.5, 1 / 3
"""Shares of the first loss."""


class LossTrend:
    """A run's first loss, and the latest few after it. Until there are some, nothing holds."""

    def __init__(self) -> None:
        self._first = math.nan
        self._latest: deque[float] = deque(maxlen=_LATEST_STEPS)

    def add(self, losses: Array) -> None:
        if len(losses) and math.isnan(self._first):
            self._first, losses = float(losses[0]), losses[1:]
        self._latest.extend(losses[-_LATEST_STEPS:].tolist())

    @property
    def is_calm(self) -> bool:
        return self.is_like_first(self.mean)

    @property
    def has_fallen(self) -> bool:
        return self.mean < self._first - _CLEAR_FALL * abs(self._first)

    @property
    def figures(self) -> str:
        """A clause on where the loss went."""
        first, last = amount_text(self._first), amount_text(self._latest[-1])
        return f"the loss went from {first} to {last}" if first != last else f"the loss is {last}"

    def is_like_first(self, loss: float) -> bool:
        """Whether a loss is at most a little above the first."""
        return loss <= self._first + _CALM_RISE * abs(self._first)

    @property
    def mean(self) -> float:
        """Of the latest."""
        return sum(self._latest) / len(self._latest) if self._latest else math.nan
