"""The vector registers and cache lines of the processor that numba compiles for."""

from numba.core.registry import cpu_target

DESCRIPTION: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
"""Its architecture, name and features. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override them."""

_FEATURES = DESCRIPTION[2].split(",")

IS_X86 = DESCRIPTION[0].startswith("x86_64")
HAS_MASKS = "+avx512f" in _FEATURES
"""Whether loading or storing part of a vector costs no more than all of it."""
VECTOR_BYTES = 64 if HAS_MASKS else 32 if "+avx" in _FEATURES else 16
VECTOR_REGISTERS = 16 if IS_X86 and not HAS_MASKS else 32
CACHE_LINE_BYTES = 64
