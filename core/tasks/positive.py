"""Which of two classes is the positive one: the one that a model is there to find."""

import re
from collections.abc import Sequence

from gradloom.core.base.dtypes import Array

_YES = frozenset({"yes", "true", "positive", "pos"})
_NO = frozenset({"no", "false", "negative", "neg", "none", "normal", "benign", "healthy"})
_PAIRS = frozenset({("0", "1"), ("-1", "1"), ("n", "y"), ("f", "t")})
"""Labels that mean no and yes only beside each other: 1 beside 2 does not."""
_NEGATION = re.compile(r"(?:not?|non)[\s_-]*(.+)")
_RARE_SHARE = 0.4


def positive_class(labels: Sequence[str], counts: Array | Sequence[int] = ()) -> int:
    """The index of the label that says yes, else of a clearly rarer one, else of the later.

    `counts` are the rows of each class in the whole data set, so that all its splits agree.
    """
    if len(labels) != 2:
        return 1
    names = [_plain(label) for label in labels]
    says_yes = [_says_yes(*pair) for pair in (names, names[::-1])]
    if says_yes[0] != says_yes[1]:
        return says_yes.index(True)
    return 0 if len(counts) == 2 and counts[0] < _RARE_SHARE * sum(counts) else 1


def _plain(label: str) -> str:
    return re.sub(r"^\+|\.0*$", "", label.strip().casefold())


def _says_yes(name: str, other: str) -> bool:
    negated = _NEGATION.fullmatch(other)
    is_denied = negated is not None and negated[1] == name
    return name in _YES or other in _NO or (other, name) in _PAIRS or is_denied
