"""Compiles each chain once, and keeps its object file in the user's cache folder."""

from functools import lru_cache

from gradloom.core.engine.cpu.chains.loops import Signature, kernel_ir
from gradloom.core.engine.cpu.compiler import load_object, object_path, save_object
from gradloom.core.engine.cpu.jit.machine_code import MachineCode, compile_ir

# Each takes about 40 KB. One that is dropped here stays loaded while an executable needs it.
_MAX_CHAINS_KEPT = 512


@lru_cache(_MAX_CHAINS_KEPT)
def compiled_chain(signature: Signature) -> MachineCode:
    path = object_path("chain", kernel_ir.__module__, signature)
    return load_object(path) or save_object(path, compile_ir(kernel_ir(signature)))
