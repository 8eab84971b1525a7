"""Merges runs of elementwise formulas into chains."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import mul

from gradloom.core.base.limits import MAX_RANK
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.elementwise import MAX_CHAIN_VALUES, Chain, Link, Map
from gradloom.core.engine.plan.views import Buffer, View

# A chain that waits for more Maps keeps its operands in memory.
_MAX_OPEN_CHAINS = 8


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
