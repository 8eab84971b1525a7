"""Compiles each chain once, and keeps the machine code in the user's cache folder."""

import hashlib
from functools import lru_cache

from gradloom.core.engine import cache_files
from gradloom.core.engine.cpu.chains.loops import Signature, kernel_ir
from gradloom.core.engine.cpu.compiler import cache_folder, source_digest
from gradloom.core.engine.cpu.machine_code import MachineCode, compile_ir

# Each takes about 40 KB. One that is dropped here stays loaded while an executable needs it.
_MAX_CHAINS_KEPT = 512


@lru_cache(_MAX_CHAINS_KEPT)
def compiled_chain(signature: Signature) -> MachineCode:
    identity = f"{source_digest(__name__)} {signature}"
    path = cache_folder() / f"chain-{hashlib.sha256(identity.encode()).hexdigest()[:32]}.o"
    if (code := cache_files.read_checked(path)) is None:
        code = compile_ir(kernel_ir(signature))
        cache_files.write_checked(path, code)
    return MachineCode(code)
