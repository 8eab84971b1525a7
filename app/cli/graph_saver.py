"""Saves what a command such as `train` has made to --out, or beside it if that must stay."""

import itertools
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gradloom.app.cli.output import labelled, messages, say, warn
from gradloom.core.document.document import Document
from gradloom.core.document.sources import files_of
from gradloom.core.document.threshold import STALE_THRESHOLD
from gradloom.core.formats.document_file import load_document
from gradloom.core.formats.graph_output import (
    Weights,
    graph_objection,
    most_weights,
    require_apart_from_data,
    weights_of,
    write_graph,
)
from gradloom.core.formats.output_file import OutputFile, OverwriteError, is_same_file
from gradloom.core.layout.arrange import place_missing


class GraphSaver:
    """The --out of a long run. Make it before `source` is read."""

    def __init__(self, out: Path, source: str, force: bool) -> None:
        self._file = OutputFile(out, force)
        self.is_source = is_same_file(out, source)
        self._refusal: OverwriteError | None = None
        self._is_threshold_stale = False

    def check(self, document: Document, will_train: bool) -> None:
        """Refuse now what would be refused at the end."""
        require_apart_from_data(self._file.path, files_of(document.data_source))
        weights = Weights.TRAINED if will_train else most_weights(document)
        self._file.check(partial(graph_objection, new=weights))

    def check_untrained(self, document: Document) -> None:
        """As `check`, for a document whose training is to be reset."""
        untrained = document.copy()
        untrained.reset_training()
        self.check(untrained, will_train=False)

        def objection(path: Path) -> str | None:
            # Its runs may keep trained weights, but those do not make up for a trained model.
            is_lost = weights_of(load_document(path)) > weights_of(untrained)
            return "It holds a trained model, and the mended one is untrained." if is_lost else None

        self._file.check(objection)

    def save(self, document: Document, has_failed: bool = False) -> None:
        """Write the document to --out, or beside it.

        What is left of a run that `has_failed` replaces no other model's weights.
        """
        weights, self._is_threshold_stale = most_weights(document), document.is_threshold_stale

        def objection(path: Path) -> str | None:
            if self.is_source:  # the document carries on from it
                return None
            if has_failed and graph_objection(path, Weights.UNTRAINED):
                return "It holds another model's weights, and this run failed."
            return graph_objection(path, weights)

        try:
            self._file.check(objection)
            write_graph(document, self._file)
        except OverwriteError as refusal:
            self._refusal = refusal
            self._file = OutputFile(_free_name(self._file.path))
            write_graph(document, self._file)

    @property
    def path(self) -> Path:
        return self._file.path

    @property
    def has_saved(self) -> bool:
        return self._file.is_written

    @property
    def error(self) -> str | None:
        """Why the result is not in --out, and where it is."""
        if self._refusal is None:
            return None
        return f"{self._refusal} The result is in '{self._file.path}' instead."

    def report(self) -> None:
        if self._is_threshold_stale:
            warn(STALE_THRESHOLD)
        if self.error:
            messages.print(labelled("error", self.error))
        elif self.has_saved:
            say(f"Saved '{self._file.path}'.")


def save_handout(document: Document, output: OutputFile, inputs: Sequence[str] = ()) -> None:
    """Save the start of a lesson or exercise. It replaces no graph, as that may be a learner's."""
    place_missing(document)
    output.check(lambda _: "It may hold work.", inputs)
    beside = write_graph(document, output)
    say(f"Saved '{output.path}'." + "".join(f" Its weights are in '{path}'." for path in beside))


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in names if not os.path.lexists(name))
