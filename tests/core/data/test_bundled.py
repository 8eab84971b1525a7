import subprocess
import sys
import zlib

import numpy as np
import pytest

from gradloom.core.base.errors import DataError
from gradloom.core.data import BUNDLED, load_source
from gradloom.core.document.sources import BundledData


def test_digits_are_ucis_test_set_scaled_to_one():
    digits = load_source(BundledData("digits"))
    assert digits.summary.description == "Handwritten digits: 1,797 rows, 64 features, 10 classes"
    assert np.bincount(digits.target).tolist() == [178, 182, 177, 183, 181, 182, 181, 179, 174, 180]
    assert (digits.features[0, :8] * 16).tolist() == [0, 0, 5, 13, 9, 1, 0, 0]
    assert (digits.features.min(), digits.features.max()) == (0, 1)


def test_xor_is_true_where_the_signs_differ():
    xor = load_source(BundledData("xor"))
    np.testing.assert_array_equal(xor.target, xor.features.prod(axis=1) < 0)


def test_spirals_are_three_separate_arms():
    spirals = load_source(BundledData("spirals"))
    assert np.bincount(spirals.target).tolist() == [300] * 3
    distances = np.linalg.norm(spirals.features[:, None] - spirals.features, axis=2)
    nearest = distances.argsort(axis=1)[:, 1]
    assert (spirals.target[nearest] == spirals.target).mean() > 0.98


def test_sorting_shows_each_step_only_the_answers_before_it():
    sorting = load_source(BundledData("sorting"))
    assert np.unique(sorting.features).tolist() == list(range(10))
    np.testing.assert_array_equal(sorting.target, np.sort(sorting.features[:, :6]))
    np.testing.assert_array_equal(sorting.features[:, 6:], sorting.target[:, :-1])


def test_pendulums_swing_by_the_textbook_law():
    pendulum = load_source(BundledData("pendulum"))
    periods = 2 * np.pi * np.sqrt(pendulum.features[:, 0] / 9.81)
    np.testing.assert_allclose(pendulum.target, periods, atol=0.04)


@pytest.mark.parametrize(
    ("name", "shapes", "size"),
    [
        ("shapes", ((1600, 1, 16, 16), (1600,)), 202.0468),
        ("waves", ((1500, 24, 1), (1500, 4)), 110.5386),
        ("sorting", ((3000, 11), (3000, 6)), 913.7182),
        ("pendulum", ((400, 1), (400,)), 45.9876),
    ],
)
def test_generated_sets_never_change(name, shapes, size):
    data = load_source(BundledData(name))
    assert (data.features.shape, data.target.shape) == shapes
    assert np.linalg.norm(data.features.astype(float)) == pytest.approx(size, abs=1e-3)


def test_an_unknown_set_lists_the_known_ones():
    with pytest.raises(DataError, match=r"'mnist'.*digits, spirals, xor"):
        load_source(BundledData("mnist"))


def test_bundled_data_needs_no_table_library():
    code = (
        "import sys; from gradloom.core.data import BUNDLED; BUNDLED['digits'].load();"
        "sys.exit('polars' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_generated_messages_never_change():
    messages, teams = BUNDLED["messages"].load().columns
    assert zlib.crc32("\n".join(messages.labels).encode()) == 2183864821
    assert (len(messages.labels), len(teams.labels)) == (2400, 5)
