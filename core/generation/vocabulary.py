"""A tokenizer as a writer needs it: prompts in, whole characters out, and tokens never to draw."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.encoders.tokenizer import Tokenizer

_END_PIECES = "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]"
_INCOMPLETE = "\ufffd"
"""What decoding gives for the first bytes of a character."""
_LONGEST_CHARACTER = 4
"""In bytes, and so in tokens."""
_MOST_HELD_BACK = 64
"""Bytes that never make a character must not hold the text up for good."""


class Prompt(NamedTuple):
    """The tokens that a text begins with."""

    ids: list[int]
    is_blank: bool
    """Whether the prompt gave no token, so that the one here only starts the model off."""
    warnings: list[str]


class Vocabulary:
    """A tokenizer, with the roles of its special tokens."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        definition = json.loads(tokenizer.definition)
        model, added = definition["model"], definition.get("added_tokens") or ()
        self._unknown = model.get("unk_id")
        if model.get("unk_token"):
            self._unknown = tokenizer.id_of(model["unk_token"])
        special = {token["id"]: token["content"] for token in added if token.get("special")}
        ends = (n for n, piece in special.items() if piece in _END_PIECES)
        self.end: int | None = next(ends, None)
        """The token that ends a text, if there is one."""
        self.is_writable = np.array([bool(piece) for piece in tokenizer.pieces])
        """By id. Padding, the unknown token and the like are not."""
        self.is_writable[[n for n in {*special, self._unknown} - {self.end} if n is not None]] = (
            False
        )
        if not self.is_writable.any():
            raise DataError("The model's vocabulary has no token to write.")

    def read(self, prompt: str) -> Prompt:
        """A prompt's tokens, without whatever the vocabulary lacks."""
        tokens = self.tokenizer.tokens(prompt, special=False)
        is_read = np.zeros(len(prompt), bool)
        ids, lacking = [], dict[str, None]()
        for token in tokens:
            is_read[token.start : token.end] = True
            if token.id == self._unknown != self.end:
                lacking[prompt[token.start : token.end]] = None
            else:
                ids.append(token.id)
        # A tokenizer without an unknown token drops a character, and may misplace those after it.
        for character in dict.fromkeys("" if is_read.all() else prompt):
            if character != " " and not self.tokenizer.encode(character, special=False):
                lacking[character] = None
        doubt = f"The model has never seen {listed(list(lacking), 8)}, and reads the prompt without"
        warnings = [f"{doubt} {'them' if len(lacking) > 1 else 'it'}."] if lacking else []
        return Prompt(ids or [self._start()], not ids, warnings)

    def _start(self) -> int:
        """The token before a text: the end of another, or else of a line or a word."""
        if self.end is not None:
            return self.end
        found = (n for gap in "\n ." for n in self.tokenizer.encode(gap, special=False))
        return int(next((n for n in found if self.is_writable[n]), self.is_writable.argmax()))

    def label(self, token: int, before: Sequence[int] = ()) -> str:
        """What a token would add after these. Part of a character has its spelling in brackets."""
        before = before[-_LONGEST_CHARACTER:]
        start, whole = (self.decode(ids).rstrip(_INCOMPLETE) for ids in (before, [*before, token]))
        return whole[len(start) :] or f"[{self.tokenizer.pieces[token]}]"

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, special=True)


class Detokenizer:
    """Turns tokens into text as they come. It holds a character back until it has all its bytes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._decode = vocabulary.decode
        self._given: list[int] = []
        """The last tokens whose text is out. A decoder may put a space between two tokens."""
        self._waiting: list[int] = []

    def add(self, token: int) -> str:
        self._waiting.append(token)
        is_incomplete = self._decode(self._waiting).endswith(_INCOMPLETE)
        return "" if is_incomplete and len(self._waiting) < _MOST_HELD_BACK else self.flush()

    def flush(self) -> str:
        """What is held back. A character that was cut short becomes U+FFFD."""
        text = self._decode(self._given + self._waiting)[len(self._decode(self._given)) :]
        self._given, self._waiting = self._waiting or self._given, []
        return text
