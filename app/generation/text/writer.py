"""The text that the Write panel shows, which follows the model through edits and training."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.live import LiveQuery, Question
from gradloom.app.session.session import Session
from gradloom.app.workers.writing import Passage, Received, TextRequest, write_on
from gradloom.core.base.seeds import new_seed
from gradloom.core.generation.decoding import Decoding
from gradloom.core.generation.records import Written

_SHARE = 0.05
"""Of the engine's time in training, for writing the text again with the latest weights."""

_numbers = itertools.count()


class Writer(QObject):
    """Asks the engine worker for a text, a slice at a time, while `is_wanted`."""

    updated = Signal()

    def __init__(self, session: Session, is_wanted: Callable[[], bool], parent: QObject) -> None:
        super().__init__(parent)
        self._training, self._is_wanted = session.training, is_wanted
        self.request = TextRequest(next(_numbers), "", Decoding(length=0, seed=0))
        self.tokens: list[Written] = []
        self.passage: Passage | None = None
        """The latest answer. It may still be about the request before."""
        self.place: int | None = None
        """The token that the user has picked."""
        self.query = LiveQuery(session.mirror, self._question, self, _SHARE)
        self.query.updated.connect(self._on_answer)
        session.training.updated.connect(self._go_on)

    @property
    def is_writing(self) -> bool:
        if self.query.problem or not self.request.decoding.length:
            return False
        passage = self.passage
        return passage is None or passage.request != self.request.number or not passage.is_finished

    def write(self, prompt: str, decoding: Decoding) -> None:
        """Begin a text. A length of 0 only shows what would follow the prompt."""
        seeded = decoding if decoding.seed is not None else replace(decoding, seed=new_seed())
        self.request, self.place = TextRequest(next(_numbers), prompt, seeded), None
        self._ask()

    def stop(self) -> None:
        passage = self.passage
        is_begun = passage is not None and passage.request == self.request.number
        count = len(self.tokens) - passage.prompt_count if passage and is_begun else 0
        self._change(replace(self.request.decoding, length=count))

    def retune(self, temperature: float, top_k: int) -> None:
        """Show the chances, and write whatever remains, with these settings."""
        self._change(replace(self.request.decoding, temperature=temperature, top_k=top_k))

    def look_at(self, place: int | None) -> None:
        self.place = None if place is None else max(place, 1)  # nothing predicts the first
        self._ask()

    def _change(self, decoding: Decoding) -> None:
        self.request = replace(self.request, decoding=decoding)
        self._ask()

    def _ask(self) -> None:
        self.query.outdate()
        self.updated.emit()

    def _question(self) -> Question[Passage] | None:
        if not self._is_wanted():
            return None
        received = Received(self.passage.edition, len(self.tokens)) if self.passage else Received()
        return partial(write_on, request=self.request, received=received, place=self.place)

    def _on_answer(self) -> None:
        self.passage = passage = self.query.answer
        self.tokens = [] if passage is None else self.tokens[: passage.start] + passage.tokens
        self._go_on()
        self.updated.emit()

    def _go_on(self) -> None:
        """Ask for the next slice. One that only brings the text up to date waits for training."""
        passage = self.passage
        if passage is not None and not self.query.is_waiting:
            is_due = passage.is_outdated and not self._training.is_training
            if is_due or not passage.is_finished:
                self.query.outdate()
