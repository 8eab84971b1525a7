"""The linear baseline: ridge regression for numbers, and logistic regression for classes.

Both have scikit-learn's default penalty. Long data is sampled, and large pictures and long windows
are cut down, so that a fit takes about two seconds at most.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.array_cache import new_array
from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import as_lazy
from gradloom.core.base.windows import held_values
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import FEATURES, TARGET, feature_arrays, feed_encoders
from gradloom.core.data.token_bags import TokenBag
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.tasks.answers import MOST_TAGS

_MOST_NUMBERS = 1 << 23
"""In the matrix of features, or of outputs, that is held at once."""
_BLOCK_NUMBERS = 1 << 19
_NUMBERS_A_SAMPLED_ROW = 1000
_MOST_FEATURES = 1 << 14
_FEW_OUTPUTS = 16
_MOST_ROWS = 200_000
_PICTURE_SIDE = 32
_WINDOW_NUMBERS = 1000
_BAG_TOKENS, _MOST_COUNTED_TEXTS = 1000, 10_000
_BAG_LENGTH = 3.0
"""At unit length, the default penalty would be about ten times too strong for texts."""
_MOST_WHITENED = 1024
"""With more features than this, inverting their covariance costs more than it saves."""
_WORK = 1 << 32
"""The multiplications that logistic regression's forward passes may take in all."""
_EXP_WORK = 100
"""What a softmax costs for one output, in multiplications."""
_SMALL_PRODUCT = 1 << 23
_PASS_LIMITS = 20, 200
_REMEMBERED_STEPS = 10
_TOLERANCE = 1e-9
_SUFFICIENT_DECREASE = 1e-4
_LEAST_RELATIVE_PENALTY = 1e-12
"""Keeps the equations solvable if huge columns repeat each other."""


