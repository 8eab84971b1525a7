"""Copies and transposes through whole registers, of whatever dtype, as packing needs."""

from collections.abc import Callable
from typing import Any

from numba import types

from gradloom.core.engine.cpu.jit.intrinsics import Address, Item, intrinsic
from gradloom.core.engine.cpu.jit.llvm import WORD, Code, VectorBuilder, clamp_below


def _copy_vector(typing: Any, target: Any, source: Any, count: Any, item: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        simd = VectorBuilder.filling_register(context, builder, item.instance_type)
        simd.store(args[0], simd.load(args[1], args[2]))
        return context.get_dummy_value()

    return types.void(*[types.int64] * 3, item), generate


copy_vector: Callable[[Address, Address, int, Item], None] = intrinsic(_copy_vector)
"""(target, source, count, item): writes a whole vector, of up to `count` elements and zeros."""


def _transpose_square(
    typing: Any,
    target: Any,
    target_pitch: Any,
    source: Any,
    source_pitch: Any,
    lines: Any,
    length: Any,
    item: Any,
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        target, target_pitch, source, source_pitch, lines, length, _ = args
        simd = VectorBuilder.filling_register(context, builder, item.instance_type)
        half = simd.lanes // 2
        indices = (clamp_below(builder, WORD(n), lines) for n in range(simd.lanes))
        starts = (builder.add(source, builder.mul(index, source_pitch)) for index in indices)
        square = [simd.load(start, length) for start in starts]
        # Interleaving the first half of the lines with the second, often enough, transposes.
        zips = [
            [lane + side for lane in range(start, start + half) for side in (0, simd.lanes)]
            for start in (0, half)
        ]
        for _ in range(half.bit_length()):
            square = [
                simd.shuffle(square[n], square[n + half], z) for n in range(half) for z in zips
            ]
        for n, vector in enumerate(square):
            simd.store(builder.add(target, builder.mul(WORD(n), target_pitch)), vector)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 6, item), generate


transpose_square: Callable[[Address, int, Address, int, int, int, Item], None] = intrinsic(
    _transpose_square
)
"""Turns up to a vector's length of `lines`, each up to as long, into `length` whole vectors."""
