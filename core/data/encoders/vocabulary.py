"""Fits a tokenizer to some texts by byte-pair encoding (BPE), in any script.

The library's trainer breaks ties by the order of a hash table if it must cut the alphabet short or
mark the pieces that continue a word. It is asked to do neither, so equal texts give an equal fit.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from gradloom.core.data.encoders.tokenizer import Tokenizer, well_formed

PADDING, UNKNOWN = _SPECIAL = "[PAD]", "[UNK]"
MOST_TOKENS = 512
"""Of one text."""

_MOST_CHARACTERS = 8000
_FEWEST_MERGES, _MOST_MERGES = 600, 8000
_MERGES_A_ROOT = 1.3
"""For each unit of the square root of the characters in all texts, as Heaps' law suggests."""
_LONGEST_PIECE = 24
_SAMPLED_CHARACTERS = 2_000_000
_CHARACTERS_A_TEXT = 8 * MOST_TOKENS
# Invisible marks, the choice of an emoji's style, and Arabic's optional vowels and stretching.
_UNREAD = r"[\p{Cf}\x{FE0E}\x{FE0F}\x{0640}\x{064B}-\x{0652}]"
_WORD = r"▁?(?:[\p{L}\p{M}]+|\p{N}+|.)"


def vocabulary_budget(texts: Sequence[str]) -> int:
    """The most ids that suit these texts. Fewer texts never get more."""
    alphabet = set(_normalizer().normalize_str("".join(_sample(texts))))
    characters = sum(min(len(text), _CHARACTERS_A_TEXT) for text in texts)
    merges = min(max(int(_MERGES_A_ROOT * math.sqrt(characters)), _FEWEST_MERGES), _MOST_MERGES)
    return len(_SPECIAL) + 1 + min(len(alphabet), _MOST_CHARACTERS) + merges


def fit_tokenizer(texts: Sequence[str], size: int) -> Tokenizer:
    """A tokenizer of at most `size` ids. Common words are one token, and others several."""
    from tokenizers import Regex, decoders, models, pre_tokenizers, trainers
    from tokenizers import Tokenizer as LibraryTokenizer

    sample = _sample(texts)
    fitted = LibraryTokenizer(models.BPE(unk_token=UNKNOWN))
    fitted.normalizer = normalizer = _normalizer()
    fitted.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(), pre_tokenizers.Split(Regex(_WORD), "isolated")]
    )
    fitted.decoder = decoders.Metaspace()
    counts = Counter(normalizer.normalize_str(" ".join(sample)))
    commonest = sorted(counts.keys() - {" ", "▁"}, key=lambda letter: (-counts[letter], letter))
    alphabet = ["▁", *commonest][: min(size - len(_SPECIAL), _MOST_CHARACTERS)]
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=list(_SPECIAL),
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        max_token_length=_LONGEST_PIECE,
        show_progress=False,
    )
    fitted.train_from_iterator(sample, trainer)
    return Tokenizer.of(fitted, _SPECIAL.index(PADDING))


def _normalizer() -> Any:
    from tokenizers import Regex, normalizers

    return normalizers.Sequence(
        [
            normalizers.Replace(Regex(_UNREAD), ""),
            normalizers.NFKC(),
            normalizers.Lowercase(),
            normalizers.Replace(Regex(r"\s+"), " "),
            normalizers.Strip(),
        ]
    )


def _sample(texts: Sequence[str]) -> list[str]:
    """The starts of the texts; of evenly spaced ones, if there are very many."""
    characters = sum(min(len(text), _CHARACTERS_A_TEXT) for text in texts)
    spaced = texts[:: characters // _SAMPLED_CHARACTERS + 1]
    return [well_formed(text[:_CHARACTERS_A_TEXT]) for text in spaced]
