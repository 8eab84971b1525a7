"""Tells columns of words from sentences, where no number or date shows that there are columns."""

import re
from collections import Counter
from collections.abc import Sequence

from gradloom.core.data.readers.tables.records import WIDE_SPACES, split_sample

NEARLY_ALL, MOST = 0.9, 0.5

_WORDS_A_LABEL, _FEW_LABELS, _FEWEST_ROWS = 2, 12, 4
_SENTENCE_ENDS = tuple(".!?,;:\"'”\u2019…")
_PADDED = re.compile(rb"(?m)^.*?\w {2,}\S")


def spaces_part_words(sample: bytes, spaces: str) -> bool:
    """Whether the lines have equally many cells, which are aligned or stand under a header."""
    rows = [row.cells for row in split_sample(sample, spaces) if row.filled and not row.is_comment]
    if len(rows) < _FEWEST_ROWS:
        return False
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if width < 2 or count < NEARLY_ALL * len(rows):
        return False
    if len(rows[0]) == width and _has_header([row for row in rows if len(row) == width]):
        return True
    # Verse, too, can have as many words in each line, and a play can align its speeches.
    is_aligned = spaces == WIDE_SPACES or len(_PADDED.findall(sample)) > MOST * count
    return is_aligned and sum(map(ends_sentence, rows)) <= MOST * len(rows)


def ends_sentence(cells: Sequence[str]) -> bool:
    return cells[-1].endswith(_SENTENCE_ENDS) and not cells[-1].startswith(('"', "'"))


def holds_labels(cells: Sequence[str]) -> bool:
    """Whether a few short words recur, as the ends of sentences do not."""
    labels = set(cells)
    return len(labels) <= MOST * len(cells) and all(
        len(label.split()) <= _WORDS_A_LABEL and not label.endswith(_SENTENCE_ENDS)
        for label in labels
    )


def _has_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row names the columns, one of which has only a few labels."""
    columns = list(zip(*rows, strict=True))
    return all(name not in cells for name, *cells in columns) and any(
        holds_labels(cells) and 1 < len(set(cells)) <= _FEW_LABELS for _, *cells in columns
    )
