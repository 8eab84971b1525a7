"""Text from a language model, token by token."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, GraphError, RunError
from gradloom.core.base.seeds import new_seed
from gradloom.core.data import Dataset, load_dataset
from gradloom.core.document.document import Document
from gradloom.core.document.untrained import untrained_notes
from gradloom.core.generation.decoding import Decoding, likeliest
from gradloom.core.generation.language import is_language_model, language_encoder
from gradloom.core.generation.next_token import NextToken
from gradloom.core.generation.records import CANDIDATES, Candidate, Outlook, Written
from gradloom.core.generation.vocabulary import Detokenizer, Vocabulary

_UNTRAINED = "The model has not been trained, so it writes noise. Train it first."
_SEES_LATER_TOKENS = (
    "The model looks at later tokens, which are not there when it writes, so its text will be "
    "poor. Make its attention causal, and train it afresh."
)


class LanguageModel:
    """A document's graph and tokenizer, ready to write. It may be untrained."""

    def __init__(
        self, document: Document, device: str = "cpu", runs: int = 1, data: Dataset | None = None
    ) -> None:
        if (encoder := language_encoder(document, data)) is None:
            if is_language_model(document):
                raise DataError("The model has no vocabulary until its text has been read.")
            raise GraphError(
                "Only a language model, a VAE or a GAN can generate, and this is none of them. "
                "A language model needs a text file as its data, which gives it a vocabulary: "
                "drop one on the window, or run 'gradloom new' on it."
            )
        self.vocabulary = Vocabulary(encoder.tokenizer)
        self.network = NextToken(document, encoder.steps, device, runs)
        if self.network.size < (size := encoder.tokenizer.size):
            raise GraphError(
                f"The model scores {self.network.size:,} tokens, but its vocabulary has {size:,}. "
                "Give its last layer one unit for each."
            )
        self.warnings = [_SEES_LATER_TOKENS] if self.network.sees_later_tokens() else []

    def logits(self, ids: Sequence[int]) -> Array:
        """The next token's scores, of which those that must not be written are minus infinity."""
        is_writable = self.vocabulary.is_writable
        logits = np.where(is_writable, self.network.logits(ids)[: len(is_writable)], -np.inf)
        if not np.isfinite(logits.max()):
            raise RunError(
                "The model's scores for the next token are not finite numbers. "
                "If its training diverged, train it afresh with a lower learning rate."
            )
        return logits


class TextStream(Iterator[Written]):
    """The tokens that follow a prompt. Each is computed when it is asked for."""

    def __init__(self, model: LanguageModel, prompt: str, decoding: Decoding) -> None:
        if not isinstance(prompt, str):
            raise DataError(f"The prompt must be text, not {prompt!r:.40}.")
        self._model, self._prompt, self._decoding = model, prompt, decoding
        self.seed = new_seed() if decoding.seed is None else decoding.seed
        self._random = np.random.default_rng(self.seed)
        self._ids, is_blank, doubts = model.vocabulary.read(prompt)
        self.warnings = [*model.warnings, *doubts]
        self.prompt_count = len(self._ids)
        if self.prompt_count > (context := model.network.context):
            self.warnings.append(
                f"The prompt has {self.prompt_count:,} tokens, and the model reads only the last "
                f"{context:,}."
            )
        self._detokenizer = detokenizer = Detokenizer(model.vocabulary)
        *first, last = (Written(n, "" if is_blank else detokenizer.add(n)) for n in self._ids)
        self.tokens = [*first, Written(last.id, last.text + detokenizer.flush())]
        """The prompt's, and then those that have been written."""
        self.has_met_end = False
        """Whether the model has drawn its end-of-text token."""

    @property
    def count(self) -> int:
        """Of the tokens written."""
        return len(self.tokens) - self.prompt_count

    @property
    def is_finished(self) -> bool:
        return self.has_met_end or self.count >= self._decoding.length

    def __next__(self) -> Written:
        if self.is_finished:
            raise StopIteration
        token = self._decoding.draw(self._model.logits(self._ids), self._random.random())
        self.has_met_end = token == self._model.vocabulary.end
        text = "" if self.has_met_end else self._detokenizer.add(token)
        if self.has_met_end or self.count + 1 == self._decoding.length:
            text += self._detokenizer.flush()
        self._ids.append(token)
        self.tokens.append(Written(token, text))
        return self.tokens[-1]

    def finish(self) -> str:
        """Write the rest. Gives the prompt as it was given, with all that follows it."""
        deque(self, maxlen=0)
        return self._prompt + "".join(token.text for token in self.tokens[self.prompt_count :])

    def change(self, decoding: Decoding) -> None:
        """Go on with other settings, though with the same seed."""
        self._decoding = decoding

    def outlook(self, place: int | None = None) -> Outlook:
        """The model's view of the token at this place, or else of the one that comes next."""
        end = len(self._ids) - self.has_met_end
        place = end if place is None else min(max(place, 1), end)
        before, actual = self._ids[:place], next(iter(self._ids[place : place + 1]), None)
        logits, network = self._model.logits(before), self._model.network
        plain, chances = Decoding(temperature=1).chances(logits), self._decoding.chances(logits)
        shown = [int(n) for n in likeliest(logits, CANDIDATES) if np.isfinite(logits[n])]
        if actual is not None and actual not in shown:
            shown[-1] = actual
        label = self._model.vocabulary.label
        candidates = [Candidate(n, label(n, before), plain[n], chances[n]) for n in shown]
        return Outlook(place, candidates, actual, network.layers, network.attention())


def language_model(document: Document, device: str, runs: int) -> LanguageModel:
    """An untrained model writes with a warning. One that has lost trained weights is refused."""
    if not is_language_model(document):
        return LanguageModel(document, device, runs)
    if document.is_trained and (notes := untrained_notes(document)):
        raise GraphError(notes[0])
    data = None if language_encoder(document) else load_dataset(document)
    model = LanguageModel(document, device, runs, data)
    if not document.is_trained:
        model.warnings.insert(0, _UNTRAINED)
    return model
