"""Runs graphs for the window. The engine is imported inside methods, so only the worker has it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gradloom.app.workers.examiner import Examiner, RowView
from gradloom.app.workers.layer_sizes import LayerSizes, layer_sizes
from gradloom.app.workers.live_model import Answer, LiveModel, ModelUpdate, Timed, timed
from gradloom.core.analysis import Finding, Fix
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.processes import is_hurried
from gradloom.core.cures.report import DoctorProgress, DoctorReport
from gradloom.core.data import Dataset, load_dataset
from gradloom.core.data.hub_text import taking_text
from gradloom.core.data.readers.stamps import data_stamp
from gradloom.core.document.document import Document
from gradloom.core.document.state import Checkpoint, Progress, TrainingSettings
from gradloom.core.training.reports import RunResult, Snapshot
from gradloom.core.training.verdict import Verdict

if TYPE_CHECKING:
    from gradloom.core.training.inspection.profiling import StepProfile
    from gradloom.core.training.trainer import Trainer

# A run too quick to watch is spread over this many frames. A longer one is never held back.
_FEWEST_FRAMES = 45
_FRAME_SECONDS = 1 / 30
# With fewer, the engine uses them all, and its low priority keeps the window quick to answer.
_CORES_TO_SPARE_ONE = 6


@dataclass(frozen=True)
class RunPlan:
    """What the window learns of a run as it starts."""

    device: str
    metric: str | None
    final_epoch: int
    data_stamp: str
    """Of the files that it trains on."""
    followed: str | None
    """The headline metric, if it is another."""
    note: str | None = None
    """On why the frozen layers are not cached."""


@dataclass(frozen=True, eq=False)
class TrainingUpdate:
    """What the trainer has done since the window last asked."""

    snapshot: Snapshot | None
    """None if the very first of these steps halted the run, or they gave way to a question."""
    layers: dict[str, LayerSizes]
    result: RunResult | None
    """In the last update."""
    is_flat_out: bool = False
    """Whether the engine had no time to spare, so that drawing slows it down."""


class EngineWorker:
    """The engine worker's service. It holds the trainer, the doctor and the latest data set."""

    def __init__(self) -> None:
        self._trainer: Trainer | None = None
        self._examiner: Examiner | None = None
        self._graph = Document().graph
        self._snapshots: Iterator[Snapshot] | None = None
        self._steps_per_frame: int | None = None
        self._loaded: tuple[object, object, Dataset] | None = None
        self._stamp = ""
        self._model = LiveModel(Document())
        self._adopted: Progress | None = None
        self._data_problem: str | None = None

    def warm_up(self) -> None:
        from gradloom.core.engine.cpu.thread_pool import spare_a_core, thread_count
        from gradloom.core.training.warmup import warm_up

        if thread_count() >= _CORES_TO_SPARE_ONE:
            spare_a_core()
        warm_up()

    def device_problem(self, name: str) -> str | None:
        from gradloom.core.engine.devices import describe_devices

        absent = (d.explanation for d in describe_devices() if d.name == name and not d.available)
        return next(absent, None)

    def start(
        self, document: Document, settings: TrainingSettings, is_single_step: bool = False
    ) -> RunPlan:
        from gradloom.core.training.trainer import Trainer

        self._trainer = self._snapshots = self._adopted = None  # frees their memory first
        self._trainer = trainer = Trainer(document, self.dataset(document) or {}, settings, True)
        self._graph = document.graph
        steps = max(1, math.ceil(settings.epochs * trainer.steps_per_epoch / _FEWEST_FRAMES))
        self._steps_per_frame = None if is_single_step else steps
        self._snapshots = trainer.run(self._steps_per_frame or 1)
        return RunPlan(
            trainer.device,
            trainer.metric,
            trainer.final_epoch,
            self._stamp,
            trainer.followed,
            trainer.cache_note,
        )

    def advance(self) -> TrainingUpdate | None:
        """The next update, or None once the run has ended or failed: the window asks ahead."""
        if self._snapshots is not None and self._steps_per_frame and is_hurried():
            return TrainingUpdate(None, {}, None)
        trainer, snapshots, self._snapshots = self._trainer, self._snapshots, None
        if trainer is None or snapshots is None:
            return None
        frame_end = time.monotonic() + _FRAME_SECONDS
        if (snapshot := next(snapshots, None)) is None:
            return TrainingUpdate(None, {}, trainer.result())
        is_whole_frame = len(snapshot.losses) == self._steps_per_frame
        spare = max(frame_end - time.monotonic(), 0) if is_whole_frame else 0
        time.sleep(spare)
        layers = layer_sizes(self._graph, snapshot.measurement) if snapshot.measurement else {}
        if trainer.has_ended:
            return TrainingUpdate(snapshot, layers, trainer.result())
        self._snapshots = snapshots
        return TrainingUpdate(snapshot, layers, None, is_flat_out=not spare)

    def retune(self, settings: TrainingSettings) -> None:
        if self._trainer is not None:
            self._trainer.retune(settings.optimizer, settings.groups)

    def judge(self) -> tuple[Verdict, list[Finding]] | None:
        """The verdict and the findings of a run that is paused. None if it is too early to tell."""
        if self._trainer is None or self._trainer.is_filling or not self._trainer.result().steps:
            return None
        verdict, findings, _ = self._trainer.judge(tries_rates=False)
        return verdict, findings

    def learned(self) -> Checkpoint | None:
        return None if self._trainer is None else self._trainer.learned()

    def finish(self) -> Checkpoint | None:
        """What was learned. The trainer ends, so its memory is neither copied nor kept."""
        trainer, self._trainer, self._snapshots = self._trainer, None, None
        return None if trainer is None else trainer.learned(is_last=True)

    def answer(self, update: ModelUpdate, question: Callable[[LiveModel], Answer]) -> Timed[Answer]:
        """Answer a question about the open model, as it is at this moment."""
        return timed(lambda: question(self._live_model(update)))

    def _live_model(self, update: ModelUpdate) -> LiveModel:
        model, trainer = self._model, self._trainer if update.is_live else None
        if update.document is not None:
            model.document = taking_text(update.document)
            self._adopted = self._data_problem = None
            model.weights += 1
        if trainer is not None and self._adopted != trainer.progress:
            model.document.adopt(replace(trainer.learned(), moments={}))
            self._adopted = trainer.progress
            model.weights += 1
        model.is_live = trainer is not None
        if update.document is not None:
            try:
                dataset = self.dataset(model.document, model.is_live) if update.has_data else None
            except GradloomError as error:  # kept, or every question would read the file again
                dataset, self._data_problem = None, str(error)
            model.follow(update.structure, dataset)
        if self._data_problem is not None:
            raise GradloomError(self._data_problem)
        return model

    def begin_examination(self, document: Document, seconds: float) -> None:
        self._examiner = None  # frees its memory first
        self._examiner = Examiner(document, self.dataset(document), seconds)

    def examine(self) -> DoctorProgress | DoctorReport | None:
        """The doctor's next news, of which the report is the last."""
        return None if self._examiner is None else self._examiner.advance()

    def end_examination(self) -> DoctorReport | None:
        """Stop the doctor, and report on the trials so far."""
        return None if self._examiner is None else self._examiner.end()

    def suspect_views(self) -> list[RowView]:
        return [] if self._examiner is None else self._examiner.suspect_views()

    def leave_out_fix(self, examples: Sequence[int]) -> Fix | None:
        """The fix that leaves out these rows of the data that the doctor has examined."""
        return None if self._examiner is None else self._examiner.leave_out_fix(examples)

    def profile(self, document: Document) -> "StepProfile":
        from gradloom.core.training.inspection.profiling import profile_step

        return profile_step(document, self.dataset(document) or {})

    def dataset(self, document: Document, is_live: bool = False) -> Dataset | None:
        """The document's data, loaded again only when its source, files or split have changed.

        With `is_live`, the files count as unchanged: a run keeps the rows that it began with.
        """
        source, settings = document.data_source, document.training
        if source is None:
            return None
        kept = document.kept_preprocessing, document.split_history
        self._stamp = self._stamp if is_live else data_stamp(source)
        version = source, self._stamp, settings.seed, settings.validation
        if self._loaded is not None and self._loaded[0] == version:
            _, used, dataset = self._loaded
            if kept in (used, (dataset.preprocessing, dataset.split_history)):
                return dataset
        self._loaded = None  # frees its memory first
        self._loaded = version, kept, load_dataset(document)
        return self._loaded[2]
