"""Instructions that check values and repeat others."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class Assert(Instruction):
    """Reports a fault if any of these bools is true."""

    violations: View
    fault: int


@dataclass(frozen=True)
class Repeat(Instruction):
    """Runs `test`, then `body` if the bool `goes_on` holds and nothing has faulted, and so on."""

    goes_on: View
    carried: tuple[View, ...]
    """What the body writes that must outlive an iteration."""
    captured: tuple[View, ...]
    """What it reads from outside."""
    test: Sequence[Instruction]
    body: Sequence[Instruction]
    trips: int | None
    """The number of iterations, if it is known; `test` may then be left out."""
