"""Merges instructions, so that fewer passes go over memory. No result changes by a bit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gradloom.core.engine.plan.chains import link_chains
from gradloom.core.engine.plan.epilogues import absorb_epilogues
from gradloom.core.engine.plan.gating import gate_before_spreading
from gradloom.core.engine.plan.instructions import Instruction, Repeat
from gradloom.core.engine.plan.memory import view_uses
from gradloom.core.engine.plan.updates import defer_updates
from gradloom.core.engine.plan.views import Buffer, View


def fuse(instructions: Sequence[Instruction], outputs: Iterable[View]) -> list[Instruction]:
    uses = [*view_uses(instructions), outputs]
    return _fuse(instructions, Counter(view.buffer for views in uses for view in views))


def _fuse(instructions: Sequence[Instruction], mentions: dict[Buffer, int]) -> list[Instruction]:
    inner = [
        replace(i, test=_fuse(i.test, mentions), body=_fuse(i.body, mentions))
        if isinstance(i, Repeat)
        else i
        for i in defer_updates(instructions)
    ]
    return link_chains(absorb_epilogues(gate_before_spreading(inner, mentions), mentions), mentions)
