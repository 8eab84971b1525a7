"""Compiles kernels for GPUs that need not be present, and says what they use."""

import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from gradloom.core.base.garbage import collection_paused
from gradloom.core.engine.cuda.arguments import Launch
from gradloom.core.engine.cuda.compiler import Variant, separate_roundings
from gradloom.core.engine.cuda.engine import CudaEngine
from gradloom.core.engine.cuda.schedule import launches_in, schedule
from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.verification import all_cases
from gradloom.cuda_kernels.runtime import cuda

ARCHITECTURES = ("sm_75", "sm_90")
_OLDEST = (7, 5)


class Usage(NamedTuple):
    registers: int
    spilled_bytes: int
    stack_bytes: int


def compile_ptx(variant: Variant) -> str:
    """A kernel's PTX for the oldest architecture, which also serves the later ones."""
    device = SimpleNamespace(compute_capability=_OLDEST)
    present = mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device)
    with present, separate_roundings(), collection_paused():
        return str(cuda.compile_ptx(variant.kernel.py_func, variant.signature, cc=_OLDEST)[0])


def usage(ptx: str, architecture: str) -> Usage:
    from cuda.core import Linker, LinkerOptions, ObjectCode

    # A link that the linker finds in its own cache reports nothing.
    options = LinkerOptions(arch=architecture, verbose=True, no_cache=True)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    linker.link("cubin")
    report = linker.get_info_log()
    patterns = r"[Uu]sed (\d+) registers", r"(\d+) bytes spill", r"(\d+) bytes stack frame"
    return Usage(*(max(map(int, re.findall(pattern, report))) for pattern in patterns))


def verified_launches() -> Iterator[Launch]:
    """What `devices --verify` launches on a GPU."""
    for case in all_cases():
        plan = plan_program(case.program(large=True)[0], CudaEngine.tuning)
        yield from launches_in(schedule(plan.instructions))
