"""Joins a text's tokens into words, and finds what each word adds to an answer.

That is its Shapley value: the mean change as it joins the words before it, over all orders of
joining. A word that has not joined is left out, and the rest move up as in a shorter text.
"""

import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoders.tokenizer import Token
from gradloom.core.evaluation.tokens import read_length
from gradloom.core.explanations.records import ExplainedText, Word

_QUICK_WORK, _MOST_PASSES = 4_000_000_000, 2048
_SLOW_WORK, _FEW_PASSES = 120_000_000_000, (48, 256)
"""Multiply-adds, and passes. A costly model may take longer, since few passes say little."""
_PASSES_A_WORD = 3
"""The least. With fewer, runs of words count as one."""
_UNSPACED_SCRIPTS = "CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"


class WordSpan(NamedTuple):
    """A word's characters in its text, and its tokens' steps in the row."""

    start: int
    end: int
    steps: tuple[int, ...]


def word_spans(text: str, tokens: Sequence[Token]) -> list[WordSpan]:
    """Tokens that touch inside a word are joined. In a script without spaces, each stands alone."""
    words: list[WordSpan] = []
    spaces: tuple[int, ...] = ()
    for step, (_, _, start, end) in enumerate(tokens):
        if not (piece := text[start:end]).strip():
            spaces += (step,) * bool(piece)  # they go with the next word; [CLS] goes with none
            continue
        start, end = end - len(piece.lstrip()), start + len(piece.rstrip())
        while end < len(text) and _is_mark(text[end]):  # which a tokenizer may have dropped
            end += 1
        steps, spaces = (*spaces, step), ()
        last = words[-1] if words else None
        if last and (start < last.end or (start == last.end and _is_inside_word(text, start))):
            words[-1] = WordSpan(last.start, max(end, last.end), last.steps + steps)
        else:
            words.append(WordSpan(start, end, steps))
    return words


def _is_mark(character: str) -> bool:
    """Whether it belongs to the character before it, as an accent or a joiner does."""
    return unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf")


def _is_inside_word(text: str, place: int) -> bool:
    before = place - 1 - (text[place - 1] in _APOSTROPHES)
    after = place + (text[place] in _APOSTROPHES)
    if before < 0 or after >= len(text):
        return False
    return all(
        (c.isalnum() or _is_mark(c)) and not unicodedata.name(c, "").startswith(_UNSPACED_SCRIPTS)
        for c in (text[before], text[after])
    )


@dataclass(frozen=True, eq=False)
class TokenizedText:
    """One row's text in one column."""

    encoder: TextEncoder
    text: str
    tokens: Sequence[Token]
    words: Sequence[WordSpan]

    @classmethod
    def of(cls, encoder: TextEncoder, text: str) -> Self:
        tokens = encoder.tokens(text)
        return cls(encoder, text, tokens, word_spans(text, tokens))

    def in_phrases(self, size: int) -> Self:
        """With each run of so many words as one."""
        runs = (self.words[first : first + size] for first in range(0, len(self.words), size))
        phrases = [WordSpan(r[0].start, r[-1].end, sum((w.steps for w in r), ())) for r in runs]
        return type(self)(self.encoder, self.text, self.tokens, phrases)

    def rows(self, has_word: Array) -> Array:
        """A row of ids for each row of `has_word`, which is (rows, words)."""
        padding, count = self.encoder.tokenizer.padding, len(self.tokens)
        is_kept = np.ones((len(has_word), count), bool)
        for place, word in enumerate(self.words):
            is_kept[:, word.steps] = has_word[:, place, None]
        ids = np.where(is_kept, np.array([token.id for token in self.tokens], np.int64), padding)
        rows = np.full((len(has_word), self.encoder.length), padding, np.int64)
        rows[:, :count] = np.take_along_axis(ids, np.argsort(~is_kept, 1, kind="stable"), 1)
        return rows

    def passage(self, values: Array) -> ExplainedText:
        pairs = zip(self.words, values.tolist(), strict=True)
        words = tuple(Word(word.start, word.end, value) for word, value in pairs)
        return ExplainedText(
            self.encoder.name, self.text, words, read_length(self.encoder, self.text)
        )


def word_contributions(
    texts: Sequence[TokenizedText], answer_to: Callable[[Mapping[str, Array]], Array], work: int
) -> list[ExplainedText]:
    """`answer_to` takes rows of ids by column, and `work` is the multiply-adds of one row."""
    passes = max(
        min(_QUICK_WORK // work, _MOST_PASSES), int(np.clip(_SLOW_WORK // work, *_FEW_PASSES))
    )
    passes = max(passes, 2 * _PASSES_A_WORD * len(texts))
    size = math.ceil(
        sum(len(text.words) for text in texts) / (passes // _PASSES_A_WORD - len(texts) + 1)
    )
    texts = [text.in_phrases(max(size, 1)) for text in texts]
    *ends, count = accumulate(len(text.words) for text in texts)

    def worth(has_word: Array) -> Array:
        parts = zip(texts, np.split(has_word, ends, axis=1), strict=True)
        return answer_to({text.encoder.name: text.rows(part) for text, part in parts})

    values = _exact(worth, count) if 2**count <= passes else _estimated(worth, count, passes)
    return [text.passage(part) for text, part in zip(texts, np.split(values, ends), strict=True)]


def _exact(worth: Callable[[Array], Array], count: int) -> Array:
    """Shapley values from every subset."""
    has_word = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    worths, sizes = worth(has_word), has_word.sum(1)
    weights = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    gains = (
        weights[sizes[~has]] @ (worths[has] - worths[~has])  # both halves are in the same order
        for has in has_word.T
    )
    return np.fromiter(gains, np.float64)


def _estimated(worth: Callable[[Array], Array], count: int, passes: int) -> Array:
    """Shapley values by Kernel SHAP: a weighted linear fit to subsets and their complements.

    Each word is tried alone, since that weighs most, and the other subsets are seeded draws.
    The values add up exactly.
    """
    random, sizes = np.random.default_rng(0), np.arange(2, count - 1)
    kernel, draws = 1 / (sizes * (count - sizes)), passes // 2 - count - 1
    drawn = random.choice(sizes, (draws, 1), p=kernel / kernel.sum())
    subsets = np.vstack(
        [np.eye(count, dtype=bool), random.random((draws, count)).argsort() < drawn]
    )
    weights = np.repeat([2 / (count * (count - 1)), kernel.sum() / draws], [count, draws])
    halves = np.vstack([subsets, np.ones(count, bool)])
    with_them, with_the_rest = worth(np.vstack([halves, ~halves])).reshape(2, -1)
    *gaps, total = with_them - with_the_rest
    # What is fitted is each word's distance from an even share, so these sum to 0.
    shares, roots = subsets.mean(1), np.sqrt(weights)
    beyond = (np.array(gaps) + total) / 2 - shares * total
    fitted = np.linalg.lstsq((subsets - shares[:, None]) * roots[:, None], beyond * roots, 1e-9)[0]
    return np.asarray(fitted + total / count)
