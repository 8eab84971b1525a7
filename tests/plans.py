"""Looks inside plans."""

from gradloom.core.engine.plan.instructions.control import Repeat


def kernel_instructions(instructions):
    """Every instruction that is one kernel, those inside loops included."""
    for instruction in instructions:
        if isinstance(instruction, Repeat):
            yield from kernel_instructions([*instruction.test, *instruction.body])
        else:
            yield instruction
