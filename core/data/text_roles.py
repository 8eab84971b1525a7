"""Decides whether a column of texts is worth learning from.

A model can learn any column of texts by heart, and would then learn less from the other columns.
So beside those, a text is proposed only if its words tell something that they do not.
"""

from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.table import Column, as_labels
from gradloom.core.data.words import word_reuse, words_in

_MOST_ROWS, _MOST_WORDS_A_TEXT = 3000, 100
_MOST_CLASSES, _MOST_LEVELS, _MOST_PLACES = 16, 30, 300
_ROWS_A_PLACE, _MOST_FACTORS = 4, 8
_PRIOR_ROWS = 3
_SHUFFLES = 40
_TELLING_DEVIATIONS = 3.0
_FEW_ROWS = 150
"""With fewer, real words seldom stand out so far, and one deviation less will do."""
_NAME_WORDS, _NAMES_A_WORD = 6, 3


def holds_names(column: Column) -> bool:
    """Whether its texts are a few capitalised words that seldom recur, as people's names are."""
    texts = column.labels[:: len(column.labels) // _MOST_ROWS + 1]
    initials = [word[0] for text in texts for word in text.split() if word[0].isalpha()]
    capitals = sum(map(str.isupper, initials))
    is_shouted = 2 * sum(map(str.isupper, texts)) > len(texts)
    is_titled = 0.8 * len(initials) < capitals <= _NAME_WORDS * len(texts) and not is_shouted
    return is_titled and word_reuse(texts) < _NAMES_A_WORD


def words_tell(text: Column, target: Column, are_classes: bool, others: Sequence[Column]) -> bool:
    """Whether rows that share a word have targets more alike than the other columns explain.

    It is a permutation test on what a linear model of those columns leaves, and on that times
    each of their first few places, since a word may mean one thing here and another there.
    """
    rows = np.flatnonzero(~target.is_missing & np.isfinite(target.values))
    generator = np.random.default_rng(0)
    rows = generator.permutation(rows)[:_MOST_ROWS]
    cells = np.column_stack([np.nan_to_num(c.values[rows]) for c in (text, target, *others)])
    rows = rows[np.unique(cells, axis=0, return_index=True)[1]]  # copies agree for no reason
    wanted = (
        _one_hot(as_labels(target).values[rows], _MOST_CLASSES)
        if are_classes
        else _standard(target.values[rows])
    )
    known = _design(others, rows)
    left = wanted - known @ np.linalg.lstsq(known, wanted)[0]
    members, starts = _rows_by_word(text, rows)
    if not len(starts):
        return False
    sizes = np.diff(starts, append=len(members))

    def agreement(residuals: Array) -> float:
        sums = np.square(np.add.reduceat(residuals[members], starts)).sum(1)
        own = np.add.reduceat(np.square(residuals).sum(1)[members], starts)
        return float(((sums - own) / (sizes + _PRIOR_ROWS)).sum())

    def stands_out(residuals: Array, deviations: float) -> bool:
        by_chance = [agreement(generator.permutation(residuals)) for _ in range(_SHUFFLES)]
        return bool(agreement(residuals) > np.mean(by_chance) + deviations * np.std(by_chance))

    if stands_out(left, _TELLING_DEVIATIONS - (len(rows) < _FEW_ROWS)):
        return True
    factors = known[:, 1 : _MOST_FACTORS + 1]
    products = (left[:, :2, None] * (factors - factors.mean(0))[:, None]).reshape(len(rows), -1)
    return stands_out(products - products.mean(0), 2 * _TELLING_DEVIATIONS)


def _rows_by_word(text: Column, rows: Array) -> tuple[Array, Array]:
    """The places among `rows` that hold each shared word, and where each word's places start."""
    holders: dict[str, list[int]] = {}
    for place, label in enumerate(text.values[rows].tolist()):
        words = words_in(text.labels[label])[:_MOST_WORDS_A_TEXT] if label >= 0 else [""]
        for word in dict.fromkeys(words):
            holders.setdefault(word, []).append(place)
    shared = [places for places in holders.values() if 1 < len(places) < len(rows)]
    members = np.array([place for places in shared for place in places], np.int64)
    return members, np.cumsum([0, *map(len, shared)])[:-1]


def _design(others: Sequence[Column], rows: Array) -> Array:
    """The matrix of a linear model, whose first column is ones."""
    parts = [
        _one_hot(c.values[rows], _MOST_LEVELS) if c.has_labels else _standard(c.values[rows])
        for c in others
    ]
    most = min(_MOST_PLACES, len(rows) // _ROWS_A_PLACE)
    return np.column_stack([np.ones(len(rows)), *parts])[:, : most + 1]


def _one_hot(codes: Array, most: int) -> Array:
    """A column for each of the commonest codes."""
    distinct, counts = np.unique(codes, return_counts=True)
    return np.asarray(codes[:, None] == distinct[np.argsort(-counts, kind="stable")[:most]], float)


def _standard(numbers: Array) -> Array:
    """One column of standard scores, without outliers. A missing number is 0."""
    numbers, is_known = numbers.astype(np.float64), np.isfinite(numbers)
    if not is_known.any():
        return np.zeros((len(numbers), 1))
    numbers = np.clip(numbers, *np.quantile(numbers[is_known], [0.005, 0.995]))
    known = numbers[is_known]
    return np.where(is_known, (numbers - known.mean()) / (known.std() or 1), 0)[:, None]
