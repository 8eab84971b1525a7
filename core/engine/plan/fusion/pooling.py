"""Moves a ReLU's gradient past a max pooling's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.elementwise import Map
from gradloom.core.engine.plan.instructions.pooling import PoolBackward, PoolForward
from gradloom.core.engine.plan.views import Buffer, View


def hoist_relu_gradients(
    instructions: Sequence[Instruction], references: dict[Buffer, int]
) -> list[Instruction]:
    """Moves a ReLU's gradient from after a max pooling's to before it, where there is less of it.

    Only a window's argmax gets a gradient, and the ReLU's result there is the pooled value.
    It keeps `references` up to date.
    """
    kept: list[Instruction] = []
    pools: dict[View | None, PoolForward] = {}
    for instruction in instructions:
        if isinstance(instruction, Repeat):
            pools.clear()
        elif isinstance(instruction, PoolForward) and instruction.argmax is not None:
            pools[instruction.argmax] = instruction
        elif (
            isinstance(instruction, Map) and kept and isinstance(backward := kept[-1], PoolBackward)
        ):
            pool = pools.get(backward.argmax)
            if pool is not None and _follows_pooled_relu(instruction, backward, pool, references):
                gated = Buffer(pool.pooled.dtype, pool.pooled.size, instruction.out.buffer.origin)
                flat = [
                    View(v.buffer, (v.size,), (1,), v.offset)
                    for v in (backward.pooled, pool.pooled)
                ]
                kept[-1:] = [
                    Map("relu_gradient", View.dense(gated, [gated.size]), tuple(flat)),
                    replace(
                        backward,
                        image=replace(backward.image, buffer=instruction.out.buffer),
                        pooled=View.dense(gated, backward.pooled.shape),
                    ),
                ]
                references[gated] = 2
                references[pool.pooled.buffer] += 1
                continue
        kept.append(instruction)
    return kept


def _follows_pooled_relu(
    step: Map, backward: PoolBackward, pool: PoolForward, references: Mapping[Buffer, int]
) -> bool:
    return (
        step.formula == "relu_gradient"
        and [view.buffer for view in step.operands] == [backward.image.buffer, pool.image.buffer]
        and all(view.is_whole for view in (*step.operands, pool.image))
        and references[backward.image.buffer] == 2
    )
