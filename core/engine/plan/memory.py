"""Places temporary buffers in one arena, reusing the memory of those that are no longer needed."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.views import Buffer, View

ALIGNMENT = 64
# Placing by size wastes memory to suit the caches, and no cache holds more than this.
_MAX_BYTES_BY_SIZE = 1 << 26


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def view_uses(instructions: Sequence[Instruction]) -> list[list[View]]:
    """The views that each instruction touches, in running order.

    A loop gets an entry at each end, so that whatever it needs from one iteration to the next
    keeps its memory throughout.
    """
    uses: list[list[View]] = []
    for instruction in instructions:
        if not isinstance(instruction, Repeat):
            uses.append(instruction.views())
            continue
        inside = [*view_uses(instruction.test), [instruction.goes_on], *view_uses(instruction.body)]
        live = [*instruction.carried, *instruction.captured]
        uses += [live, *inside, live]
    return uses


def place_temporaries(
    uses: Sequence[Sequence[Buffer]], kept: Iterable[Buffer], by_size: bool = False
) -> int:
    """Set each buffer's start, and return the arena's size.

    `uses` lists the temporaries that each instruction touches; `kept` ones last to the end.
    `by_size` hands a buffer's memory only to others of its size, unless that takes too much.
    """
    last_use = {buffer: index for index, buffers in enumerate(uses) for buffer in buffers}
    last_use.update(dict.fromkeys(kept, len(uses)))
    if by_size and (size := _place(uses, last_use, _SizeClasses())) <= _MAX_BYTES_BY_SIZE:
        return size
    return _place(uses, last_use, _FirstFit())


def _place(
    uses: Sequence[Sequence[Buffer]],
    last_use: Mapping[Buffer, int],
    arena: "_FirstFit | _SizeClasses",
) -> int:
    placed: set[Buffer] = set()
    for index, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in placed:
                placed.add(buffer)
                buffer.start = arena.take(aligned(buffer.nbytes))
        for buffer in dict.fromkeys(buffers):
            if last_use[buffer] == index:
                arena.release(buffer.start, aligned(buffer.nbytes))
    return arena.size


class _SizeClasses:
    """An allocator with a free list for each size, which reuses memory only at the same size.

    Threads share out equal sizes alike, so each finds its part of the memory in its own cache.
    """

    def __init__(self) -> None:
        self.size = 0
        self._free: dict[int, list[int]] = {}

    def take(self, nbytes: int) -> int:
        if free := self._free.get(nbytes):
            return free.pop()
        self.size += nbytes
        return self.size - nbytes

    def release(self, start: int, nbytes: int) -> None:
        self._free.setdefault(nbytes, []).append(start)


class _FirstFit:
    """A first-fit allocator over a sorted list of gaps."""

    # Looking no further keeps placement linear however scattered the gaps get.
    _GAPS_SEARCHED = 64

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def take(self, nbytes: int) -> int:
        for index in range(max(0, len(self._gaps) - self._GAPS_SEARCHED), len(self._gaps)):
            start, end = self._gaps[index]
            if start + nbytes < end:
                self._gaps[index] = start + nbytes, end
                return start
            if start + nbytes == end or end == self.size:
                del self._gaps[index]
                self.size = max(self.size, start + nbytes)
                return start
        self.size += nbytes
        return self.size - nbytes

    def release(self, start: int, nbytes: int) -> None:
        if nbytes == 0:
            return
        end = start + nbytes
        index = bisect_left(self._gaps, (start, end))
        if index < len(self._gaps) and self._gaps[index][0] == end:
            end = self._gaps.pop(index)[1]
        if index > 0 and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, end))
