"""Texts as bags of tokens weighted by TF-IDF, which is how simple models read them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gradloom.core.base.dtypes import Array


@dataclass(frozen=True, eq=False)
class TokenBag:
    """The commonest tokens of some texts, each with its inverse document frequency."""

    tokens: Array
    """In rising order."""
    weights: Array

    @classmethod
    def fit(cls, rows: Array, padding: int, most: int) -> Self:
        ordered = np.sort(rows, axis=1)
        is_first = np.diff(ordered, axis=1, prepend=ordered[:, :1] - 1) != 0
        tokens, holders = np.unique(ordered[is_first & (ordered != padding)], return_counts=True)
        kept = np.sort(np.argsort(-holders, kind="stable")[:most])
        return cls(tokens[kept], np.log((1 + len(rows)) / (1 + holders[kept])) + 1)

    def matrix(self, rows: Array) -> Array:
        """(rows, tokens): the weights of the tokens that each row holds, at unit length."""
        bags = np.zeros((len(rows), len(self.tokens)))
        holders, steps = np.nonzero(np.isin(rows, self.tokens))
        places = np.searchsorted(self.tokens, rows[holders, steps])
        bags[holders, places] = self.weights[places]
        return np.asarray(bags / np.maximum(np.linalg.norm(bags, axis=1, keepdims=True), 1))
