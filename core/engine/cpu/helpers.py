"""Plain functions that kernels call."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

HELPER_OPTIONS = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}


def helper(function: Function) -> Function:
    """Make a plain function callable from kernels."""
    return cast("Function", register_jitable(**HELPER_OPTIONS)(function))


# numba has `math.fmod` for the GPU only.
overload(math.fmod, target="cpu")(lambda x, y: lambda x, y: np.fmod(x, y))
