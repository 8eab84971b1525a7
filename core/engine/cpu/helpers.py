"""Plain functions that kernels call."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

HELPER_OPTIONS = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}


def helper(function: Function) -> Function:
    """Make a plain function callable from kernels."""
    return cast("Function", register_jitable(**HELPER_OPTIONS)(function))
