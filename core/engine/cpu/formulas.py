"""The shared scalar formulas as numba's kernels call them."""

from functools import cache

from gradloom.core.engine.cpu.intrinsics import inline
from gradloom.core.engine.formulas import FORMULAS, Formula
from gradloom.core.engine.update_rules import UPDATE_RULES


@cache
def cpu_formula(name: str) -> Formula:
    """A formula or an update rule."""
    return inline(FORMULAS.get(name) or UPDATE_RULES[name])
