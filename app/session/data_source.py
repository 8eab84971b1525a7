"""Keeps the summary of the document's data current, and chooses other data.

A source is read before it is used, so one that fails changes nothing.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.editing.edits import sizing_heads, supply_targets
from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.client import Reply, Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.base.errors import DataError
from gradloom.core.data import DataSummary, starter_document
from gradloom.core.data.painting import what_is_lacking
from gradloom.core.data.readers.downloads import DOWNLOADS, download
from gradloom.core.data.starter.generators import GeneratorKind, generator_document
from gradloom.core.data.starter.pretrained import has_head_for, images_of, pretrained_start
from gradloom.core.data.starter.pretrained_text import given_tokenizer, has_text_head_for
from gradloom.core.data.starter.start import PretrainedStart
from gradloom.core.data.starter.suiting import rebind_inputs, suit_settings
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import BundledData, DataSource, FileData, Origin, moved
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.layout.arrange import place_missing

_READING = "Reading the data…"


def title_of(origin: Origin) -> str:
    is_public = not isinstance(origin, Path) and origin.name in DOWNLOADS
    return DOWNLOADS[origin.name].title if is_public else origin.name


def is_there(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises in a forbidden folder)


@dataclass(frozen=True)
class _Basis:
    """All that a summary depends on."""

    source: DataSource
    seed: int
    validation: float
    kept: Preprocessing | None = None
    history: SplitHistory = field(default_factory=SplitHistory)

    @classmethod
    def of(cls, document: Document) -> "_Basis | None":
        source, settings = document.data_source, document.split_settings(document.training)
        if source is None or what_is_lacking(source):
            return None
        kept, history = document.kept_preprocessing, document.split_history
        return cls(source, settings.seed, settings.validation, kept, history)

    def read(self, reader: Worker[DataReader]) -> Reply[DataSummary]:
        settings = TrainingSettings(seed=self.seed, validation=self.validation)
        return reader.call(DataReader.summary, self.source, settings, self.kept, self.history)


class DataController(QObject):
    """Has the data worker read the document's source, whenever that or its split changes."""

    updated = Signal()

    def __init__(self, workspace: Workspace, reader: Worker[DataReader]) -> None:
        super().__init__(workspace)
        self.chosen: DataSource | None = None
        """The source that the user has picked, while it is being read."""
        self.problem = ""
        """Why the document's own data is not loaded."""
        self.request = Job(self)
        self._workspace = workspace
        self._reader = reader
        self._basis: _Basis | None = None
        self._ready: tuple[_Basis, DataSummary] | None = None
        """Read ahead of the document or the edit that will need it."""
        self.request.updated.connect(self.updated)
        workspace.opened.connect(self.read_again)
        workspace.changed.connect(self._follow)

    def choose(self, source: DataSource | None, validation: float | None = None) -> None:
        """Use this source, and rebind the Inputs to it, as one undo step."""
        self._switch("Choose Data", source, validation, rebinds=True, suits=True)

    def vary(self, title: str, source: BundledData) -> None:
        """As `choose`, for the same set with other rows. The training settings stay."""
        is_first = self._workspace.data is None
        self._switch(title, source, None, rebinds=True, suits=is_first)

    def adopt(self, source: FileData, settings: TrainingSettings, summary: DataSummary) -> None:
        """As `choose`, for imported data. A pretrained model keeps its own way to read pictures
        or texts, and gets a new head unless its own suits the data."""
        document = self._workspace.document
        is_same = isinstance(old := document.data_source, FileData) and old.origin == source.origin
        has_images = "image" in source.kinds.values()
        if has_images and document.weights.starts() and (images := images_of(document)):
            transform = source.reading.image_transform
            if not is_same and (transform is None or transform.mean is None):
                plain = replace(source.reading, image_shape=None, image_transform=None)
                source = replace(source, reading=images.reading(plain))
            if not has_head_for(document, summary):
                self.fine_tune(source, settings)
                return
        has_text = source.is_language or "text" in map(source.kinds.get, source.named("feature"))
        if has_text and (tokenizer := given_tokenizer(document)):
            source = replace(source, tokenizer=tokenizer)
            if not has_text_head_for(document, summary):
                self.fine_tune(source, settings)
                return
        self.choose(source, settings.validation)

    def fine_tune(
        self,
        source: FileData,
        settings: TrainingSettings,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """Freeze the open model and give it a new head for this source, as one undo step."""
        workspace = self._workspace
        history = workspace.document.split_history
        basis = _Basis(source, settings.seed, settings.validation, None, history)

        def change(summary: DataSummary) -> None:
            document = workspace.document
            pretrained = pretrained_start(document, workspace.name)
            pretrained.add_head(source, summary, replace(settings, device=document.training.device))
            place_missing(document)
            self._ready = basis, summary
            workspace.learn_data(source, summary)
            said = pretrained.description(summary), *pretrained.notes_on(summary)
            workspace.notify("info", " ".join(said))

        def on_read(summary: DataSummary) -> None:
            self.chosen = None
            is_done = workspace.edit("Fine-Tune", lambda: change(summary), restarts=True)
            self._follow()
            if is_done:
                then()

        if self.request.is_waiting:
            self._basis = None
        self.chosen = source
        self.request.follow(basis.read(self._reader), on_read, self._on_choice_failed, _READING)

    def locate(self, path: Path) -> None:
        """Find the same data in another place. The graph and all that it has learned stay."""
        source = self._workspace.document.data_source
        if isinstance(source, FileData):
            self._switch("Locate Data", moved(source, path), None, rebinds=False)

    def start_afresh(
        self,
        source: FileData,
        settings: TrainingSettings,
        summary: DataSummary,
        pretrained: PretrainedStart | None = None,
    ) -> None:
        """Open a starter graph. The summary is that of the source under these settings."""
        base = TrainingSettings(seed=settings.seed, validation=settings.validation)
        build = starter_document if pretrained is None else pretrained.fine_tuner
        document = build(source, summary, base)
        place_missing(document)
        self._ready = _Basis(source, settings.seed, settings.validation), summary
        self._workspace.open(document, Path(source.origin.name).stem or "untitled")
        self._workspace.mark_modified()

    def start_generator(self, kind: GeneratorKind) -> None:
        """Open an untrained GAN or VAE of the data that the document has."""
        workspace = self._workspace
        source, settings = workspace.document.data_source, workspace.document.training
        if source is None or (summary := workspace.data) is None:
            return
        base = TrainingSettings(seed=settings.seed, validation=settings.validation)
        try:
            document = generator_document(kind, source, summary, base)
        except DataError as error:
            workspace.notify("error", str(error))
            return
        workspace.open(document, f"{workspace.stem}-{kind}")
        workspace.mark_modified()

    def download(self, name: str) -> None:
        reply = self._reader.run(download, name)
        self.request.follow(reply, lambda _: self.read_again(), self._on_failed, "Downloading…")

    def read_again(self) -> None:
        self._read(_Basis.of(self._workspace.document))

    def cancel(self) -> None:
        was_chosen, self.chosen = self.chosen is not None, None
        if was_chosen and self._basis is None:
            self.read_again()
            return
        if not was_chosen and self._workspace.data is None:
            self.problem = "Reading the data was cancelled."
        self.request.cancel()

    def _switch(
        self,
        title: str,
        source: DataSource | None,
        validation: float | None,
        *,
        rebinds: bool,
        suits: bool = False,
    ) -> None:
        workspace = self._workspace
        old, old_summary = workspace.document.data_source, workspace.data
        origins = [s.origin for s in (old, source) if isinstance(s, FileData)]
        is_same_file = len(origins) == 2 and origins[0] == origins[1]

        def point(document: Document) -> None:
            document.data_source = source
            if validation is not None:
                document.training = replace(document.training, validation=validation)

        def use(summary: DataSummary | None) -> None:
            document = workspace.document
            with sizing_heads(workspace):
                point(document)
                if summary is not None and rebinds:
                    rebind_inputs(document, summary)
                    supply_targets(workspace)
            if summary is not None and suits and not is_same_file:
                suit_settings(document, old_summary, summary)

        def on_read(basis: _Basis, summary: DataSummary) -> None:
            self.chosen, self._ready = None, (basis, summary)
            workspace.learn_data(basis.source, summary)
            workspace.edit(title, lambda: use(summary))
            self._follow()

        if self.request.is_waiting:
            self._basis = None  # the read that gives way may have to be made after all
        trial = Document()
        trial.properties.put_all(workspace.document.properties)
        trial.split_history = workspace.document.split_history
        point(trial)
        self.chosen = source
        if (basis := _Basis.of(trial)) is None:
            self.chosen = None
            self.request.cancel()
            workspace.edit(title, lambda: use(None))
            self._follow()
        else:
            reply = basis.read(self._reader)
            self.request.follow(reply, partial(on_read, basis), self._on_choice_failed, _READING)

    def _follow(self) -> None:
        if self.chosen is not None:
            return
        basis, summary = _Basis.of(self._workspace.document), self._workspace.data
        is_read = summary is not None and not self.request.is_waiting and not self.problem
        if summary and is_read and self._basis and basis:
            # Training that has only kept what the summary has already changes nothing.
            if basis.kept == summary.preprocessing:
                self._basis = replace(self._basis, kept=basis.kept)
            if basis.history == summary.split_history:
                self._basis = replace(self._basis, history=basis.history)
        if basis != self._basis or self._ready is not None:
            self._read(basis)

    def _read(self, basis: _Basis | None) -> None:
        ready, self._ready = self._ready, None
        self._basis, self.chosen, self.problem = basis, None, ""
        if basis is None or (ready is not None and ready[0] == basis):
            if ready is not None:
                self._workspace.learn_data(ready[0].source, ready[1])
            self.request.cancel()
            return
        self.request.follow(
            basis.read(self._reader),
            lambda summary: self._workspace.learn_data(basis.source, summary),
            self._on_failed,
            _READING,
        )

    def _on_choice_failed(self, failure: Failure) -> None:
        self.chosen = None
        self._workspace.notify("error", failure.message)
        self._follow()

    def _on_failed(self, failure: Failure) -> None:
        self.problem = failure.message
