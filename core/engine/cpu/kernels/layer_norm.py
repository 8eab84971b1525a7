"""LayerNorm and its gradient, which go over each row a few times while it is in the cache."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import Address, KernelBody, pointer, read_record
from gradloom.core.engine.cpu.jit.vectors import (
    LANES,
    load,
    multiply_add,
    reduce_sum,
    splat,
    sqrt,
    store,
)
from gradloom.core.engine.cpu.kernels.common import fill_zeros

_single = np.float32
_ZERO, _ONE = _single(0), _single(1)
_STATISTICS_PITCH = 12


class LayerNormArgs(NamedTuple):
    out: Address
    statistics: Address
    x: Address
    weight: Address
    bias: Address
    eps: Address
    width: int


class LayerNormGradientArgs(NamedTuple):
    out: Address
    sums: Address
    upstream: Address
    x: Address
    weight: Address
    statistics: Address
    width: int
    rows: int
    splits: int


def layer_norm() -> KernelBody:
    """A unit is a row. The corrected two-pass algorithm finds its mean and variance."""

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, LayerNormArgs)
        width, zeros, eps = args.width, splat(_ZERO), pointer(args.eps, _single)[0]
        share = _ONE / _single(width)
        for row in range(start, stop):
            x, out = args.x + 4 * row * width, args.out + 4 * row * width
            sums = zeros
            for i in range(0, width, LANES):
                sums += load(x + 4 * i, width - i, zeros)
            rough_mean = reduce_sum(sums) * share
            sums = squares = zeros
            for i in range(0, width, LANES):
                deviation = load(x + 4 * i, width - i, splat(rough_mean)) - rough_mean
                sums, squares = sums + deviation, multiply_add(deviation, deviation, squares)
            correction, spread = reduce_sum(sums) * share, reduce_sum(squares) * share
            variance = spread - correction * correction
            # Rounding can take it below 0, and squares that overflow can make it NaN.
            variance = variance if variance >= _ZERO else _ZERO if variance < _ZERO else spread
            scale = _ONE / sqrt(variance + eps)
            saved = pointer(args.statistics + row * _STATISTICS_PITCH, _single)
            saved[0], saved[1], saved[2] = rough_mean, correction, scale
            for i in range(0, width, LANES):
                standard = (load(x + 4 * i, width - i, zeros) - rough_mean - correction) * scale
                weight = load(args.weight + 4 * i, width - i, zeros)
                bias = load(args.bias + 4 * i, width - i, zeros)
                store(out + 4 * i, width - i, multiply_add(standard, weight, bias))

    return kernel


def layer_norm_gradient() -> KernelBody:
    """A unit is a split of the rows, with its own sums for the weight and the bias."""

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, LayerNormGradientArgs)
        width, zeros = args.width, splat(_ZERO)
        share = _ONE / _single(width)
        for split in range(start, stop):
            of_weight = args.sums + 8 * split * width
            of_bias = of_weight + 4 * width
            fill_zeros(of_weight, 2 * width, _single)
            first, end = split * args.rows // args.splits, (split + 1) * args.rows // args.splits
            for row in range(first, end):
                offset = 4 * row * width
                x, upstream, out = args.x + offset, args.upstream + offset, args.out + offset
                saved = pointer(args.statistics + row * _STATISTICS_PITCH, _single)
                rough_mean, correction, scale = splat(saved[0]), saved[1], saved[2]
                sums = moments = zeros
                for i in range(0, width, LANES):
                    at, count = 4 * i, width - i
                    standard = (load(x + at, count, rough_mean) - rough_mean - correction) * scale
                    gradient = load(upstream + at, count, zeros)
                    weighted = gradient * load(args.weight + at, count, zeros)
                    sums, moments = sums + weighted, multiply_add(weighted, standard, moments)
                    so_far = load(of_weight + at, count, zeros)
                    store(of_weight + at, count, multiply_add(gradient, standard, so_far))
                    store(of_bias + at, count, load(of_bias + at, count, zeros) + gradient)
                mean, moment = reduce_sum(sums) * share, reduce_sum(moments) * share
                for i in range(0, width, LANES):
                    at, count = 4 * i, width - i
                    standard = (load(x + at, count, rough_mean) - rough_mean - correction) * scale
                    gradient = load(upstream + at, count, zeros)
                    centred = gradient * load(args.weight + at, count, zeros) - mean
                    store(out + at, count, multiply_add(standard, -moment, centred) * scale)

    return kernel
