"""The verdict on a run: how its model compares with guessing, on seen and on held-out rows."""

from dataclasses import dataclass
from typing import Literal

VerdictKind = Literal[
    "learned", "learned little", "did not learn", "overfits", "too good to trust", "too short"
]

FEWEST_STEPS = 20
"""Fewer, over all of a model's training, are too few to fail in."""


@dataclass(frozen=True)
class Verdict:
    """What a run came to."""

    kind: VerdictKind
    message: str
    """A few sentences, with the figures that it rests on."""
    offers_threshold: bool = False
    """Whether one of two classes is rare, so that a decision threshold is worth choosing."""

    @property
    def is_bad(self) -> bool:
        """Whether the doctor should be offered."""
        return self.kind not in ("learned", "too short")
