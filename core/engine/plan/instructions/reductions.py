"""Instructions that reduce an axis."""

from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class Reduce(Instruction):
    """Reduces a source of (outer, length, inner) into (outer, inner) with a binary formula."""

    formula: str
    out: View
    source: View


@dataclass(frozen=True)
class ArgReduce(Reduce):
    """Finds the position along `length` whose element the formula prefers to all before it."""
