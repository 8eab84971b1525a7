"""Arithmetic, activations, losses and comparisons."""

import math

import numpy as np

from gradloom.core.engine.formulas.registry import Scalar, formula

ZERO: Scalar = np.float32(0)
HALF: Scalar = np.float32(0.5)
ONE: Scalar = np.float32(1)
TWO: Scalar = np.float32(2)
LOG_FLOOR: Scalar = np.float32(-100)


@formula
def negate(x: Scalar) -> Scalar:
    return -x


@formula
def add(left: Scalar, right: Scalar) -> Scalar:
    return left + right


@formula
def subtract(left: Scalar, right: Scalar) -> Scalar:
    return left - right


@formula
def multiply(left: Scalar, right: Scalar) -> Scalar:
    return left * right


@formula
def divide(left: Scalar, right: Scalar) -> Scalar:
    return left / right


@formula
def remainder(left: Scalar, right: Scalar) -> Scalar:
    return math.fmod(left, right)


@formula
def power(base: Scalar, exponent: Scalar) -> Scalar:
    return math.pow(base, exponent)


@formula
def maximum(left: Scalar, right: Scalar) -> Scalar:
    return left if left > right or left != left else right


@formula
def minimum(left: Scalar, right: Scalar) -> Scalar:
    return left if left < right or left != left else right


@formula
def absolute(x: Scalar) -> Scalar:
    return abs(x)


@formula
def sign(x: Scalar) -> Scalar:
    zero, one = type(x)(0), type(x)(1)
    return one if x > zero else type(x)(zero - one) if x < zero else x


@formula
def floor(x: Scalar) -> Scalar:
    """`math.floor` would go through an integer."""
    fraction = math.fmod(x, ONE)
    if not abs(fraction) > ZERO:
        return x
    return x - fraction - (ONE if fraction < ZERO else ZERO)


@formula
def nearest(x: Scalar) -> Scalar:
    """Halves go to the even neighbour."""
    fraction = math.fmod(abs(x), ONE)
    if not fraction > ZERO:
        return x
    below = abs(x) - fraction
    rounds_up = fraction > HALF or (fraction == HALF and math.fmod(below, TWO) == ONE)
    return math.copysign(below + ONE if rounds_up else below, x)


@formula
def sin(x: Scalar) -> Scalar:
    return math.sin(x)


@formula
def cos(x: Scalar) -> Scalar:
    return math.cos(x)


@formula
def erf(x: Scalar) -> Scalar:
    return math.erf(x)


@formula
def log1p(x: Scalar) -> Scalar:
    return math.log1p(x)


@formula
def softplus(x: Scalar) -> Scalar:
    return (ZERO if x <= ZERO else x) + math.log1p(math.exp(-abs(x)))


@formula
def sqrt(x: Scalar) -> Scalar:
    return math.sqrt(x)


@formula
def exp(x: Scalar) -> Scalar:
    return math.exp(x)


@formula
def expm1(x: Scalar) -> Scalar:
    return math.expm1(x)


@formula
def log(x: Scalar) -> Scalar:
    return math.log(x)


@formula
def relu(x: Scalar) -> Scalar:
    zero = type(x)(0)
    return zero if x <= zero else x


@formula
def sigmoid(x: Scalar) -> Scalar:
    return ONE / (ONE + math.exp(-x))


@formula
def tanh(x: Scalar) -> Scalar:
    return math.tanh(x)


@formula
def relu_gradient(upstream: Scalar, y: Scalar) -> Scalar:
    return ZERO if y <= ZERO else upstream


@formula
def sigmoid_gradient(upstream: Scalar, y: Scalar) -> Scalar:
    return upstream * y * (ONE - y)


@formula
def tanh_gradient(upstream: Scalar, y: Scalar) -> Scalar:
    return upstream * (ONE - y * y)


@formula
def binary_cross_entropy(probability: Scalar, target: Scalar) -> Scalar:
    log_yes, log_no = math.log(probability), math.log1p(-probability)
    log_yes = LOG_FLOOR if log_yes < LOG_FLOOR else log_yes
    log_no = LOG_FLOOR if log_no < LOG_FLOOR else log_no
    return (target - ONE) * log_no - target * log_yes


@formula
def logit_cross_entropy(logit: Scalar, target: Scalar) -> Scalar:
    return (ZERO if logit <= ZERO else logit) - logit * target + math.log1p(math.exp(-abs(logit)))


@formula
def equal(left: Scalar, right: Scalar) -> Scalar:
    return left == right


@formula
def less(left: Scalar, right: Scalar) -> Scalar:
    return left < right


@formula
def less_equal(left: Scalar, right: Scalar) -> Scalar:
    return left <= right


@formula
def select(condition: Scalar, if_true: Scalar, if_false: Scalar) -> Scalar:
    return if_true if condition else if_false


@formula
def is_new_max(candidate: Scalar, best: Scalar) -> Scalar:
    return (candidate > best) | ((candidate != candidate) & (best == best))


@formula
def is_new_min(candidate: Scalar, best: Scalar) -> Scalar:
    return (candidate < best) | ((candidate != candidate) & (best == best))
