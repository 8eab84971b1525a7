"""A column of texts: what is typed passes through its tokenizer, as a file's cell does."""

from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import counted
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoders.vocabulary import UNKNOWN
from gradloom.core.evaluation.own.records import TextField
from gradloom.core.evaluation.tokens import Tokens, read_length

_MOST_TOKENS_SHOWN = 64


@dataclass(frozen=True, eq=False)
class TextColumn:
    array: str
    encoder: TextEncoder

    @property
    def name(self) -> str:
        return self.encoder.name

    def field(self, text: str) -> TextField:
        encoder = self.encoder
        ids = np.array([token.id for token in encoder.tokens(text)], np.int64)
        is_cut = read_length(encoder, text) < len(text)
        notes = [f"The model reads only its first {counted(len(ids), 'token')}."] * is_cut
        if (unknown := encoder.tokenizer.id_of(UNKNOWN)) is not None and unknown in ids:
            notes.append(f"{UNKNOWN} stands for characters that its vocabulary lacks.")
        return TextField(
            self.name, text, Tokens.of(encoder.tokenizer, ids, _MOST_TOKENS_SHOWN), " ".join(notes)
        )

    def write(self, row: Array, text: str) -> TextField:
        row[...] = self.encoder.rows([text])[0]
        return self.field(text)
