"""Takes a kernel through numba as far as LLVM's IR, and optimises that once.

numba itself would optimise each helper three times and turn it into machine code, and then do the
same for each function that calls it. It also has passes for arrays, closures and Python's objects,
of which kernels have none. This pipeline goes without all that.
"""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba.core import typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower

from gradloom.core.engine.cpu.jit.machine_code import ENTRY, emit_object, optimize


class _CachingTyper:
    """numba's typing context, which otherwise tries every overload each time it meets a call."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        return _resolve_call(self._context, function, tuple(args), tuple(dict(keywords).items()))


@cache
def _resolve_call(context: Any, function: Any, args: Any, keywords: Any) -> Any:
    return context.resolve_function_type(function, args, dict(keywords))


class _Lower(Lower):  # type: ignore[misc]
    def lower_binop(self, result_type: Any, expression: Any, operator: Any) -> Any:
        """Takes the signature that was inferred. numba would work it out up to four times more."""
        context, signature = self.context, self.fndesc.calltypes[expression]
        if any(isinstance(kind, types.BaseTuple) for kind in signature.args):
            return super().lower_binop(result_type, expression, operator)
        operands = [
            context.cast(self.builder, self.loadvar(operand.name), self.typeof(operand.name), kind)
            for operand, kind in zip((expression.lhs, expression.rhs), signature.args, strict=True)
        ]
        result = context.get_function(operator, signature)(self.builder, operands)
        return context.cast(self.builder, result, signature.return_type, result_type)


@register_pass(mutates_CFG=False, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "gradloom_lowering"
    lowering_class = _Lower


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    _Lowering,
    typed_passes.NoPythonBackend,
)

# numba's functions take two more pointers, for a result and an exception. A kernel has neither.
_C_ENTRY = """
declare i32 @"{body}"(ptr, ptr, i64, i64, i64)
define void @{entry}(i64 %arguments, i64 %start, i64 %stop) {{
  %result = alloca ptr
  %exception = alloca ptr
  call i32 @"{body}"(ptr %result, ptr %exception, i64 %arguments, i64 %start, i64 %stop)
  ret void
}}
"""


class _IrLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A library that stays as LLVM's IR, unoptimised."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """With no machine code, it has nowhere to note a function's Python environment."""
        return SimpleNamespace(set_env=lambda *_: None)


class _Pipeline(CompilerBase):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _IrLibrary(target.codegen(), "kernel"), *rest)
        self.state.typingctx = _CachingTyper(typing)

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for each in _PASSES:
            manager.add_pass(each)
        manager.finalize()
        return [manager]


JIT_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "pipeline_class": _Pipeline,
}
"""For a kernel and all that it calls. numba compiles a helper anew for each set of options."""


def compile_kernel(body: Callable[..., None]) -> bytes:
    """An object file whose one function, ENTRY, takes three int64 and runs `body`."""
    with global_compiler_lock:  # which also guards the LLVM context that numba's modules are in
        function = numba.njit("void(int64, int64, int64)", **JIT_OPTIONS)(body)
        (compiled,) = function.overloads.values()
        entry = _C_ENTRY.format(body=compiled.fndesc.llvm_func_name, entry=ENTRY)
        with compiled.library._final_module as module:
            module.link_in(binding.parse_assembly(entry))
            for symbol in *module.functions, *module.global_variables:
                if not symbol.is_declaration and symbol.name != ENTRY:
                    symbol.linkage = "internal"  # so it goes once it has been inlined
            optimize(module)
            return emit_object(module)
