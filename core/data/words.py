"""Splits texts roughly into words, in any script, to judge what a column holds."""

import re
from collections.abc import Sequence
from unicodedata import normalize

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # and kana
_UNSPACED_LETTERS = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_MARKS = "\u0300-\u036f\u0590-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # which \w lacks
_UNSPACED = re.compile(f"[{_IDEOGRAPHS}{_UNSPACED_LETTERS}]")
_WORD = re.compile(
    f"[{_IDEOGRAPHS}{_EMOJI}]|[{_UNSPACED_LETTERS}]{{1,3}}"
    f"|(?:(?![{_IDEOGRAPHS}{_UNSPACED_LETTERS}])[\\w'{_MARKS}])+"
)
_CHARACTERS_READ = 2000
_PIECES_A_WORD = 1.7
"""In a script without spaces."""


def words_in(text: str) -> list[str]:
    """A text's first words, in lower case. Without spaces, a character or three stand for one."""
    return _WORD.findall(normalize("NFKC", text[:_CHARACTERS_READ]).casefold())


def is_unspaced(texts: Sequence[str]) -> bool:
    """Whether they are mostly in a script that puts no spaces between words."""
    joined = "".join(text[:_CHARACTERS_READ] for text in texts)
    return 2 * len(_UNSPACED.findall(joined)) > len(joined)


def usual_words(texts: Sequence[str]) -> float:
    """The mean number of words in a text."""
    if is_unspaced(texts):
        return sum(len(words_in(text)) for text in texts) / len(texts) / _PIECES_A_WORD
    counts = (max(len(text.split()), len(re.findall(f"[{_EMOJI}]", text))) for text in texts)
    return sum(counts) / max(len(texts), 1)


def word_reuse(texts: Sequence[str]) -> float:
    """How many of these different texts the average word is in. Names and labels share few."""
    words = [word for text in texts for word in set(words_in(text)) if not word.isdigit()]
    return len(words) / max(len(set(words)), 1)
