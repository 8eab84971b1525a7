"""How often the metrics' 95% intervals hold the truth, on simulated answers.

It also counts how often two equally good models are said to differ, which should be 5%.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.signal import lfilter

from gradloom.core.base.dtypes import Array
from gradloom.core.tasks import CLASSIFICATION, REGRESSION, Answers, metrics_of
from gradloom.core.tasks.uncertainty import compare_paired, interval, row_clusters

REPEATS = 1000
ROWS_FOR_TRUTH = 400_000
GROUP_ROWS = 20

Noise = Callable[[tuple[int, ...]], Array]
generator = np.random.default_rng(0)


def normal(shape: tuple[int, ...]) -> Array:
    return generator.normal(size=shape)


def heavy_tailed(shape: tuple[int, ...]) -> Array:
    return generator.standard_t(4, shape)


def grouped(shape: tuple[int, ...]) -> Array:
    """Half of the variance is shared within a group."""
    shared = normal((shape[0] // GROUP_ROWS, *shape[1:])).repeat(GROUP_ROWS, 0)
    return (shared + normal(shape)) / np.sqrt(2)


def drifting(shape: tuple[int, ...]) -> Array:
    """Each value has a correlation of 0.9 with the one before."""
    return lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], normal((shape[0] + 100, 1)), axis=0)[100:]


def classifiers(shares: list[float], noise: Noise, rows: int) -> list[Answers]:
    """Two calibrated models of equal skill."""
    actual, found = generator.choice(len(shares), (rows, 1), p=shares), []
    for _ in range(2):
        evidence = 1.4 * np.eye(len(shares))[actual] + noise((rows, 1, len(shares)))
        odds = shares * np.exp(1.4 * evidence)
        found.append(Answers(actual, odds.argmax(-1), odds / odds.sum(-1, keepdims=True)))
    return found


def regressors(noise: Noise, rows: int) -> list[Answers]:
    actual = 2 * normal((rows, 1))
    return [Answers(actual, actual + noise((rows, 1))) for _ in range(2)]


def report(title: str, models: Callable[[int], list[Answers]], rows: int, clusters=None) -> None:
    endless = models(ROWS_FOR_TRUTH)[0]
    samples = [models(rows) for _ in range(REPEATS)]
    print(f"{title}, {rows:,} rows")
    for metric in metrics_of(REGRESSION if endless.soft is None else CLASSIFICATION):
        truth = metric.compute(endless)
        spans = [interval(metric, metric.formula(first), clusters) for first, _ in samples]
        gaps = [compare_paired(metric, *pair, clusters) for pair in samples]
        covered = np.mean([span.low <= truth <= span.high for span in spans if span])
        differ = np.mean([not gap.is_within_noise for gap in gaps if gap])
        print(f"  {metric.name:18} covered {covered:.1%}, said to differ {differ:.1%}")


def main() -> None:
    groups, blocks = np.arange(400) // GROUP_ROWS, row_clusters(np.arange(400), None, True)
    report("Two classes", partial(classifiers, [0.75, 0.25], normal), 1000)
    report("Two classes", partial(classifiers, [0.6, 0.4], normal), 60)
    report("2% positives", partial(classifiers, [0.98, 0.02], normal), 1000)
    report("Ten classes", partial(classifiers, [0.1] * 10, normal), 200)
    report("Two classes in groups", partial(classifiers, [0.7, 0.3], grouped), 400, groups)
    report("Numbers", partial(regressors, normal), 50)
    report("Numbers with heavy tails", partial(regressors, heavy_tailed), 300)
    report("Numbers in groups", partial(regressors, grouped), 400, groups)
    report("A series", partial(regressors, drifting), 400, blocks)


if __name__ == "__main__":
    main()
