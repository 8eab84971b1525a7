"""The folds of a cross-validation, on random strata and groups."""

import numpy as np
import pytest

from gradloom.core import DataError
from gradloom.core.data.splits.folds import Folding
from gradloom.core.document.state import TrainingSettings

STOPPING = TrainingSettings(patience=3)


def random_case(seed):
    random = np.random.default_rng(seed)
    count, folds = random.integers(30, 200), random.integers(2, 7)
    rows = np.sort(random.choice(300, count, replace=False))
    strata = random.choice(3, count, p=[0.7, 0.2, 0.1])
    return random, rows, strata, int(folds)


@pytest.mark.parametrize("seed", range(10))
def test_each_row_is_scored_once_and_each_class_is_spread_evenly(seed):
    _, rows, strata, folds = random_case(seed)
    splits = Folding(rows, strata).splits(folds, STOPPING)
    assert np.array_equal(np.sort(np.concatenate([split.test for split in splits])), rows)
    for split in splits:
        assert len(split.validation)
        assert np.array_equal(np.sort(np.concatenate(split)), rows)
    counts = [np.bincount(strata[np.isin(rows, split.test)], minlength=3) for split in splits]
    assert np.ptp(counts, axis=0).max() <= 1


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_a_group_is_in_one_part_of_each_fold_however_uneven_they_are(seed, is_ordered):
    random, rows, strata, folds = random_case(seed)
    groups = np.append(np.arange(folds + 1), random.geometric(0.3, len(rows) - folds - 1) - 1)
    groups = np.sort(groups) if is_ordered else random.permutation(groups)
    splits = Folding(rows, strata, groups, is_ordered=is_ordered).splits(folds, STOPPING)
    assert len(splits) == folds
    for split in splits:
        parts = [set(groups[np.isin(rows, part)]) for part in split]
        assert all((parts[0], parts[2]))
        assert sum(map(len, parts)) == len(set.union(*parts))
        if is_ordered:
            assert (np.diff(np.concatenate(split)) > 0).all()


def test_folds_in_time_follow_each_other_and_train_on_all_before():
    splits = Folding(np.arange(12), np.zeros(12, int), is_ordered=True).splits(
        3, TrainingSettings()
    )
    assert [split.test.tolist() for split in splits] == [[3, 4, 5], [6, 7, 8], [9, 10, 11]]
    assert [len(split.training) for split in splits] == [3, 6, 9]


def test_the_most_folds_are_one_a_row_or_a_group():
    rows, strata = np.arange(6), np.zeros(6, int)
    assert len(Folding(rows, strata).splits(6, STOPPING)) == 6
    for folding, most in [
        (Folding(rows, strata), 6),
        (Folding(rows, strata, rows // 2), 3),
        (Folding(rows, strata, is_ordered=True), 5),
    ]:
        with pytest.raises(DataError, match=f"too many.*at most {most}"):
            folding.splits(most + 1, STOPPING)
