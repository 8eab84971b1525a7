"""Merges elementwise formulas and sums into chains, whose inner values never go out to memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import mul
from typing import TypeAlias

from gradloom.core.base.limits import MAX_RANK
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.elementwise import (
    MAX_CHAIN_OPERANDS,
    MAX_CHAIN_STEPS,
    MAX_CHAIN_SUMS,
    MAX_SUMMED_ROW,
    Chain,
    Link,
    Map,
)
from gradloom.core.engine.plan.instructions.reductions import Reduce, SumShape
from gradloom.core.engine.plan.views import Buffer, View

_Step: TypeAlias = Map | Reduce

# A group that waits for more steps keeps its operands in memory.
_MAX_WAITING = 12
# A sum over shorter rows would leave most of a chain's lanes idle.
_MIN_SUMMED_ROW = 24
_MAX_RECOMPUTED_STEPS = 6
# Compiling more takes long enough to notice, so they have to be larger in proportion.
_MANY_MAPS = 512
_CHEAP = frozenset(
    {"add", "subtract", "multiply", "negate", "absolute", "maximum", "minimum", "identity"}
    | {"equal", "less", "less_equal", "select", "relu", "relu_gradient", "clip", "clip_gradient"}
)


def _operands(step: _Step) -> tuple[View, ...]:
    return step.operands if isinstance(step, Map) else (step.source,)


@dataclass(eq=False, slots=True)
class _Group:
    """Steps that will run as one instruction."""

    steps: dict[Buffer, _Step]
    """By the buffer of each one's result."""
    reads: dict[View, None]
    """The views that it takes from memory."""
    shape: tuple[int, ...] | None
    """None for a step that stays alone."""
    sum_shape: SumShape | None
    owned: list[Buffer]
    """The results that it stores if others need them. The rest are recomputed wherever needed."""

    def joined_with(self, other: "_Group") -> "_Group | None":
        """Both as one, if they fit, and each reads the other's results only at their own places."""
        if self.shape is None or other.shape is None:
            return None
        if self.sum_shape and other.sum_shape and self.sum_shape != other.sum_shape:
            return None
        shape, steps = _finer_shape(self.shape, other.shape), self.steps | other.steps
        if shape is None or len(steps) > MAX_CHAIN_STEPS:
            return None
        reads = self.reads | other.reads
        for view in [view for view in reads if view.buffer in steps]:
            if not (view.is_whole and isinstance(steps[view.buffer], Map)):
                return None
            del reads[view]
        sum_shape = self.sum_shape or other.sum_shape
        sums = sum(isinstance(step, Reduce) for step in steps.values()) if sum_shape else 0
        if len(reads) > MAX_CHAIN_OPERANDS or sums > MAX_CHAIN_SUMS:
            return None
        return _Group(steps, reads, shape, sum_shape, self.owned + other.owned)

    def full_reads(self) -> set[Buffer]:
        """The buffers that it reads as much of as it has elements, unlike broadcast ones."""
        return {view.buffer for view in self.reads if view.buffer.size >= view.size}


