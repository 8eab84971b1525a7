"""Runs graphs for the window. The engine is imported inside methods, so only the worker has it."""

import math
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gradloom.app.system.text import readout_text
from gradloom.app.workers.layer_sizes import LayerSizes, layer_sizes
from gradloom.core.analysis import Finding
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import RunError
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.data import Dataset, load_dataset
from gradloom.core.data.readers.stamps import data_stamp
from gradloom.core.document.document import Document
from gradloom.core.document.state import Checkpoint, TrainingSettings
from gradloom.core.graph.keys import Path
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.training.reports import PassResult, Snapshot

if TYPE_CHECKING:
    from gradloom.core.training.inspection.checkup import CheckUp
    from gradloom.core.training.inspection.gradient_check import GradientCheck
    from gradloom.core.training.trainer import Trainer

# A run too quick to watch is spread over this many frames. A longer one is never held back.
_FEWEST_FRAMES = 45
_FRAME_SECONDS = 1 / 30


@dataclass(frozen=True)
class RunPlan:
    device: str
    metric: str | None
    final_epoch: int
    data_stamp: str
    """Of the files that it trains on."""


@dataclass(frozen=True, eq=False)
class TrainingUpdate:
    snapshot: Snapshot
    layers: dict[str, LayerSizes]
    is_last: bool
    kept_epoch: int | None
    """After the last stretch of a run with patience, the epoch whose weights it keeps."""


@dataclass(frozen=True)
class Halt:
    """The run stopped just before a step that gave NaN or infinity."""

    cause: Finding
    findings: list[Finding]
    """All of the run's, the cause among them."""


@dataclass(frozen=True, eq=False)
class PassReport:
    result: PassResult
    readouts: dict[Path, tuple[str, str]]
    """For each node, its value and its gradient in a few characters each."""


class EngineWorker:
    def __init__(self) -> None:
        self._trainer: Trainer | None = None
        self._graph = Document().graph
        self._can_advance = False
        self._steps_per_frame = 1
        self._loaded: tuple[object, object, Dataset] | None = None
        self._stamp = ""

    def warm_up(self) -> None:
        from gradloom.core.engine.cpu.thread_pool import spare_a_core
        from gradloom.core.training.warmup import warm_up

        spare_a_core()
        warm_up()

    def device_problem(self, name: str) -> str | None:
        from gradloom.core.engine.devices import describe_devices

        absent = (d.detail for d in describe_devices() if d.name == name and not d.available)
        return next(absent, None)

    def start(self, document: Document, settings: TrainingSettings) -> RunPlan:
        from gradloom.core.training.trainer import Trainer

        self._trainer = None
        self._trainer = trainer = Trainer(document, self.dataset(document) or {}, settings, True)
        self._graph = document.graph
        self._can_advance = True
        steps = settings.epochs * trainer.steps_per_epoch
        self._steps_per_frame = max(1, math.ceil(steps / _FEWEST_FRAMES))
        return RunPlan(trainer.device, trainer.metric, trainer.final_epoch, self._stamp)

    def advance(self, max_steps: int | None = None) -> TrainingUpdate | Halt | None:
        """None once the run has finished or failed: the window asks ahead of time."""
        from gradloom.core.training.rewind import NonFiniteError

        trainer = self._trainer
        if trainer is None or not self._can_advance:
            return None
        self._can_advance = False
        frame_end = time.monotonic() + _FRAME_SECONDS
        try:
            snapshot = trainer.advance(max_steps or self._steps_per_frame)
        except NonFiniteError as error:
            return Halt(error.finding, trainer.findings)
        self._can_advance = not trainer.finished
        if max_steps is None and len(snapshot.losses) == self._steps_per_frame:
            time.sleep(max(0.0, frame_end - time.monotonic()))
        layers = layer_sizes(self._graph, snapshot.measurement) if snapshot.measurement else {}
        best = trainer.best_epoch if trainer.finished else None
        return TrainingUpdate(snapshot, layers, trainer.finished, best.epoch if best else None)

    def retune(self, optimizer: Optimizer) -> None:
        if self._trainer is not None:
            self._trainer.retune(optimizer)

    def learned(self) -> Checkpoint | None:
        return None if self._trainer is None else self._trainer.learned()

    def run_pass(self, document: Document, backward: bool, training: bool = True) -> PassReport:
        """One pass over the first batch of the data, or over the stored values."""
        from gradloom.core.training.passes import Passes

        passes, feeds = Passes(document.training.device), self._first_batch(document)
        result = (passes.backward if backward else passes.forward)(document, feeds, training)
        gradients = {path: readout_text(tree) for path, tree in result.gradients.items()}
        readouts = {
            path: (readout_text(value), gradients.get(path, ""))
            for path, value in result.values.items()
        }
        return PassReport(result, readouts)

    def check_up(self, document: Document) -> "CheckUp":
        from gradloom.core.training.inspection.checkup import check_up
        from gradloom.core.training.rewind import NonFiniteError

        try:
            return check_up(document, self._arrays(document), document.training)
        except NonFiniteError as error:
            advice = "press Reset" if document.progress.step else "press Train to see where"
            raise RunError(
                "The check-up cannot start, since the current weights already give NaN or "
                f"infinity. Mend what Problems lists, or {advice}.",
                error.nodes,
            ) from None

    def check_gradient(self, document: Document, leaf: Leaf) -> "GradientCheck":
        from gradloom.core.training.inspection.gradient_check import check_gradient

        return check_gradient(document, leaf, self._first_batch(document), document.training.device)

    def _first_batch(self, document: Document) -> dict[int, Array]:
        from gradloom.core.training.passes import first_batch

        arrays = self._arrays(document)
        return first_batch(document.graph, arrays, document.training.batch_size) if arrays else {}

    def _arrays(self, document: Document) -> dict[int, Array]:
        dataset = self.dataset(document)
        return {} if dataset is None else dataset.arrays(document.graph)

    def dataset(self, document: Document, is_live: bool = False) -> Dataset | None:
        """Loaded again only when the source, its files or the split have changed.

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