@dataclass(frozen=True)
class _Features:
    """Lays a data set's arrays of features out as one matrix."""

    levels: dict[str, int]
    """By array: how many values an array of indices has, or 0 for one of numbers."""
    stride: int
    """Between the pixels that are kept."""
    skipped: int
    """The earliest steps of a long window, which are left out."""
    bags: dict[str, TokenBag]
    """By array of texts."""

    @classmethod
    def of(cls, dataset: Dataset) -> "_Features":
        arrays = {name: a for name, a in dataset.named_arrays.items() if name != TARGET}
        bags = _bags(dataset)
        levels = {n: 0 if n in bags else _levels(held_values(a)) for n, a in arrays.items()}
        shape, encoders = dataset.features.shape, feed_encoders(dataset.preprocessing, FEATURES)
        is_picture = len(shape) == 4 or any(encoder.is_image for encoder in encoders)
        stride, skipped = math.ceil(min(shape[-2:]) / _PICTURE_SIDE) if is_picture else 1, 0
        if (fitted := dataset.preprocessing) and fitted.window:
            steps = max(_WINDOW_NUMBERS // math.prod(shape[2:]), 1) + fitted.rows_ahead
            skipped = max(shape[1] - steps, 0)
        return cls(levels, stride, skipped, bags)

    def width(self, dataset: Dataset) -> int:
        first = np.zeros(1, np.int64)
        return sum(self._taken(dataset, n, first).size * max(k, 1) for n, k in self.levels.items())

    def blocks(self, dataset: Dataset, rows: Array) -> list[Array]:
        """The rows, in parts that are small enough to lay out."""
        size = max(self.width(dataset), math.prod(dataset.features.shape[1:]))
        return np.array_split(rows, min(math.ceil(len(rows) * size / _BLOCK_NUMBERS), len(rows)))

    def matrix(self, dataset: Dataset, rows: Array) -> Array:
        parts = []
        for name, levels in self.levels.items():
            values = self._taken(dataset, name, rows)
            values = values[..., None] == np.arange(levels) if levels else values
            parts.append(values.reshape(len(rows), -1))
        return np.concatenate(parts, axis=1, dtype=np.float64)

    def _taken(self, dataset: Dataset, name: str, rows: Array) -> Array:
        values: Array = dataset.named_arrays[name][rows]
        if name in self.bags:
            return _BAG_LENGTH * self.bags[name].matrix(values)
        if self.skipped:
            return values[:, self.skipped :]
        is_thinned = name == FEATURES and self.stride > 1
        return values[..., :: self.stride, :: self.stride] if is_thinned else values


def _paddings(dataset: Dataset) -> dict[str, int]:
    """By array of texts."""
    arrays = feature_arrays(dataset.preprocessing.features) if dataset.preprocessing else {}
    return {name: e.padding for name, (e, *_) in arrays.items() if e.padding is not None}


def _bags(dataset: Dataset) -> dict[str, TokenBag]:
    rows, paddings = fixed_sample(dataset.split.training, _MOST_COUNTED_TEXTS), _paddings(dataset)
    return {
        name: TokenBag.fit(dataset.named_arrays[name][rows], padding, _BAG_TOKENS // len(paddings))
        for name, padding in paddings.items()
    }


def _levels(array: Array) -> int:
    return int(array.max()) + 1 if array.dtype == np.int64 and array.min() >= 0 else 0


@dataclass(frozen=True, eq=False)
class LinearModel:
    name: str
    """Such as "logistic regression"; it also says if the model saw less than the network."""
    features: _Features
    centre: Array
    weights: Array
    """(outputs, features)."""
    bias: Array
    classes: int
    """0 for numbers."""

    def outputs(self, dataset: Dataset, rows: Array) -> Array:
        """Encoded numbers as (rows, places), or probabilities as (rows, places, classes)."""
        blocks = (self.features.matrix(dataset, b) for b in self.features.blocks(dataset, rows))
        # Not by BLAS if it can be helped, whose threads spin afterwards and slow training.
        is_large = len(self.weights) > _FEW_OUTPUTS
        products = [
            np.einsum("ij,kj->ik", x - self.centre, self.weights, optimize=is_large) for x in blocks
        ]
        scores = np.concatenate(products) + self.bias
        if not self.classes:
            return np.asarray(scores)
        return np.exp(_log_softmax(scores.reshape(len(rows), -1, self.classes), -1))


def is_quick_to_fit(dataset: Dataset, most_rows: int) -> bool:
    """Whether a fit would not hold up a sample of so many rows, such as one during training."""
    width = math.prod(dataset.features.shape[1:]) + _BAG_TOKENS * bool(_paddings(dataset))
    numbers = len(dataset.split.training) * width
    return min(numbers, _MOST_NUMBERS) <= most_rows * _NUMBERS_A_SAMPLED_ROW


def fit_linear(dataset: Dataset, target: Array, classes: int) -> LinearModel | None:
    """A model of `target`, which is (rows, places), from the training rows.

    There is none for data that a linear model does not suit: a class for each token or pixel, or
    too many features.
    """
    training, places = dataset.split.training, target.shape[1]
    if not len(training) or places > MOST_TAGS:
        return None
    features = _Features.of(dataset)
    if places > 1 and classes and any(features.levels.values()):
        return None  # it would read the next token, which the network may not
    if not 0 < (width := features.width(dataset)) <= _MOST_FEATURES:
        return None
    outputs = places * max(classes, 1)
    rows = fixed_sample(training, min(_MOST_NUMBERS // max(width, 4 * outputs), _MOST_ROWS))
    allocate = np.empty if as_lazy(dataset.features) is None else new_array
    x, start = allocate((len(rows), width), np.float64), 0
    for block in features.blocks(dataset, rows):
        x[start : start + len(block)] = features.matrix(dataset, block)
        start += len(block)
    centre, y = x.mean(0), target[rows]
    if not (np.isfinite(centre).all() and np.isfinite(y).all()):
        return None
    x -= centre
    weights, bias = _logistic(x, y, classes) if classes else _ridge(x, y.astype(np.float64))
    name = "logistic regression" if classes else "ridge regression"
    if features.bags:
        name += " with TF-IDF"
    if len(rows) < len(training):
        name += f" on {len(rows):,} of the training rows"
    if features.stride > 1:
        name += " with smaller pictures"
    if features.skipped:
        name += " with shorter windows"
    return LinearModel(name, features, centre, weights, bias, classes)


def _penalized(gram: Array, penalty: float = 1.0) -> Array:
    gram[np.diag_indices(len(gram))] += penalty + _LEAST_RELATIVE_PENALTY * gram.diagonal()
    return gram


def _ridge(x: Array, y: Array) -> tuple[Array, Array]:
    mean = y.mean(0)
    if len(x) >= x.shape[1]:
        return np.linalg.solve(_penalized(x.T @ x), x.T @ (y - mean)).T, mean
    return np.linalg.solve(_penalized(x @ x.T), y - mean).T @ x, mean  # the smaller, dual form


def _log_softmax(scores: Array, axis: int) -> Array:
    scores = scores - scores.max(axis, keepdims=True)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis, keepdims=True)))


def _product(left: Array, right: Array) -> Array:
    """A small one avoids BLAS, whose threads wait long for each other on a busy machine."""
    is_small = left.size * right.shape[1] <= _SMALL_PRODUCT
    return np.asarray(np.einsum("ij,jk->ik", left, right) if is_small else left @ right)


def _logistic(
    x: Array, y: Array, classes: int, is_uncorrelated: bool = False
) -> tuple[Array, Array]:
    """The parameters are one matrix while they are fitted, whose last column is the bias."""
    (rows, width), places = x.shape, y.shape[1]
    if 1 < rows <= min(width // 2, _MOST_WHITENED) and x.any():
        return _logistic_in_span(x, y, classes)
    truth = y.T[:, None] == np.arange(classes)[:, None]  # (places, classes, rows)
    # Two classes have one weight between them in the textbook form, so each has half of it here.
    penalty = 2.0 if classes == 2 else 1.0

    def objective(parameters: Array) -> tuple[float, Array]:
        weights = parameters[:, :-1]
        logs = _log_softmax((_product(weights, x.T) + parameters[:, -1:]).reshape(truth.shape), 1)
        gaps = (np.exp(logs) - truth).reshape(-1, rows)
        loss = penalty / 2 * np.vdot(weights, weights) - logs.sum(where=truth)
        return float(loss), np.column_stack([_product(gaps, x) + penalty * weights, gaps.sum(1)])

    # The Hessian is roughly the features' covariance, whose inverse saves most of the passes.
    curvature, is_whitened = 0.2 / classes, width <= _MOST_WHITENED and not is_uncorrelated
    if is_whitened:
        inverse = np.linalg.inv(_penalized(curvature * (x.T @ x), penalty))
    else:
        inverse = 1 / (curvature * np.einsum("ij,ij->j", x, x) + penalty)

    def precondition(gradient: Array) -> Array:
        weights = (_product if is_whitened else np.multiply)(gradient[:, :-1], inverse)
        return np.column_stack([weights, gradient[:, -1] / (curvature * rows)])

    start = np.zeros((places * classes, width + 1))
    start[:, -1] = np.log(truth.mean(2).ravel() + _TOLERANCE)
    work = rows * (width + _EXP_WORK) * max(len(start), 8)  # a thin product waits for memory
    found = _lbfgs(objective, precondition, start, int(np.clip(_WORK // work, *_PASS_LIMITS)))
    return found[:, :-1], found[:, -1]


def _logistic_in_span(x: Array, y: Array, classes: int) -> tuple[Array, Array]:
    """The same fit for few, wide rows. The best weights lie in their span, which is smaller."""
    squares, directions = np.linalg.eigh(x @ x.T)
    kept = squares > _LEAST_RELATIVE_PENALTY * squares[-1]
    lengths, directions = np.sqrt(squares[kept]), directions[:, kept]
    weights, bias = _logistic(directions * lengths, y, classes, is_uncorrelated=True)
    return (weights / lengths) @ directions.T @ x, bias


def _lbfgs(
    objective: Callable[[Array], tuple[float, Array]],
    precondition: Callable[[Array], Array],
    point: Array,
    passes: int,
) -> Array:
    """Minimises a convex function by L-BFGS with backtracking, within so many calls of it."""
    history: deque[tuple[Array, Array]] = deque(maxlen=_REMEMBERED_STEPS)
    loss, gradient = objective(point)
    step = -precondition(gradient)
    for _ in range(passes):
        if -(slope := float(np.vdot(gradient, step))) <= _TOLERANCE * loss:
            break
        new_loss, new_gradient = objective(point + step)
        if not new_loss <= loss + _SUFFICIENT_DECREASE * slope:
            step = step / 4
            continue
        if np.vdot(step, change := new_gradient - gradient) > 0:
            history.append((step, change))
        point, loss, gradient = point + step, new_loss, new_gradient
        step = -_newton_step(gradient, history, precondition)
    return point


def _newton_step(
    gradient: Array, history: deque[tuple[Array, Array]], precondition: Callable[[Array], Array]
) -> Array:
    """The gradient times the inverse Hessian that the last steps imply: the two-loop recursion."""
    shares = []
    for step, change in reversed(history):
        shares.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - shares[-1] * change
    result = precondition(gradient)
    if history:
        step, change = history[-1]
        result *= np.vdot(step, change) / np.vdot(change, precondition(change))
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += (share - np.vdot(change, result) / np.vdot(step, change)) * step
    return result
