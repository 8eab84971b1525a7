"""Instruction selection for depthwise convolutions and their gradients."""

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.program import Op


def select_depthwise(e: Emitter, op: Op, first: View, second: View) -> View | None:
    """Emits a convolution or one of its gradients, unless its groups are large enough for GEMMs."""
    return None
