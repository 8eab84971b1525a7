"""An instruction's epilogue, as the argument that its kernel passes to `apply_epilogue`."""

from gradloom.core.engine.cuda.arguments import Argument, span
from gradloom.core.engine.plan.instructions.epilogue import WithEpilogue


def epilogue_argument(instruction: WithEpilogue) -> Argument:
    e = instruction.epilogue
    # `out` stands in for a stage that is absent, so that one kernel serves all.
    views = (span(view or instruction.out) for view in (e.bias, e.addend, e.low, e.high, e.gate))
    return tuple(int(bool(stage)) for stage in e), *views
