"""Questions for the engine worker about a language model's text. Each takes a moment only."""

import itertools
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gradloom.app.workers.live_model import LiveModel
from gradloom.core.document.untrained import untrained_notes
from gradloom.core.generation.decoding import Decoding
from gradloom.core.generation.records import Outlook, Written

if TYPE_CHECKING:
    from gradloom.core.generation.text import TextStream

_SLICE_SECONDS, _LONGEST_SLICE_SECONDS = 0.05, 2.0
_DRAFT_SLICE_SECONDS = 0.4
"""Longer, since in training each slice must first take the latest weights."""

_editions = itertools.count(time.time_ns())  # unlike those of a worker that has died


@dataclass(frozen=True)
class TextRequest:
    """The text that the window wants."""

    number: int
    prompt: str
    decoding: Decoding
    """It has a seed, so that other weights write with the same luck."""


class Received(NamedTuple):
    """How much of a text the window has."""

    edition: int = -1
    tokens: int = 0


@dataclass(frozen=True, eq=False)
class Passage:
    """The tokens that the window lacks, and the outlook at the place that it asked about."""

    request: int
    edition: int
    """It changes each time the text is begun again."""
    start: int
    tokens: list[Written]
    prompt_count: int
    is_finished: bool
    has_met_end: bool
    is_outdated: bool
    """Whether the text will be written again, with later weights."""
    warnings: list[str]
    outlook: Outlook
    step: int | None
    """The step whose weights began it, while a trainer is ahead of the document."""


def write_on(
    model: LiveModel, request: TextRequest, received: Received, place: int | None
) -> Passage:
    """Write a little more. `place` is a token to look at, which keeps the text as it is."""
    return model.kept(_Desk).write_on(model, request, received, place)


@dataclass(eq=False)
class _Text:
    stream: "TextStream"
    weights: int
    """Those that it was begun with."""
    step: int
    edition: int


class _Desk:
    """The text that the window shows, and a draft with later weights that will replace it."""

    def __init__(self, model: LiveModel) -> None:
        from gradloom.core.generation.text import LanguageModel

        self._model = LanguageModel(model.document, data=model.dataset)
        self._weights, self._doubts = model.weights, _doubts_about(model)
        self._request: TextRequest | None = None
        self._shown: _Text | None = None
        self._draft: _Text | None = None
        self._answered_at = 0.0

    def write_on(
        self, model: LiveModel, request: TextRequest, received: Received, place: int | None
    ) -> Passage:
        began = time.perf_counter()
        shown = self._text_for(model, request)
        if not shown.stream.is_finished:
            # A slow training step lies between two slices, so they take as long as it does.
            waited = began - self._answered_at if model.is_live and shown.stream.count else 0
            _advance(shown, min(max(waited, _SLICE_SECONDS), _LONGEST_SLICE_SECONDS))
        else:
            self._follow(model)
            if place is None and shown.weights != model.weights:
                self._draft = draft = self._draft or self._begin(model, request)
                _advance(draft, _DRAFT_SLICE_SECONDS + 4 * (time.perf_counter() - began))
                if draft.stream.is_finished:
                    shown = self._shown = draft
                    self._draft = None
        stream, self._answered_at = shown.stream, time.perf_counter()
        start = received.tokens if received.edition == shown.edition else 0
        return Passage(
            request.number,
            shown.edition,
            start,
            stream.tokens[start:],
            stream.prompt_count,
            stream.is_finished,
            stream.has_met_end,
            place is None and shown.weights != model.weights,
            [*self._doubts, *stream.warnings],
            stream.outlook(place),
            shown.step if model.is_live else None,
        )

    def _text_for(self, model: LiveModel, request: TextRequest) -> _Text:
        known = self._request
        if self._shown is None or known is None or known.number != request.number:
            self._follow(model)
            self._shown, self._draft = self._begin(model, request), None
        elif known != request:  # it was stopped, or will be drawn from with other settings
            self._shown.stream.change(request.decoding)
            self._draft = None
        self._request = request
        return self._shown

    def _begin(self, model: LiveModel, request: TextRequest) -> _Text:
        from gradloom.core.generation.text import TextStream

        stream = TextStream(self._model, request.prompt, request.decoding)
        return _Text(stream, self._weights, model.document.progress.step, next(_editions))

    def _follow(self, model: LiveModel) -> None:
        if self._weights != model.weights:
            self._model.network.follow(model.document)
            self._weights, self._doubts = model.weights, _doubts_about(model)


def _doubts_about(model: LiveModel) -> list[str]:
    if model.is_live:
        return []
    if not model.document.is_trained:
        return ["The model is not trained yet, so it writes noise."]
    return untrained_notes(model.document)


def _advance(text: _Text, seconds: float) -> None:
    deadline = time.perf_counter() + seconds
    for _ in text.stream:
        if time.perf_counter() >= deadline:
            break
