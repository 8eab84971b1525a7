"""Instructions for softmax and cross-entropy along rows."""

from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class SoftmaxRows(Instruction):
    out: View
    logits: View
    log: bool


@dataclass(frozen=True)
class CrossEntropyRows(Instruction):
    out: View
    logits: View
    labels: View
    fault: int
    """The row of the fault table in which to report a bad value."""


@dataclass(frozen=True)
class CrossEntropyGradientRows(Instruction):
    out: View
    logits: View
    labels: View
    upstream: View
