"""Decides which launches and library calls make up a plan. This needs no GPU."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from gradloom.core.engine.cuda.arguments import Launch
from gradloom.core.engine.cuda.cublas import BlasCall, blas_call_for, epilogue_of
from gradloom.core.engine.cuda.launches import launch_for, launch_for_updates, launches_for
from gradloom.core.engine.plan.fusion.updates import group_updates
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.gemm import Gemm


class ScheduledLoop(NamedTuple):
    repeat: Repeat
    test: "list[Scheduled]"
    body: "list[Scheduled]"


Scheduled: TypeAlias = Launch | BlasCall | ScheduledLoop


def schedule(instructions: Sequence[Instruction], min_work: int | None = None) -> list[Scheduled]:
    """The launches of a plan. A plain GEMM of `min_work` multiply-adds or more goes to cuBLAS."""
    scheduled: list[Scheduled] = []
    for member in group_updates(instructions, may_move=False):
        if isinstance(member, list):
            scheduled.append(launch_for_updates(member))
        elif isinstance(member, Repeat):
            test, body = (schedule(part, min_work) for part in (member.test, member.body))
            scheduled.append(ScheduledLoop(member, test, body))
        elif isinstance(member, Gemm) and min_work is not None:
            scheduled += _schedule_gemm(member, min_work)
        else:
            scheduled += launches_for(member)
    return scheduled


def _schedule_gemm(gemm: Gemm, min_work: int) -> list[Scheduled]:
    """Our kernel or cuBLAS. The choice ignores the epilogue, so that fusing changes no rounding."""
    call = blas_call_for(gemm)
    if call is None or call.work < min_work:
        return [launch_for(gemm)]
    epilogue = epilogue_of(gemm)
    return [call] if epilogue is None else [call, launch_for(epilogue)]


def launches_in(scheduled: Sequence[Scheduled]) -> Iterator[Launch]:
    for member in scheduled:
        if isinstance(member, ScheduledLoop):
            yield from launches_in([*member.test, *member.body])
        elif isinstance(member, Launch):
            yield member
