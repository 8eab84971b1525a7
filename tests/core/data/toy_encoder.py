"""An encoder that the product lacks: a text's first words as int64 tokens."""

from dataclasses import dataclass

import numpy as np

from gradloom.core.data.encoders import Encoder, Preview, encoder_type
from gradloom.core.data.encoders.transforms import Indices


@encoder_type("words", "text")
@dataclass(frozen=True)
class WordEncoder(Encoder):
    vocabulary: tuple[str, ...]
    """Token 0 pads, and stands for an unknown word."""

    kind, shape, transform = "text", (3,), Indices()

    @classmethod
    def fit(cls, column, rows):
        words = {word for text in column.values[rows] for word in column.labels[text].split()}
        return cls(column.name, ("", *sorted(words)))

    @classmethod
    def preview(cls, column):
        return Preview(f"up to {max(len(text.split()) for text in column.labels)} words")

    def raw_values(self, column):
        tokens = {word: token for token, word in enumerate(self.vocabulary)}
        texts = [[*text.split(), "", "", ""][:3] for text in (*column.labels, "")]
        return np.array([[tokens.get(word, 0) for word in text] for text in texts])[column.values]
