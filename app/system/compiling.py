"""Joins the engine's rounds of compiling into one progress bar."""

import math
import time

_USUAL_KERNELS = 26
"""About as many as a first run compiles."""
_RESERVE = 2
"""So many kernels' worth of the bar are always kept for a later round."""


class CompileProgress:
    """A share that only grows.

    A run compiles in rounds, one for each plan, and no round knows what the next will need. So each
    kernel takes its part of what is left of the bar, with room kept for those that usually follow.
    """

    def __init__(self, pause: float = math.inf) -> None:
        """A round that begins after `pause` seconds of quiet is another wait, with its own bar."""
        self.share = 0.0
        self._pause = pause
        self._compiled = 0
        self._last_news = time.monotonic()

    def update(self, done: int, total: int) -> None:
        """Take the news that `done` of a round's `total` kernels are ready."""
        now = time.monotonic()
        if done:
            left = max(total - done + _RESERVE, _USUAL_KERNELS - self._compiled - 1)
            self.share += (1 - self.share) / (left + 1)
            self._compiled += 1
        elif now - self._last_news > self._pause:
            self.share, self._compiled = 0.0, 0
        self._last_news = now

    @property
    def percent(self) -> int:
        return min(int(100 * self.share), 99)
