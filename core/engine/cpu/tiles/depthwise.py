"""The depthwise kernels' inner loops, as LLVM code unrolled to stay in registers.

A tile is a few neighbouring positions, which meet the same taps, by a few vectors of channels.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.jit.intrinsics import Address, intrinsic
from gradloom.core.engine.cpu.jit.llvm import WORD, Code, VectorBuilder
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.jit.vectors import LANES

# With a weight for each vector, the largest tile takes 15 registers.
TILE_POSITIONS, _TILE_VECTORS = 4, 3


class Patch(NamedTuple):
    """One position or TILE_POSITIONS of them, with all their channels."""

    positions: int
    channels: int
    features: Address
    """At the first position."""
    features_pitch: int
    pixel: Address
    """Under the first tap of the first position."""
    pixel_pitch: int
    weight: Address
    """At the first tap."""
    taps_down: int
    pixel_pitch_down: int
    """This and the like lead from one tap to the next."""
    weight_pitch_down: int
    taps_across: int
    pixel_pitch_across: int
    weight_pitch_across: int


class _Tile:
    """Writes the code for one tile. With a `count`, its one vector has only so many channels."""

    def __init__(
        self,
        simd: VectorBuilder,
        patch: Patch,
        shape: tuple[int, int],
        channel: Code,
        count: Code | None = None,
    ) -> None:
        self._simd, self._b, self._patch, self._count = simd, simd.builder, patch, count
        self._positions, self._vectors = shape
        self._column = self._b.mul(channel, WORD(VECTOR_BYTES // simd.lanes))

    def convolve(self) -> None:
        """Sets each feature to the sum of its pixels times their weights."""
        b, simd, count = self._b, self._simd, self._count
        size = self._positions * self._vectors
        totals = [cgutils.alloca_once_value(b, simd.zeros) for _ in range(size)]
        with self._each_tap() as (weights, pixels):
            factors = [simd.load(address, count) for address in weights] * self._positions
            for total, pixel, factor in zip(totals, pixels, factors, strict=True):
                b.store(simd.multiply_add(simd.load(pixel, count), factor, b.load(total)), total)
        for total, address in zip(totals, self._features(), strict=True):
            simd.store(address, b.load(total), count)

    def correlate(self) -> None:
        """Adds to each weight the sum of its pixels times their features."""
        simd, count = self._simd, self._count
        features = [simd.load(address, count) for address in self._features()]
        with self._each_tap() as (weights, pixels):
            for vector, address in enumerate(weights):
                total = simd.zeros
                for n in range(vector, len(pixels), self._vectors):
                    total = simd.multiply_add(simd.load(pixels[n], count), features[n], total)
                simd.store(address, simd.add(simd.load(address, count), total), count)

    @contextmanager
    def _each_tap(self) -> Iterator[tuple[list[Code], list[Code]]]:
        """Loops over the taps. Gives the addresses of one's weights, and of the pixels under it."""
        b, p = self._b, self._patch
        with _short_loop(b, p.taps_down) as i, _short_loop(b, p.taps_across) as j:
            pixel = b.add(b.mul(i, p.pixel_pitch_down), b.mul(j, p.pixel_pitch_across))
            tap = b.add(b.mul(i, p.weight_pitch_down), b.mul(j, p.weight_pitch_across))
            yield (
                self._addresses(b.add(p.weight, tap), 1, WORD(0)),
                self._addresses(b.add(p.pixel, pixel), self._positions, p.pixel_pitch),
            )

    def _features(self) -> list[Code]:
        return self._addresses(self._patch.features, self._positions, self._patch.features_pitch)

    def _addresses(self, start: Code, positions: int, pitch: Code) -> list[Code]:
        """Those of each vector of the first position, then of the second, and so on."""
        b, addresses = self._b, []
        start = b.add(start, self._column)
        for _ in range(positions):
            start = _in_register(b, start)
            addresses += [b.add(start, WORD(n * VECTOR_BYTES)) for n in range(self._vectors)]
            start = b.add(start, pitch)
        return addresses


def _in_register(b: ir.IRBuilder, address: Code) -> Code:
    """Hides how an address came about. LLVM would run out of registers to keep its terms in."""
    return b.asm(ir.FunctionType(WORD, [WORD]), "", "=r,0", [address], side_effect=False)


@contextmanager
def _short_loop(b: ir.IRBuilder, trips: Code) -> Iterator[Code]:
    """A loop that LLVM may not unroll, which for a few trips only costs time."""
    with cgutils.for_range(b, trips) as loop:
        yield loop.index
        latch = b.block
    hint = b.module.add_metadata(["llvm.loop.unroll.disable"])
    # A loop's metadata must begin with itself, which also keeps it apart from every other's.
    identity = ir.MDValue(b.module, [], name=str(len(b.module.metadata)))
    identity.operands = identity, hint
    latch.terminator.set_metadata("llvm.loop", identity)


def _tiles(simd: VectorBuilder, patch: Patch, positions: int) -> Iterator[_Tile]:
    """Loops over a patch's channels. Each tile is given inside the loop that repeats it."""
    b, start = simd.builder, WORD(0)
    for vectors in _TILE_VECTORS, 1:
        step = WORD(vectors * simd.lanes)
        trips = b.udiv(b.sub(patch.channels, start), step)
        with _short_loop(b, trips) as trip:
            yield _Tile(simd, patch, (positions, vectors), b.add(start, b.mul(trip, step)))
        start = b.add(start, b.mul(trips, step))
    with b.if_then(b.icmp_signed("<", start, patch.channels)):
        yield _Tile(simd, patch, (positions, 1), start, b.sub(patch.channels, start))


def _over_tiles(write: Callable[[_Tile], None]) -> Callable[[Patch], None]:
    def cover(typing: Any, patch: Any) -> Any:
        def generate(context: Any, b: Any, signature: Any, args: Any) -> Code:
            simd = VectorBuilder(b, ir.FloatType(), LANES)
            patch = Patch(*cgutils.unpack_tuple(b, args[0]))
            with b.if_else(b.icmp_signed("==", patch.positions, WORD(1))) as branches:
                for branch, positions in zip(branches, (1, TILE_POSITIONS), strict=True):
                    with branch:
                        for tile in _tiles(simd, patch, positions):
                            write(tile)
            return context.get_dummy_value()

        return types.void(patch), generate

    return intrinsic(cover)


convolve_patch, correlate_patch = _over_tiles(_Tile.convolve), _over_tiles(_Tile.correlate)
