"""The fusion passes, which merge instructions so that fewer of them go over memory.

No result changes by a bit. Each pass takes `references`, the count of each buffer's views.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from operator import mul

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.base.limits import MAX_RANK
from gradloom.core.engine.plan.instructions import (
    MAX_CHAIN_VALUES,
    Chain,
    Gemm,
    Instruction,
    Link,
    Map,
    PoolBackward,
    PoolForward,
    Repeat,
    Update,
)
from gradloom.core.engine.plan.memory import view_uses
from gradloom.core.engine.plan.views import Buffer, View

# A chain that waits for more Maps keeps its operands in memory.
_MAX_OPEN_CHAINS = 8

_EPILOGUE_STAGES = ("bias", "addend", "relu", "gate")
"""The members of a Gemm that finish its sums, in the order in which they apply."""


def fuse(instructions: Sequence[Instruction], outputs: Iterable[View]) -> list[Instruction]:
    uses = [*view_uses(instructions), outputs]
    return _fuse(instructions, Counter(view.buffer for views in uses for view in views))


def _fuse(instructions: Sequence[Instruction], references: dict[Buffer, int]) -> list[Instruction]:
    inner = [
        replace(i, test=_fuse(i.test, references), body=_fuse(i.body, references))
        if isinstance(i, Repeat)
        else i
        for i in defer_updates(instructions)
    ]
    for fusion_pass in hoist_relu_gradients, fuse_epilogues, fuse_elementwise:
        inner = fusion_pass(inner, references)
    return inner


def defer_updates(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Brings a step's optimizer updates together, so that a back end can make them all at once."""
    members = group_updates(instructions, may_move=True)
    return [i for member in members for i in (member if isinstance(member, list) else [member])]


def group_updates(
    instructions: Sequence[Instruction], may_move: bool
) -> Iterator[Instruction | list[Update]]:
    """The instructions, with optimizer updates that are independent of each other in lists.

    With `may_move` they wait for instructions that do not concern them. That is safe only until
    buffers have been placed.
    """
    waiting: list[Update] = []
    read: set[Buffer] = set()
    written: set[Buffer] = set()
    for instruction in instructions:
        if waiting:
            passes = isinstance(instruction, Update) or may_move
            if (
                not passes
                or isinstance(instruction, Repeat)
                or written & _buffers(instruction.views())
                or read & _buffers(instruction.written())
            ):
                yield waiting
                waiting, read, written = [], set(), set()
        if isinstance(instruction, Update):
            waiting.append(instruction)
            read |= _buffers(instruction.views())
            written |= _buffers(instruction.written())
        else:
            yield instruction
    if waiting:
        yield waiting


def _buffers(views: Iterable[View]) -> set[Buffer]:
    return {view.buffer for view in views}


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


def fuse_epilogues(
    instructions: Sequence[Instruction], references: Mapping[Buffer, int]
) -> list[Instruction]:
    """Moves a Map into the epilogue of a GEMM that only it reads, to be applied in registers."""
    kept: list[Instruction] = []
    written_at: dict[Buffer, int] = {}
    start = 0  # nothing moves across a loop
    for instruction in instructions:
        if isinstance(instruction, Repeat):
            start = len(kept)
        elif isinstance(instruction, Map) and instruction.out.dtype in FLOATS:
            places = [written_at.get(operand.buffer, -1) for operand in instruction.operands]
            # Whatever else it reads must be ready before the GEMM runs.
            place, operand = max(places), places.index(max(places))
            is_only_reader = references[instruction.operands[operand].buffer] == 2
            made = kept[place] if place >= start and is_only_reader else None
            if isinstance(made, Gemm) and (merged := _with_epilogue(made, instruction, operand)):
                kept[place], written_at[instruction.out.buffer] = merged, place
                continue
        written_at.update((view.buffer, len(kept)) for view in instruction.written())
        kept.append(instruction)
    return kept


def _with_epilogue(gemm: Gemm, step: Map, operand: int) -> Gemm | None:
    out, read = gemm.out, step.operands[operand]
    if not read.is_whole or out.size != read.size or out.shape[0] > 1:
        return None
    other = step.operands[-1] if operand == 0 else step.operands[0]
    laid_like_out = View(other.buffer, out.shape, out.strides, other.offset)
    value: View | bool
    if step.formula == "relu":
        stage, value = "relu", True
    elif step.formula == "relu_gradient" and operand == 0 and other.is_dense:
        stage, value = "gate", laid_like_out
    elif step.formula == "add" and other.is_dense:
        stage, value = "addend", laid_like_out
    elif step.formula == "add" and (other.strides, other.shape[-1]) == ((0, 1), out.shape[-1]):
        stage, value = "bias", View(other.buffer, out.shape[-1:], (1,), other.offset)
    else:
        return None
    if any(getattr(gemm, later) for later in _EPILOGUE_STAGES[_EPILOGUE_STAGES.index(stage) :]):
        return None
    return replace(gemm, out=replace(out, buffer=step.out.buffer), **{stage: value})  # type: ignore[arg-type]


