"""What a back end asks of the planner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    fuses: bool = True
    """Whether to merge instructions. That changes no result."""
    most_parts: int = 16
    """A long sum is cut into up to so many, to be worked on side by side and then added up.

    It does not follow the number of threads, so that results do not either.
    """
