"""The fusion passes, which merge instructions so that fewer of them go over memory.

Each pass takes `references`, the count of each buffer's views.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gradloom.core.engine.plan.emitter import Tuning
from gradloom.core.engine.plan.fusion.chains import fuse_elementwise
from gradloom.core.engine.plan.fusion.epilogues import fuse_epilogues
from gradloom.core.engine.plan.fusion.normalization import fuse_normalized_activations
from gradloom.core.engine.plan.fusion.pooling import hoist_relu_gradients
from gradloom.core.engine.plan.fusion.updates import defer_updates
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.memory import view_uses
from gradloom.core.engine.plan.views import Buffer, View


def fuse(
    instructions: Sequence[Instruction], outputs: Iterable[View], tuning: Tuning
) -> list[Instruction]:
    uses = [*view_uses(instructions), outputs]
    references = Counter(view.buffer for views in uses for view in views)
    return _fuse(instructions, references, tuning)


def _fuse(
    instructions: Sequence[Instruction], references: dict[Buffer, int], tuning: Tuning
) -> list[Instruction]:
    inner = [
        replace(i, test=_fuse(i.test, references, tuning), body=_fuse(i.body, references, tuning))
        if isinstance(i, Repeat)
        else i
        for i in defer_updates(instructions)
    ]
    for fusion_pass in hoist_relu_gradients, fuse_normalized_activations, fuse_epilogues:
        inner = fusion_pass(inner, references)
    return fuse_elementwise(inner, references, tuning.min_chain_size)
