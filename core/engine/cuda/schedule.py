"""Decides which launches and library calls make up a plan. This needs no GPU."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from gradloom.core.engine.cuda.arguments import Launch
from gradloom.core.engine.cuda.gemm import Gemm, epilogue_of, gemm_for
from gradloom.core.engine.cuda.launches import launch_for, launch_for_updates
from gradloom.core.engine.plan.instructions import Instruction, MatrixProduct, Repeat, Update
from gradloom.core.engine.plan.updates import gathered_updates


class Loop(NamedTuple):
    repeat: Repeat
    test: "list[Scheduled]"
    body: "list[Scheduled]"


Scheduled: TypeAlias = Launch | Gemm | Loop


def schedule(instructions: Sequence[Instruction], least_work: int | None = None) -> list[Scheduled]:
    """A plain product of `least_work` multiply-adds or more goes to cuBLAS."""
    scheduled: list[Scheduled] = []
    for member in gathered_updates(instructions, may_move=False):
        if isinstance(member, list):
            kinds: dict[tuple[str, str], list[Update]] = {}
            for update in member:
                kinds.setdefault((update.rule, update.weight.dtype), []).append(update)
            scheduled += map(launch_for_updates, kinds.values())
        elif isinstance(member, Repeat):
            test, body = (schedule(part, least_work) for part in (member.test, member.body))
            scheduled.append(Loop(member, test, body))
        elif isinstance(member, MatrixProduct) and least_work is not None:
            scheduled += _product(member, least_work)
        else:
            scheduled.append(launch_for(member))
    return scheduled


def _product(product: MatrixProduct, least_work: int) -> list[Scheduled]:
    """The choice ignores the epilogue, so that fused and unfused plans round alike."""
    gemm = gemm_for(product)
    if gemm is None or gemm.work < least_work:
        return [launch_for(product)]
    epilogue = epilogue_of(product)
    return [gemm] if epilogue is None else [gemm, launch_for(epilogue)]


def launches_in(scheduled: Sequence[Scheduled]) -> Iterator[Launch]:
    for member in scheduled:
        if isinstance(member, Loop):
            yield from launches_in([*member.test, *member.body])
        elif isinstance(member, Launch):
            yield member
