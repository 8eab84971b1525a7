import numpy as np
import pytest
from scipy import stats

from gradloom.core import ComputeGraph
from tests.core.nodes import composed


def passed(g, **options):
    g.forward(**options)
    return g


def test_dropout_drops_its_share_and_its_gradient_uses_the_same_mask():
    g = passed(composed.noisy())
    values = g.get_output()
    g.backward()
    assert np.unique(values) == pytest.approx([0, 4 / 3])
    assert (values == 0).mean() == pytest.approx(0.25, abs=0.005)
    np.testing.assert_array_equal(g["x"].gradient, values)
    np.testing.assert_array_equal(g.get_output(), values)


@pytest.mark.parametrize(("rate", "value"), [(0, 1), (1, 0)])
def test_dropout_at_its_ends(rate, value):
    assert (passed(composed.noisy(rate=rate)).get_output() == value).all()


def test_noise_is_standard_normal_and_uncorrelated():
    noise = passed(composed.noisy())["noise"].value
    assert noise.dtype == np.float64
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    for axis in (0, 1):
        assert abs(np.mean(noise * np.roll(noise, 1, axis))) < 0.015


def test_inference_is_quiet():
    g = passed(composed.noisy(), training=False)
    assert (g.get_output() == 1).all()
    assert not g["noise"].value.any()
    assert (g["uniform"].value == 0.5).all()


def test_uniform_noise_fills_the_unit_interval_evenly():
    drawn = np.sort(passed(composed.noisy())["uniform"].value, None)
    np.testing.assert_allclose(drawn, np.linspace(0, 1, drawn.size), atol=0.006)


def test_draws_follow_the_seed_the_node_and_the_pass_through_a_save(tmp_path):
    g = passed(composed.noisy())
    first = g.get_output()
    g.save(tmp_path / "noisy.json")
    np.testing.assert_array_equal(passed(composed.noisy()).get_output(), first)
    for other in (
        g["twin"].value,
        passed(composed.noisy(seed=1)).get_output(),
        passed(g).get_output(),
    ):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015
    resumed = passed(ComputeGraph.load(tmp_path / "noisy.json"))
    np.testing.assert_array_equal(resumed.get_output(), g.get_output())


def test_each_iteration_draws_afresh_and_the_gradient_draws_the_same():
    g = ComputeGraph()
    body, (x,) = composed.counted_loop(g, "loop", [(20_000,)], 3)
    body.add_output(body.add_node("Dropout", x, rate=0.5))
    g.add_output(*composed.run_loop(g, "loop", g.add_input(np.ones(20_000), True, "x")))
    g.forward()
    g.backward()
    assert (g.get_output() != 0).mean() == pytest.approx(1 / 8, abs=0.01)
    np.testing.assert_array_equal(g["x"].gradient, g.get_output())
