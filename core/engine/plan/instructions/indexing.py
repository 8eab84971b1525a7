"""Instructions that follow indices which come from data."""

from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class Take(Instruction):
    """out[o, i, :] = source[o, indices[i], :]."""

    out: View
    source: View
    indices: View
    fault: int


@dataclass(frozen=True)
class AddAt(Instruction):
    """out[o, indices[i], :] += source[o, i, :], in the order of i. Bad indices are skipped."""

    out: View
    source: View
    indices: View


@dataclass(frozen=True)
class PutRow(Instruction):
    """out[index, :] = source."""

    out: View
    source: View
    index: View
    fault: int
