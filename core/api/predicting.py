"""What `predict` and `generate` keep of a graph between calls."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from gradloom.core.document.document import Document
from gradloom.core.evaluation.predictor import output_inference
from gradloom.core.generation.text import LanguageModel, language_model
from gradloom.core.graph.journal import Change
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.training.inference.answering import Answerer


class KeptPlans:
    """A frozen copy of a document, which lasts until the document changes in any way."""

    def __init__(self, document: Document, device: str) -> None:
        self._document, self._device = document, device
        self._kept: dict[int, Answerer] = {}
        """At most one, under the revision that it was made from."""
        self._writers: dict[int, LanguageModel] = {}
        """Likewise."""
        # The journal lies in a cycle, which must not keep the plans once the graph is gone.
        document.journal.subscribe(partial(_forget, weakref.ref(self)))

    def answerer(self) -> Answerer:
        revision = self._revision
        if (answerer := self._kept.get(revision)) is None:
            inference = output_inference(self._document, self._device)
            inference.require_trained()
            answerer = Answerer(inference, by_rows=True)
            self._kept = {revision: answerer}
        return answerer

    @contextmanager
    def language_model(self, runs: int) -> Iterator[LanguageModel]:
        """It is lent out, since it has one cache: another thread meanwhile makes its own."""
        revision = self._revision
        kept = self._writers.pop(revision, None)
        yield (model := kept or language_model(self._document, self._device, runs))
        self._writers = {revision: model}

    @property
    def _revision(self) -> int:
        return self._document.journal.revision + NODE_TYPES.revision

    def forget(self) -> None:
        self._kept, self._writers = {}, {}


def _forget(kept: "weakref.ref[KeptPlans]", changes: Sequence[Change]) -> None:
    """Frees the old weights and plans at once, and not at the next prediction."""
    if (plans := kept()) is not None:
        plans.forget()
