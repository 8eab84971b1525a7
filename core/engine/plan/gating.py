"""Moves a ReLU's gradient from after a max pooling's to before it, where there is less of it.

Only a window's winner gets a gradient, and the ReLU's result there is the pooled value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gradloom.core.engine.plan.instructions import Instruction, Map, Pool, Repeat, Spread
from gradloom.core.engine.plan.views import Buffer, View


def gate_before_spreading(
    instructions: Sequence[Instruction], mentions: dict[Buffer, int]
) -> list[Instruction]:
    """Keeps `mentions`, the count of each buffer's views, up to date."""
    kept: list[Instruction] = []
    pools: dict[View | None, Pool] = {}
    for instruction in instructions:
        if isinstance(instruction, Repeat):
            pools.clear()
        elif isinstance(instruction, Pool) and instruction.winners is not None:
            pools[instruction.winners] = instruction
        elif isinstance(instruction, Map) and kept and isinstance(spread := kept[-1], Spread):
            pool = pools.get(spread.winners)
            if pool is not None and _gates(instruction, spread, pool, mentions):
                gated = Buffer(pool.out.dtype, pool.out.size, instruction.out.buffer.origin)
                flat = [
                    View(v.buffer, (v.size,), (1,), v.offset) for v in (spread.pooled, pool.out)
                ]
                kept[-1:] = [
                    Map("relu_gradient", View.dense(gated, [gated.size]), tuple(flat)),
                    replace(
                        spread,
                        image=replace(spread.image, buffer=instruction.out.buffer),
                        pooled=View.dense(gated, spread.pooled.shape),
                    ),
                ]
                mentions[gated] = 2
                mentions[pool.out.buffer] += 1
                continue
        kept.append(instruction)
    return kept


def _gates(step: Map, spread: Spread, pool: Pool, mentions: Mapping[Buffer, int]) -> bool:
    return (
        step.formula == "relu_gradient"
        and [view.buffer for view in step.operands] == [spread.image.buffer, pool.image.buffer]
        and all(view.is_whole for view in (*step.operands, pool.image))
        and mentions[spread.image.buffer] == 2
    )
