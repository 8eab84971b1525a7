"""The quick screen may pass only batches that the range checks would not warn of."""

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from gradloom.core.data.ranges import fit_ranges, range_limits
from gradloom.core.training.inference.input_ranges import RangeCheck
from gradloom.core.training.inference.screening import Screen

SHAPES = [(), (1,), (5,), (64,), (300,), (7, 3), (9, 9), (3, 7, 7), (7, 7, 3)]
SOURCES = [
    lambda random, shape: random.normal(size=shape),
    lambda random, shape: random.uniform(50, 60, shape),
    lambda random, shape: random.uniform(1, 9, shape) * (random.random(shape) < 0.7),
    lambda random, shape: random.normal(size=shape).cumsum(0) + 30,
]


def trained(source, random, shape):
    return fit_ranges(source(random, (300, *shape)).astype(np.float32), np.arange(300))


@seed(0)
@settings(max_examples=25, deadline=None, database=None)
@given(
    st.sampled_from(SHAPES), st.sampled_from(SOURCES), st.sampled_from([1, 6, 40]), st.booleans()
)
def test_it_hides_no_warning(shape, source, rows, has_ranges):
    random = np.random.default_rng(rows)
    ranges = trained(source, random, shape) if has_ranges else ()
    screened = RangeCheck("x", ranges, not has_ranges)
    for factor in (1, 1e-3, 0.1, 0.3, 1.2, 2, 30, -1, 0, np.nan):
        for part in (np.s_[:], np.s_[::3], np.s_[..., 0]):
            batch = source(random, (rows, *shape)).astype(np.float32, order="F")
            batch[part] *= factor
            assert screened.warnings(batch) == screened._checked(batch)


@pytest.mark.parametrize("rows", [1, 32, 9000])
@pytest.mark.parametrize("shape", [(), (20,), (7, 3), (3, 7, 7)])
def test_it_passes_rows_like_those_of_training(shape, rows):
    random = np.random.default_rng(0)
    limits = range_limits(trained(SOURCES[0], random, shape))
    batch = SOURCES[0](random, (rows, *shape)).astype(np.float32)
    assert Screen(limits, batch).passes(batch)
