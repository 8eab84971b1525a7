"""Launches in a training step, and each kernel's registers and spills. It needs no GPU.

It fails if a kernel spills, has stray float64, or is one that `devices --verify` never runs.

python -m benchmarks.cuda_report [--architecture sm_90]
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any
from unittest import mock

from benchmarks.cuda_inspection import ARCHITECTURES, Usage, compile_ptx, usage, verified_launches
from benchmarks.workloads import LEARNING_RATE, WORKLOADS, ZOO, Workload
from gradloom.core import Adam, fit
from gradloom.core.engine.cuda.arguments import Launch
from gradloom.core.engine.cuda.compiler import Variant
from gradloom.core.engine.cuda.cublas import MIN_WORK, BlasCall
from gradloom.core.engine.cuda.engine import CudaEngine
from gradloom.core.engine.cuda.schedule import Scheduled, ScheduledLoop, launches_in, schedule
from gradloom.core.engine.plan import Plan, plan_program
from gradloom.core.training.steps.plans import StepPlans


class _PlannedError(Exception):
    """Ends `fit` once it has built the program of its step."""


def step_plan(workload: Workload) -> Plan:
    build = StepPlans.program

    def stop(*arguments: Any) -> None:
        raise _PlannedError(build(*arguments))

    try:
        with mock.patch.object(StepPlans, "program", stop):
            settings = {"optimizer": Adam(LEARNING_RATE), "batch_size": workload.batch_size}
            fit(workload.graph(), workload.data(), epochs=1, **settings)
    except _PlannedError as planned:
        return plan_program(planned.args[0], CudaEngine.tuning)
    raise AssertionError("`fit` built no step.")


@cache
def plans() -> dict[str, Plan]:
    return {name: step_plan(workload) for name, workload in (WORKLOADS | ZOO).items()}


@cache
def kernels() -> list[Launch]:
    """One launch of each distinct kernel."""
    scheduled = [
        member
        for plan in plans().values()
        for min_work in (None, MIN_WORK)
        for member in schedule(plan.instructions, min_work)
    ]
    distinct = {Variant.of(launch): launch for launch in launches_in(scheduled)}
    return sorted(distinct.values(), key=label)


def label(launch: Launch) -> str:
    return str(launch.kernel.py_func.label)


def measure(architecture: str, number: int) -> tuple[Usage, bool]:
    """What a kernel uses, and whether it has float64 that none of its arguments accounts for."""
    launch = kernels()[number]
    variant = Variant.of(launch)
    ptx = compile_ptx(variant)
    # CUDA's own sine and cosine reduce huge arguments in float64.
    has_sine = not {"sin", "cos"}.isdisjoint(label(launch).split())
    is_stray = ".f64" in ptx and "float64" not in str(variant.signature) and not has_sine
    return usage(ptx, architecture), is_stray


def unrolled(scheduled: Sequence[Scheduled]) -> Iterator[Launch | BlasCall]:
    for member in scheduled:
        if isinstance(member, ScheduledLoop):
            yield from unrolled([*member.test, *member.body] * (member.repeat.trips or 1))
        else:
            yield member


def print_launches() -> None:
    print(f"{'Launches a step':<16}{'own kernels':>12}{'with cuBLAS':>13}{'of them cuBLAS':>16}")
    for name, plan in plans().items():
        own, mixed = (list(unrolled(schedule(plan.instructions, n))) for n in (None, MIN_WORK))
        calls = sum(isinstance(member, BlasCall) for member in mixed)
        print(f"{name:<16}{len(own):>12}{len(mixed):>13}{calls:>16}")
    print("On a GPU, a step's launches are replayed as one CUDA graph.\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", choices=ARCHITECTURES, default=ARCHITECTURES[-1])
    architecture = parser.parse_args().architecture
    print_launches()
    numbers = range(len(kernels()))
    with ProcessPoolExecutor(2) as pool:
        measures = list(pool.map(partial(measure, architecture), numbers))
    verified, has_failed = {Variant.of(launch) for launch in verified_launches()}, False
    print(f"{'Registers':>9}{'Spilled bytes':>15}  Kernel, for {architecture}")
    for launch, (used, is_stray) in zip(kernels(), measures, strict=True):
        # A chain is generated for its formulas, which are verified one by one.
        is_verified = Variant.of(launch) in verified or label(launch).startswith("chain")
        faults = " (stray float64)" * is_stray + " (never verified)" * (not is_verified)
        print(f"{used.registers:>9}{used.spilled_bytes:>15}  {label(launch)}{faults}")
        has_failed |= bool(used.spilled_bytes or faults)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