def fuse_elementwise(
    instructions: Sequence[Instruction], references: Mapping[Buffer, int], min_size: int
) -> list[Instruction]:
    """Merges Maps and sums of at least `min_size` elements into Chains."""
    large = sum(isinstance(i, Map) and i.out.size >= min_size for i in instructions)
    min_size = max(min_size, min_size * large // _MANY_MAPS)
    chainable = [_is_chainable(instruction, min_size) for instruction in instructions]
    steps = [
        i for i, may in zip(instructions, chainable, strict=True) if may and isinstance(i, _Step)
    ]
    if len(steps) < 2:
        return list(instructions)
    readers = Counter(view.buffer for step in steps for view in _operands(step) if view.is_whole)
    results = [step.out.buffer for step in steps]
    inner = {b: readers[b] for b in results if references[b] == 1 + readers[b]}
    scheduler = _Scheduler(inner)
    for instruction, is_chainable in zip(instructions, chainable, strict=True):
        if isinstance(instruction, _Step) and is_chainable:
            scheduler.add_step(instruction)
        else:
            scheduler.add_other(instruction)
    scheduled = scheduler.finish()
    read = {view.buffer for group in scheduled if isinstance(group, _Group) for view in group.reads}
    unstored, order = inner.keys() - read, {buffer: n for n, buffer in enumerate(results)}
    return [_instruction(g, unstored, order) if isinstance(g, _Group) else g for g in scheduled]


def _is_chainable(instruction: Instruction, min_size: int) -> bool:
    if isinstance(instruction, Map):
        return instruction.out.size >= min_size and instruction.out.is_whole
    if not (isinstance(instruction, Reduce) and instruction.is_float_sum):
        return False
    length, inner = instruction.sum_shape
    fits = inner > 1 or _MIN_SUMMED_ROW <= length <= MAX_SUMMED_ROW
    return fits and instruction.source.size >= min_size and instruction.out.is_whole


class _Scheduler:
    """Gathers steps into groups. Each waits until something that cannot join it has to come after.

    A cheap value joins no group. Each of its readers gets a copy of the steps that make it.
    """

    def __init__(self, inner: dict[Buffer, int]) -> None:
        self._unread = inner
        """For each result that only chains read: how many of those reads are still to come."""
        self._scheduled: list[Instruction | _Group] = []
        self._waiting: list[_Group] = []
        self._owners: dict[Buffer, _Group] = {}
        """The waiting group that makes each result."""
        self._recomputed: dict[Buffer, _Group] = {}
        self._recomputed_from: dict[Buffer, list[Buffer]] = defaultdict(list)

    def add_step(self, step: _Step) -> None:
        out, operands = step.out.buffer, _operands(step)
        if isinstance(step, Map):
            group = _Group({out: step}, dict.fromkeys(operands), step.out.shape, None, [])
        else:
            group = _Group(
                {out: step}, {step.source: None}, (step.source.size,), step.sum_shape, []
            )
        for view in operands:
            if recipe := self._recomputed.get(view.buffer):
                self._unread[view.buffer] -= 1
                if not (joined := recipe.joined_with(group)):
                    self._compute_once(view.buffer)
                elif not self._unread[view.buffer]:
                    del self._recomputed[view.buffer]
                group = joined or group
        if self._is_worth_recomputing(step, group):
            self._recomputed[out] = group
            for view in group.reads:
                self._recomputed_from[view.buffer].append(out)
        else:
            group.owned.append(out)
            self._wait(group)

    def add_other(self, instruction: Instruction) -> None:
        if isinstance(instruction, Repeat):
            self._close_all()
        elif isinstance(instruction, _Step) and instruction.out.is_whole:
            out, operands = instruction.out.buffer, _operands(instruction)
            # Small steps wait behind a sum, which gives further sums the time to join it.
            if any(view.buffer in self._owners for view in operands):
                self._wait(_Group({out: instruction}, dict.fromkeys(operands), None, None, [out]))
                return
        elif self._waiting or self._recomputed:
            self._make_way_for(instruction)
        self._scheduled.append(instruction)

    def finish(self) -> list[Instruction | _Group]:
        self._close_all()
        return self._scheduled

    def _is_worth_recomputing(self, step: _Step, group: _Group) -> bool:
        """Whether reading what it is made from costs less than storing it and reading it back."""
        out = step.out.buffer
        if not (isinstance(step, Map) and step.formula in _CHEAP and self._unread.get(out)):
            return False
        sources = group.full_reads()
        # Of several sources, none may have to be stored for this alone.
        allowed = 1 if any(source in self._unread for source in sources) else 2
        is_light = sum(source.itemsize for source in sources) <= allowed * out.itemsize
        return is_light and len(group.steps) <= _MAX_RECOMPUTED_STEPS

    def _compute_once(self, buffer: Buffer) -> None:
        """Gives up recomputing a value."""
        if group := self._recomputed.pop(buffer, None):
            group.owned.append(buffer)
            self._wait(group)

    def _wait(self, group: _Group) -> None:
        if group.shape is not None:
            for maker in self._makers(group):
                group = self._join(maker, group)
        if group.sum_shape is not None:
            for other in [other for other in self._waiting if other.sum_shape]:
                if other.full_reads() & group.full_reads():
                    group = self._join(other, group)
        self._waiting.append(group)
        self._owners.update(dict.fromkeys(group.owned, group))
        if len(self._waiting) > _MAX_WAITING:
            self._close(self._waiting[0])

    def _join(self, waiting: _Group, group: _Group) -> _Group:
        """Both as one, unless a third would have to run between them. If not, the latter."""
        joined = waiting.joined_with(group)
        if joined is None or self._needs_itself(joined):
            return group
        self._waiting.remove(waiting)
        return joined

    def _makers(self, group: _Group) -> Iterable[_Group]:
        """The waiting groups whose results it reads."""
        return {self._owners[v.buffer]: None for v in group.reads if v.buffer in self._owners}

    def _needs_itself(self, group: _Group) -> bool:
        earlier, owned = list(self._makers(group)), set(group.owned)
        for maker in earlier:
            if not owned.isdisjoint(maker.owned):
                return True
            earlier += [other for other in self._makers(maker) if other not in earlier]
        return False

    def _make_way_for(self, instruction: Instruction) -> None:
        touched = {view.buffer for view in instruction.views()}
        written = dict.fromkeys(view.buffer for view in instruction.written())
        for source in written:
            for buffer in self._recomputed_from.pop(source, ()):
                self._compute_once(buffer)
        for group in list(self._waiting):
            # A sum runs while its terms are still in the cache, and then frees them.
            is_urgent = group.sum_shape is not None or group.shape is None
            is_needed = not touched.isdisjoint(group.owned)
            if is_urgent or is_needed or any(view.buffer in written for view in group.reads):
                self._close(group)

    def _close(self, group: _Group) -> None:
        if group in self._waiting:
            self._waiting.remove(group)
            for maker in self._makers(group):
                self._close(maker)
            for buffer in group.owned:
                del self._owners[buffer]
            self._scheduled.append(group)

    def _close_all(self) -> None:
        for buffer in list(self._recomputed):
            self._compute_once(buffer)
        while self._waiting:
            self._close(self._waiting[0])


def _finer_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...] | None:
    """A shape that splits the axes of both, if there is one."""
    if first == second:
        return first
    if math.prod(first) != math.prod(second):
        return None
    if len(first) == 1 or len(second) == 1:
        return max(first, second, key=len)
    # Each axis ends where the product of the lengths so far reaches a cut.
    cuts = sorted({*accumulate(first, mul), *accumulate(second, mul)})
    axes = list(pairwise([1, *cuts]))
    if len(axes) > MAX_RANK or any(end % start for start, end in axes):
        return None
    return tuple(end // start for start, end in axes)


def _instruction(group: _Group, unstored: set[Buffer], order: Mapping[Buffer, int]) -> Instruction:
    if len(group.steps) == 1:
        return next(iter(group.steps.values()))

    def reshaped(view: View) -> View:
        assert group.shape is not None
        finer = view if view.shape == group.shape else view.reshaped(group.shape)
        assert finer is not None
        return finer

    steps = [group.steps[buffer] for buffer in sorted(group.steps, key=order.__getitem__)]
    maps = [step for step in steps if isinstance(step, Map)]
    sums = [step for step in steps if isinstance(step, Reduce)]
    read = {o: reshaped(o) for s in steps for o in _operands(s) if o.buffer not in group.steps}
    operands = {view: number for number, view in enumerate(dict.fromkeys(read.values()))}
    results = {step.out.buffer: number for number, step in enumerate(maps, len(operands))}

    def number(view: View) -> int:
        return results[view.buffer] if view.buffer in results else operands[read[view]]

    links = [
        Link(
            step.formula, tuple(map(number, step.operands)), step.out.dtype, step.out.buffer.origin
        )
        for step in maps
    ]
    kept = set(group.owned) - unstored
    outs = [step.out for step in maps if step.out.buffer in kept]
    if not outs and not sums:
        outs = [maps[-1].out]
    return Chain(
        (*map(reshaped, outs), *(step.out for step in sums)),
        tuple(operands),
        tuple(links),
        tuple(map(number, outs)),
        tuple(number(step.source) for step in sums),
        group.sum_shape,
    )
