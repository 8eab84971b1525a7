"""Softmax and cross-entropy. A unit is a row, shifted by its largest logit to stay finite."""

import math
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.formulas import vector_math
from gradloom.core.engine.cpu.intrinsics import (
    NULL,
    Address,
    Item,
    alloca,
    inline,
    item_bytes,
    pointer,
    read_record,
)
from gradloom.core.engine.cpu.kernels.common import item_type, report_fault
from gradloom.core.engine.cpu.kernels.copies import BLOCK
from gradloom.core.engine.cpu.vectors import (
    LANES,
    load,
    reduce_max,
    reduce_sum,
    splat,
    store,
    where,
)

_BLOCK_BYTES = 8 * BLOCK


class SoftmaxArgs(NamedTuple):
    out: Address
    logits: Address
    width: int
    labels: Address = NULL
    upstream: Address = NULL
    faults: Address = NULL
    fault: int = 0


def softmax(dtype: str) -> KernelBody:
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, SoftmaxArgs)
        block_rows = max(BLOCK // args.width, 1)
        for first in range(start, stop, block_rows):
            _softmax_block(args, first, min(first + block_rows, stop), item)

    return kernel


def log_softmax(dtype: str) -> KernelBody:
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args, scratch = read_record(arguments, SoftmaxArgs), alloca(_BLOCK_BYTES)
        width, pitch = args.width, args.width * item_bytes(item)
        for row in range(start, stop):
            out, logits = args.out + row * pitch, args.logits + row * pitch
            largest, log_sum = _log_sum_exp(logits, width, scratch, item)
            _subtract(out, logits, width, largest, item)
            _subtract(out, out, width, item(log_sum), item)

    return kernel


def cross_entropy(dtype: str) -> KernelBody:
    """The negative log-softmax at each row's label."""
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args, scratch = read_record(arguments, SoftmaxArgs), alloca(_BLOCK_BYTES)
        for row in range(start, stop):
            logits = args.logits + row * args.width * item_bytes(item)
            largest, log_sum = _log_sum_exp(logits, args.width, scratch, item)
            label = pointer(args.labels, np.int64)[row]
            if not 0 <= label < args.width:
                report_fault(args.faults, args.fault, label)
                label = 0
            pointer(args.out, item)[row] = log_sum - (pointer(logits, item)[label] - largest)

    return kernel


def cross_entropy_gradient(dtype: str) -> KernelBody:
    """(softmax - one-hot label) * upstream."""
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, SoftmaxArgs)
        block_rows = max(BLOCK // args.width, 1)
        for first in range(start, stop, block_rows):
            end = min(first + block_rows, stop)
            _softmax_block(args, first, end, item)
            for row in range(first, end):
                out = args.out + row * args.width * item_bytes(item)
                label = pointer(args.labels, np.int64)[row]
                if 0 <= label < args.width:
                    pointer(out, item)[label] -= item(1)
                _scale(out, args.width, pointer(args.upstream, item)[row], item)

    return kernel


@inline
def _softmax_block(args: SoftmaxArgs, first: int, end: int, item: Item) -> None:
    """The softmax of some rows. They are exponentiated as one, so that short ones fill vectors."""
    width, pitch = args.width, args.width * item_bytes(item)
    for row in range(first, end):
        logits = args.logits + row * pitch
        _subtract(args.out + row * pitch, logits, width, _maximum(logits, width, item), item)
    _exponentiate(args.out + first * pitch, (end - first) * width, item)
    for row in range(first, end):
        out = args.out + row * pitch
        _scale(out, width, item(1 / _sum(out, width, item)), item)


@inline
def _log_sum_exp(logits: Address, width: int, scratch: Address, item: Item) -> tuple[Any, float]:
    """A row's largest logit, and log(sum(exp(logit - largest)))."""
    largest, total = _maximum(logits, width, item), 0.0
    for first in range(0, width, BLOCK):
        count = min(BLOCK, width - first)
        _subtract(scratch, logits + first * item_bytes(item), count, largest, item)
        _exponentiate(scratch, count, item)
        total += _sum(scratch, count, item)
    return largest, math.log(total)


@inline
def _maximum(values: Address, count: int, item: Item) -> Any:
    best = splat(item(-np.inf))
    for i in range(0, count, LANES):
        vector = load(values + item_bytes(item) * i, count - i, best)
        best = where(vector > best, vector, best)
    return reduce_max(best)


@inline
def _sum(values: Address, count: int, item: Item) -> float:
    total, zeros = 0.0, splat(item(0))
    for start in range(0, count, BLOCK):  # a long float32 sum would lose its small terms
        sums = zeros
        for i in range(start, min(start + BLOCK, count), LANES):
            sums = sums + load(values + item_bytes(item) * i, count - i, zeros)
        total += reduce_sum(sums)
    return total


@inline
def _subtract(out: Address, values: Address, count: int, amount: Any, item: Item) -> None:
    for i in range(0, count, LANES):
        vector = load(values + item_bytes(item) * i, count - i, splat(amount))
        store(out + item_bytes(item) * i, count - i, vector - splat(amount))


@inline
def _scale(values: Address, count: int, factor: Any, item: Item) -> None:
    for i in range(0, count, LANES):
        vector = load(values + item_bytes(item) * i, count - i, splat(factor))
        store(values + item_bytes(item) * i, count - i, vector * splat(factor))


@inline
def _exponentiate(values: Address, count: int, item: Item) -> None:
    elements = pointer(values, item)
    for i in range(count):
        elements[i] = vector_math.exp(elements[i])
