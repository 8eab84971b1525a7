"""A numba pipeline for functions that are only ever inlined into kernels.

numba optimises each function that it compiles and turns it into machine code, and then does both
again for each function that calls it. Here that is left to the kernel, which halves the time that
a kernel of many small helpers takes to compile.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _IrLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A library that stays as LLVM's IR, for others to link in."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """With no machine code, it has nowhere to note a function's Python environment."""
        return SimpleNamespace(set_env=lambda *_: None)


class InlinePipeline(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _IrLibrary(target.codegen(), "inlined"), *rest)
