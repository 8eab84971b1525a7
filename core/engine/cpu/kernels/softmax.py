"""Softmax and cross-entropy. A unit is a row, shifted by its largest logit to stay finite."""

import math
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.elementary import vector_math
from gradloom.core.engine.cpu.helpers import helper
from gradloom.core.engine.cpu.kernels.common import element, report
from gradloom.core.engine.cpu.kernels.copies import BLOCK
from gradloom.core.engine.cpu.pointers import fields, pointer, scratch
from gradloom.core.engine.cpu.vectors import LANES, largest, load, splat, store, total, where

_BLOCK_BYTES = 8 * BLOCK


class Rows(NamedTuple):
    out: int
    logits: int
    width: int
    labels: int = 0
    upstream: int = 0
    faults: int = 0
    fault: int = 0


class _RowSteps(NamedTuple):
    """Each takes addresses and a count of elements."""

    largest: Any
    total: Any
    shift: Any
    scale: Any
    exponentiate: Any


def _row_steps(dtype: str) -> _RowSteps:
    item = element(dtype)
    size, lowest = np.dtype(item).itemsize, item(-np.inf)

    def row_largest(row: int, count: int) -> Any:
        best = splat(lowest)
        for i in range(0, count, LANES):
            some = load(row + size * i, count - i, best)
            best = where(some > best, some, best)
        return largest(best)

    def row_total(row: int, count: int) -> float:
        whole, zeros = 0.0, splat(item(0))
        for start in range(0, count, BLOCK):  # a long float32 sum would lose its small terms
            sums = zeros
            for i in range(start, min(start + BLOCK, count), LANES):
                sums = sums + load(row + size * i, count - i, zeros)
            whole += total(sums)
        return whole

    def shift(out: int, row: int, count: int, less: Any) -> None:
        for i in range(0, count, LANES):
            some = load(row + size * i, count - i, splat(less))
            store(out + size * i, count - i, some - splat(less))

    def scale(row: int, count: int, factor: Any) -> None:
        for i in range(0, count, LANES):
            some = load(row + size * i, count - i, splat(factor))
            store(row + size * i, count - i, some * splat(factor))

    def exponentiate(row: int, count: int) -> None:
        values = pointer(row, item)
        for i in range(count):
            values[i] = vector_math.exp(values[i])

    steps: list[Any] = [row_largest, row_total, shift, scale, exponentiate]
    return _RowSteps._make(map(helper, steps))


def softmax(dtype: str, as_gradient: bool) -> KernelBody:
    """As the gradient of cross-entropy, it is (softmax - one-hot label) * upstream."""
    item = element(dtype)
    size = np.dtype(item).itemsize
    row_largest, row_total, shift, scale, exponentiate = _row_steps(dtype)

    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, Rows)
        width, pitch, step = args.width, args.width * size, max(BLOCK // args.width, 1)
        for first in range(start, stop, step):
            end = min(first + step, stop)
            for line in range(first, end):
                logits = args.logits + line * pitch
                shift(args.out + line * pitch, logits, width, row_largest(logits, width))
            exponentiate(args.out + first * pitch, (end - first) * width)
            for line in range(first, end):
                out = args.out + line * pitch
                scale(out, width, item(1 / row_total(out, width)))
                if as_gradient:
                    label = pointer(args.labels, np.int64)[line]
                    if 0 <= label < width:
                        pointer(out, item)[label] -= item(1)
                    scale(out, width, pointer(args.upstream, item)[line])

    return kernel


def log_softmax(dtype: str, as_loss: bool) -> KernelBody:
    """As cross-entropy, it gives only the label's entry of each row, negated."""
    item = element(dtype)
    size = np.dtype(item).itemsize
    row_largest, row_total, shift, _, exponentiate = _row_steps(dtype)

    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, Rows)
        width, room = args.width, scratch(_BLOCK_BYTES)
        for line in range(start, stop):
            logits = args.logits + line * width * size
            top, whole = row_largest(logits, width), 0.0
            for first in range(0, width, BLOCK):
                count = min(BLOCK, width - first)
                shift(room, logits + first * size, count, top)
                exponentiate(room, count)
                whole += row_total(room, count)
            if as_loss:
                label = pointer(args.labels, np.int64)[line]
                if not 0 <= label < width:
                    report(args.faults, args.fault, label)
                    label = 0
                shifted = pointer(logits, item)[label] - top
                pointer(args.out, item)[line] = math.log(whole) - shifted
            else:
                out = args.out + line * width * size
                shift(out, logits, width, top)
                shift(out, out, width, item(math.log(whole)))

    return kernel
