"""BatchNorm's kernels equal NumPy in float64, and take in the activation after it."""

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.instructions.elementwise import Chain, Map
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.primitives.activations import Clip
from gradloom.core.ir.primitives.batch_norm import BatchNorm
from tests.core.engine.test_optimisations import run

MOMENTUM, EPS = 0.3, 1e-3
ACTIVATIONS = {
    "relu": lambda b, y: b.apply("relu", y),
    "clip": lambda b, y: b.composite(Clip(0, 1.5), y)[0],
}


def batch_norm(b, x):
    vectors = [b.random([x.shape[1]], "float32", low=0.5) for _ in range(4)]
    return b.composite(BatchNorm(MOMENTUM, EPS), x, *vectors)[:3]


def oracle(x, weight, bias, running_mean, running_var, upstream):
    """The result, the gradients of x, the weight and the bias, and the running statistics."""
    x, upstream = np.moveaxis(x, 1, -1), np.moveaxis(upstream, 1, -1)
    axes = tuple(range(x.ndim - 1))
    deviation = np.sqrt(x.var(axes) + EPS)
    unit = (x - x.mean(axes)) / deviation
    to_x = upstream - upstream.mean(axes) - unit * (upstream * unit).mean(axes)
    return [
        np.moveaxis(unit * weight + bias, -1, 1),
        np.moveaxis(to_x * weight / deviation, -1, 1),
        (upstream * unit).sum(axes),
        upstream.sum(axes),
        running_mean + MOMENTUM * (x.mean(axes) - running_mean),
        running_var + MOMENTUM * (x.var(axes, ddof=1) - running_var),
    ]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    batch=st.integers(1, 70),
    channels=st.sampled_from([1, 3, 16, 21, 70]),
    size=st.lists(st.integers(1, 11), max_size=2),
)
@example(33, 21, [27, 30])
def test_values_gradients_and_statistics_equal_numpys(batch, channels, size):
    assume(batch * np.prod(size) > 2)  # the gradient of two rows is all cancellation
    b = CaseBuilder(large=False)
    y, *updated = batch_norm(b, b.random([batch, channels, *size], "float32"))
    found = run(b, [*b.with_gradients(y), *updated])
    for ours, exact in zip(found, oracle(*map(np.float64, b.arrays.values())), strict=True):
        np.testing.assert_allclose(ours, exact, atol=1e-5 * max(np.abs(exact).max(), 1), rtol=0)


@pytest.mark.parametrize("first_row", [0, 300])
def test_the_variance_is_right_far_from_zero_and_after_an_outlier(first_row):
    b = CaseBuilder(large=False)
    _, *updated = batch_norm(b, b.random([20_001, 19], "float32", 1e4 - 2, 1e4 + 2))
    x = next(iter(b.arrays.values()))
    x[0] += first_row
    expected = oracle(*map(np.float64, b.arrays.values()), np.zeros(x.shape))[-2:]
    np.testing.assert_allclose(run(b, updated), expected, rtol=5e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_spoils_its_channel_alone(value):
    b = CaseBuilder(large=False)
    y = batch_norm(b, b.random([50, 19], "float32"))[0]
    next(iter(b.arrays.values()))[40, 17] = value
    assert (np.isnan(run(b, [y])[0]) == (np.arange(19) == 17)).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_activation_costs_no_pass_and_changes_no_bit(activation, monkeypatch):
    b = CaseBuilder(large=False)
    y = batch_norm(b, b.random([3001, 37], "float32"))[0]
    x, weight, bias, *_ = b.arrays.values()
    x[5, 0], weight[1:3], bias[1:3] = np.nan, 0, (0, 1.5)  # two channels lie right on a bound
    results = b.with_gradients(ACTIVATIONS[activation](b, y))
    instructions = plan_program(b.finish(dict(enumerate(results)))).instructions
    assert not any(isinstance(i, Map | Chain) for i in instructions)
    monkeypatch.setenv("GRADLOOM_THREADS", "1")
    expected = run(b, results, fuses=False)
    monkeypatch.setenv("GRADLOOM_THREADS", "3")
    for found, plain in zip(run(b, results), expected, strict=True):
        np.testing.assert_array_equal(found, plain)
