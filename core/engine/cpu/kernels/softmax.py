"""Softmax and cross-entropy. A unit is a row, shifted by its largest logit to stay finite."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from gradloom.core.engine.cpu.jit.exponentials import exp_above
from gradloom.core.engine.cpu.jit.intrinsics import (
    NULL,
    Address,
    Item,
    KernelBody,
    inline,
    intrinsic,
    item_bytes,
    pointer,
    read_record,
)
from gradloom.core.engine.cpu.jit.llvm import Code, call_llvm
from gradloom.core.engine.cpu.jit.pipeline import JIT_OPTIONS
from gradloom.core.engine.cpu.jit.vectors import (
    LANES,
    lane_numbers,
    load,
    multiply_add,
    reduce_max,
    reduce_sum,
    splat,
    store,
    where,
)
from gradloom.core.engine.cpu.kernels.common import item_type, report_fault

_BLOCK = 4096
"""About so many logits stay in the cache from one stage to the next."""
_RUN = 1024
"""The terms that are added up in their own dtype. A longer float32 sum would lose small ones."""
_DENORMAL, _LIFT = np.float32(-87.3), 17
_DROP = math.exp(-_LIFT)


class SoftmaxArgs(NamedTuple):
    out: Address
    logits: Address
    width: int


class SoftmaxGradientArgs(NamedTuple):
    out: Address
    result: Address
    upstream: Address
    width: int


class CrossEntropyArgs(NamedTuple):
    out: Address
    statistics: Address
    hits: Address
    logits: Address
    labels: Address
    width: int
    faults: Address
    fault: int


class CrossEntropyGradientArgs(NamedTuple):
    out: Address
    logits: Address
    labels: Address
    statistics: Address
    upstream: Address
    width: int
    upstream_stride: int


def softmax(dtype: str) -> KernelBody:
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args, size = read_record(arguments, SoftmaxArgs), item_bytes(item)
        width, zeros = args.width, splat(item(0))
        for row in range(start, stop):
            out, logits = args.out + row * width * size, args.logits + row * width * size
            largest = _maximum(logits, width, item)
            share = item(1 / _sum_of_exps(logits, width, largest, out, item))
            for i in range(0, width, LANES):
                store(out + i * size, width - i, load(out + i * size, width - i, zeros) * share)

    return kernel


def log_softmax(dtype: str) -> KernelBody:
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args, size = read_record(arguments, SoftmaxArgs), item_bytes(item)
        width, zeros = args.width, splat(item(0))
        for row in range(start, stop):
            out, logits = args.out + row * width * size, args.logits + row * width * size
            largest = _maximum(logits, width, item)
            log_total = math.log(_sum_of_exps(logits, width, largest, NULL, item))
            for i in range(0, width, LANES):
                shifted = load(logits + i * size, width - i, zeros) - largest
                store(out + i * size, width - i, shifted - log_total)

    return kernel


def softmax_gradient(dtype: str, is_log: bool) -> KernelBody:
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args, size = read_record(arguments, SoftmaxGradientArgs), item_bytes(item)
        width, zeros = args.width, splat(item(0))
        for row in range(start, stop):
            offset, total = row * width * size, 0.0
            for first in range(0, width, _RUN):
                sums = zeros
                for i in range(first, min(first + _RUN, width), LANES):
                    upstream = load(args.upstream + offset + i * size, width - i, zeros)
                    y = load(args.result + offset + i * size, width - i, zeros)
                    sums = sums + upstream if is_log else multiply_add(upstream, y, sums)
                total += reduce_sum(sums)
            for i in range(0, width, LANES):
                upstream = load(args.upstream + offset + i * size, width - i, zeros)
                y = load(args.result + offset + i * size, width - i, zeros)
                gradient = upstream - _exp(y) * total if is_log else y * (upstream - total)
                store(args.out + offset + i * size, width - i, gradient)

    return kernel


def cross_entropy(dtype: str) -> KernelBody:
    """The negative log-softmax at each row's label.

    Each stage goes over a block of rows, so that short rows overlap and do not wait on themselves.
    """
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, CrossEntropyArgs)
        width, statistics = args.width, pointer(args.statistics, item)
        pitch, block_rows = width * item_bytes(item), _BLOCK // width + 1
        for first in range(start, stop, block_rows):
            end = min(first + block_rows, stop)
            for row in range(first, end):
                statistics[2 * row] = _maximum(args.logits + row * pitch, width, item)
            for row in range(first, end):
                logits, largest = args.logits + row * pitch, statistics[2 * row]
                statistics[2 * row + 1] = _sum_of_exps(logits, width, largest, NULL, item)
            for row in range(first, end):
                logits, label = args.logits + row * pitch, pointer(args.labels, np.int64)[row]
                if not 0 <= label < width:
                    report_fault(args.faults, args.fault, label)
                    label = 0
                largest, total = statistics[2 * row], statistics[2 * row + 1]
                chosen = pointer(logits, item)[label]
                pointer(args.out, item)[row] = math.log(total) - (chosen - largest)
                is_hit = chosen == largest and total > 0 and _maximum(logits, label, item) < largest
                pointer(args.hits, np.float32)[row] = is_hit

    return kernel


def cross_entropy_gradient(dtype: str) -> KernelBody:
    """(softmax - one-hot label) * upstream."""
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args, size = read_record(arguments, CrossEntropyGradientArgs), item_bytes(item)
        width, statistics = args.width, pointer(args.statistics, item)
        for row in range(start, stop):
            out, logits = args.out + row * width * size, args.logits + row * width * size
            largest, share = splat(statistics[2 * row]), item(1) / statistics[2 * row + 1]
            label = pointer(args.labels, np.int64)[row]
            upstream = pointer(args.upstream, item)[row * args.upstream_stride]
            for i in range(0, width, LANES):
                p = _exp(load(logits + i * size, width - i, largest) - largest) * share
                error = where(lane_numbers(np.int32) == label - i, p - 1, p)
                store(out + i * size, width - i, error * upstream)

    return kernel


@inline
def _maximum(values: Address, count: int, item: Item) -> Any:
    best = lowest = splat(item(-np.inf))
    for i in range(0, count, LANES):
        vector = load(values + item_bytes(item) * i, count - i, lowest)
        best = where(vector > best, vector, best)
    return reduce_max(best)


@inline
def _sum_of_exps(logits: Address, width: int, largest: Any, terms: Address, item: Item) -> float:
    """The sum of exp(logit - largest). The terms are stored too, unless `terms` is NULL."""
    total, lowest, size = 0.0, splat(item(-np.inf)), item_bytes(item)
    for first in range(0, width, _RUN):
        sums = splat(item(0))
        for i in range(first, min(first + _RUN, width), LANES):
            shifted = load(logits + i * size, width - i, lowest) - largest
            term = _gradual_exp(shifted) if terms else _exp(shifted)
            if terms:
                store(terms + i * size, width - i, term)
            sums += term
        total += reduce_sum(sums)
    return total


@inline
def _gradual_exp(x: Any) -> Any:
    """`_exp` down to the denormals, for probabilities whose logarithm may yet be taken."""
    is_tiny = x < _DENORMAL
    terms = _exp(where(is_tiny, x + _LIFT, x))
    return where(is_tiny, terms * _DROP, terms)


def _exp(x: Any) -> Any:
    """exp of a vector with no lane above 0. In float32 it gives 0 for a denormal."""


@inline
def _single_exp(x: Any) -> Any:
    return exp_above(x, _DENORMAL)


@intrinsic
def _library_exp(typing: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return call_llvm(builder, f"exp.v{LANES}f64", args[0].type, args[0])

    return x(x), generate


def _exp_by_dtype(x: Any) -> Any:
    exp = _single_exp if x.element == types.float32 else _library_exp

    def of_vector(x: Any) -> Any:
        return exp(x)

    return of_vector


overload(_exp, jit_options=JIT_OPTIONS)(_exp_by_dtype)
