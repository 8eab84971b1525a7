"""The optimizers' update rules for one element of a weight, compiled into both back ends.

A rule takes the weight, its gradient, two moments and the optimizer's row of coefficients, and
returns the new weight and moments.
"""

import math

from gradloom.core.engine.formulas import Formula, Scalar


def sgd(weight: Scalar, gradient: Scalar, first: Scalar, second: Scalar, row: Scalar) -> Scalar:
    weight_decay, lr = row[:2]
    return weight - lr * (gradient + weight_decay * weight), first, second


def momentum(
    weight: Scalar, gradient: Scalar, velocity: Scalar, second: Scalar, row: Scalar
) -> Scalar:
    weight_decay, lr, beta = row[:3]
    velocity = beta * velocity + (gradient + weight_decay * weight)
    return weight - lr * velocity, velocity, second


def rms(weight: Scalar, gradient: Scalar, square: Scalar, second: Scalar, row: Scalar) -> Scalar:
    """RMSprop; and AdaGrad, for which both `alpha` and `one_minus_alpha` are 1."""
    weight_decay, lr, alpha, one_minus_alpha, eps = row[:5]
    gradient += weight_decay * weight
    square = alpha * square + one_minus_alpha * gradient * gradient
    return weight - lr * gradient / (math.sqrt(square) + eps), square, second


def adam(weight: Scalar, gradient: Scalar, mean: Scalar, square: Scalar, row: Scalar) -> Scalar:
    """Adam; AdamW, through `decay_factor`; and NAdam, through `gradient_lr`."""
    weight_decay, decay_factor, gradient_lr, mean_lr = row[:4]
    one_minus_beta1, beta2, one_minus_beta2, bias_correction, eps = row[4:9]
    gradient += weight_decay * weight
    mean += one_minus_beta1 * (gradient - mean)
    square = beta2 * square + one_minus_beta2 * gradient * gradient
    step = (gradient_lr * gradient + mean_lr * mean) / (math.sqrt(square) * bias_correction + eps)
    return decay_factor * weight - step, mean, square


def adadelta(
    weight: Scalar, gradient: Scalar, square: Scalar, step_square: Scalar, row: Scalar
) -> Scalar:
    weight_decay, lr, rho, one_minus_rho, eps = row[:5]
    gradient += weight_decay * weight
    square = rho * square + one_minus_rho * gradient * gradient
    step = math.sqrt(step_square + eps) / math.sqrt(square + eps) * gradient
    return weight - lr * step, square, rho * step_square + one_minus_rho * step * step


UPDATE_RULES: dict[str, Formula] = {
    rule.__name__: rule for rule in (sgd, momentum, rms, adam, adadelta)
}