@dataclass(eq=False)
class _OpenChain:
    """Maps that are fused so far, and wait for more."""

    maps: list[Map]
    shape: tuple[int, ...]
    read: set[Buffer]
    written: set[Buffer]
    value_count: int
    """Its operands and results. An operand that it reads twice counts twice."""

    @staticmethod
    def of(step: Map) -> "_OpenChain":
        read = {operand.buffer for operand in step.operands}
        return _OpenChain([step], step.out.shape, read, {step.out.buffer}, 1 + len(step.operands))

    def joined_with(self, later: "_OpenChain") -> "_OpenChain | None":
        """Both as one, if the later reads each of this one's elements at its own place."""
        taken = [o for m in later.maps for o in m.operands if o.buffer in self.written]
        count = self.value_count + later.value_count - len(taken)
        shape = _finer_shape(self.shape, later.shape)
        if shape is None or count > MAX_CHAIN_VALUES or not all(o.is_whole for o in taken):
            return None
        read, written = self.read | later.read, self.written | later.written
        return _OpenChain(self.maps + later.maps, shape, read, written, count)


def fuse_elementwise(
    instructions: Sequence[Instruction], references: Mapping[Buffer, int]
) -> list[Instruction]:
    """Merges runs of Maps into Chains, whose inner values never go out to memory.

    Each Map waits until something that it cannot join needs its result, or its operands.
    """
    linked: list[Instruction] = []
    waiting: list[_OpenChain] = []

    def close(chain: _OpenChain) -> None:
        waiting.remove(chain)
        linked.append(_chain_instruction(chain, references))

    for instruction in instructions:
        if isinstance(instruction, Map):
            own = _OpenChain.of(instruction)
            for chain in [chain for chain in waiting if not chain.written.isdisjoint(own.read)]:
                if (joined := chain.joined_with(own)) is None:
                    close(chain)
                else:
                    waiting.remove(chain)
                    own = joined
            waiting.append(own)
            if len(waiting) > _MAX_OPEN_CHAINS:
                close(waiting[0])
            continue
        touched = {view.buffer for view in instruction.views()}
        written = {view.buffer for view in instruction.written()}
        for chain in list(waiting):
            if isinstance(instruction, Repeat) or chain.written & touched or chain.read & written:
                close(chain)
        linked.append(instruction)
    while waiting:
        close(waiting[0])
    return linked


def _finer_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...] | None:
    """A shape that splits the axes of both, if there is one."""
    if first == second:
        return first
    if math.prod(first) != math.prod(second):
        return None
    # Each axis ends where the gemm of the lengths so far reaches a cut.
    cuts = sorted({*accumulate(first, mul), *accumulate(second, mul)})
    axes = list(pairwise([1, *cuts]))
    if len(axes) > MAX_RANK or any(end % start for start, end in axes):
        return None
    return tuple(end // start for start, end in axes)


def _chain_instruction(chain: _OpenChain, references: Mapping[Buffer, int]) -> Instruction:
    if len(chain.maps) == 1:
        return chain.maps[0]

    def reshaped(view: View) -> View:
        finer = view if view.shape == chain.shape else view.reshaped(chain.shape)
        assert finer is not None
        return finer

    read = [operand for step in chain.maps for operand in step.operands]
    outer = {view: reshaped(view) for view in read if view.buffer not in chain.written}
    operands = {view: number for number, view in enumerate(dict.fromkeys(outer.values()))}
    results = {step.out.buffer: n for n, step in enumerate(chain.maps, len(operands))}
    links = [
        Link(
            step.formula,
            tuple(
                results[o.buffer] if o.buffer in results else operands[outer[o]]
                for o in step.operands
            ),
            step.out.dtype,
            step.out.buffer.origin,
        )
        for step in chain.maps
    ]
    # A result goes out to memory if more refer to it than its maker and the chain's own links.
    inside = Counter(view.buffer for view in read)
    outs = [m.out for m in chain.maps if references[m.out.buffer] > 1 + inside[m.out.buffer]]
    outs = outs or [chain.maps[-1].out]
    stored = tuple(results[out.buffer] for out in outs)
    return Chain(tuple(map(reshaped, outs)), tuple(operands), tuple(links), stored)
