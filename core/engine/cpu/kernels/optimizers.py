"""The fused optimizer step. A unit is one element of a weight."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.formulas import cpu_formula
from gradloom.core.engine.cpu.intrinsics import NULL, Address, pointer, read_record
from gradloom.core.engine.cpu.kernels.common import item_type, report_fault


class UpdateArgs(NamedTuple):
    weight: Address
    gradient: Address
    coefficients: Address
    faults: Address
    fault: int
    first_moment: Address = NULL
    second_moment: Address = NULL


def update(rule_name: str, moment_count: int, dtype: str) -> KernelBody:
    rule, item = cpu_formula(rule_name), item_type(dtype)
    zero, smallest, infinity = item(0), np.finfo(item).tiny, item(np.inf)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, UpdateArgs)
        weights, gradients = pointer(args.weight, item), pointer(args.gradient, item)
        firsts, seconds = pointer(args.first_moment, item), pointer(args.second_moment, item)
        # As a tuple they stay in registers, whatever the loop stores.
        c = pointer(args.coefficients, item)
        coefficients = (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8])
        non_finite = np.int32(0)
        for i in range(start, stop):
            first = firsts[i] if moment_count > 0 else zero
            second = seconds[i] if moment_count > 1 else zero
            weight, first, second = rule(weights[i], gradients[i], first, second, coefficients)
            weights[i] = weight
            non_finite = np.int32(non_finite | (not abs(weight) < infinity))
            # Moments decay into denormals, which many processors handle slowly.
            if moment_count > 0:
                firsts[i] = zero if abs(first) < smallest else first
            if moment_count > 1:
                seconds[i] = zero if abs(second) < smallest else second
        if non_finite:
            report_fault(args.faults, args.fault, 1)

    return kernel
