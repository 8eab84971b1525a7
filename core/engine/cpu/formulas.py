"""The shared scalar formulas, as CPU kernels call them."""

from functools import cache
from types import FunctionType

from gradloom.core.engine.cpu.elementary import vector_math
from gradloom.core.engine.cpu.helpers import helper
from gradloom.core.engine.formulas import FORMULAS, UPDATE_RULES
from gradloom.core.engine.formulas.registry import Formula


@cache
def cpu_formula(name: str) -> Formula:
    """A formula or an update rule, whose `math` is the one that vectorises."""
    shared = FORMULAS.get(name) or UPDATE_RULES[name]
    names = {**shared.__globals__, "math": vector_math}
    own = FunctionType(shared.__code__, names, name, shared.__defaults__, shared.__closure__)
    own.__qualname__ = name
    return helper(own)
