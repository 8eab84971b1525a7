"""Decoding: how the next token is chosen from a language model's logits."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError

DEFAULT_LENGTH = 200
DEFAULT_TEMPERATURE = 0.8
MAX_LENGTH = 1_000_000


@dataclass(frozen=True)
class Decoding:
    """The settings of one text. A temperature of 0, or a `top_k` of 1, is greedy decoding."""

    length: int = DEFAULT_LENGTH
    """The most tokens to add."""
    temperature: float = DEFAULT_TEMPERATURE
    top_k: int = 0
    """Only so many of the likeliest tokens can be drawn. 0 allows all."""
    seed: int | None = None
    """None gives another text each time."""

    def __post_init__(self) -> None:
        _require_whole("The length", self.length, MAX_LENGTH)
        _require_whole("Top-k", self.top_k)
        if self.seed is not None:
            _require_whole("The seed", self.seed)
        heat = self.temperature
        if isinstance(heat, bool) or not isinstance(heat, Real) or not 0 <= float(heat) < math.inf:
            raise DataError(f"The temperature must be a number of 0 or more, not {heat!r:.40}.")

    @classmethod
    def given(
        cls, length: int | None, temperature: float | None, top_k: int | None, seed: int | None
    ) -> "Decoding":
        """With the default for each that is None."""
        return cls(
            DEFAULT_LENGTH if length is None else length,
            DEFAULT_TEMPERATURE if temperature is None else temperature,
            0 if top_k is None else top_k,
            seed,
        )

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1

    def chances(self, logits: Array) -> Array:
        """Each token's chance of being drawn. Of tokens that tie, the first counts as likelier."""
        chances = np.zeros(len(logits))
        if self.is_greedy:
            chances[np.argmax(logits)] = 1
            return chances
        kept = likeliest(logits, self.top_k) if self.top_k else slice(None)
        scores = logits[kept].astype(np.float64)
        with np.errstate(over="ignore"):
            chances[kept] = np.exp((scores - scores.max()) / self.temperature)
        chances /= chances.sum()
        return chances

    def draw(self, logits: Array, chance: float) -> int:
        """The token that a uniform random number from [0, 1) picks."""
        if self.is_greedy:
            return int(np.argmax(logits))
        ends = np.cumsum(self.chances(logits))
        return int(np.searchsorted(ends / ends[-1], chance, side="right"))


def likeliest(scores: Array, count: int) -> Array:
    """The places of the highest scores, the highest first, and the earlier of two that tie."""
    count = min(count, len(scores))
    candidates = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:count]]


def _require_whole(name: str, value: object, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) <= most:
        bounds = "of 0 or more" if most == math.inf else f"from 0 to {most:,}"
        raise DataError(f"{name} must be a whole number {bounds}, not {value!r:.40}.")
