"""Finds the classes of files that are named like dog_01.wav and cat-7.wav."""

import re
from collections import Counter
from collections.abc import Sequence

from gradloom.core.base.errors import listed
from gradloom.core.data.readers.arrays.columns import LABEL
from gradloom.core.data.readers.label_keys import label_key
from gradloom.core.data.readers.media.folders import shown
from gradloom.core.data.readers.media.medium import without_suffix
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.usual_names import parse_name

# All before the first number, as in dog_bark_01; or that number, as in 7_george_12.
_START = re.compile(r"[0-9]+(?=[-_. ])|[^0-9(]+")
_FIRST_WORD = re.compile(r"[^-_. ]+(?=[-_. ])")
_FEWEST_FILES_A_CLASS = 3
_LEAST_SHARE_IN_CLASSES = 0.9


def classes_in_names(names: Sequence[str], request: ReadRequest) -> list[str] | None:
    """Each file's class, or None unless a few beginnings cover nearly all of the names."""
    stems = [without_suffix(shown((name,))) for name in names]
    known = {label_key(label) for labels in request.known_labels.values() for label in labels}
    for pattern in _START, _FIRST_WORD:
        starts = [found[0].strip("-_. ") if (found := pattern.match(s)) else "" for s in stems]
        counts = Counter(label_key(start) for start in starts if start)
        common = {key for key, count in counts.items() if count >= _FEWEST_FILES_A_CLASS}
        keys = known or (common if len(common) > 1 else set())
        classes = [start if label_key(start) in keys else "" for start in starts]
        are_splits = all(parse_name(name).split for name in set(classes) if name)
        if sum(map(bool, classes)) >= _LEAST_SHARE_IN_CLASSES * len(names) and not are_splits:
            if request.wants(LABEL):
                found_classes = listed(list(dict.fromkeys(filter(None, classes))), 5)
                request.notes.append(f"The files' names give the classes: {found_classes}.")
            return classes
    return None
