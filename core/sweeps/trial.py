"""Trains one trial. The same function serves a local worker and a Ray task."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from gradloom.core.base import processes
from gradloom.core.base.errors import DeviceError, GradloomError
from gradloom.core.base.formatting import finite_or_none
from gradloom.core.document.curves import BY_EPOCH
from gradloom.core.document.hyperparameters import apply_values
from gradloom.core.document.runs import Metrics
from gradloom.core.engine.devices import GpuWantedError, gpu_withheld
from gradloom.core.sweeps.messages import (
    HandedBack,
    PoolFault,
    Ready,
    SweepSetup,
    TrialReport,
    TrialSpec,
    described,
)
from gradloom.core.training.reports import EpochReport
from gradloom.core.training.trainer import Trainer

_SECONDS_BETWEEN_REPORTS = 0.5


class TrialWorker:
    """A local worker process's service, which trains one trial after another."""

    def __init__(self, shared: SweepSetup) -> None:
        self._shared = shared
        processes.send(Ready(1))

    def run(self, trial: TrialSpec, device: str) -> TrialReport | PoolFault:
        def goes_on(report: TrialReport) -> bool:
            processes.send(report)
            return not processes.is_cancelled()

        return run_trial(replace(self._shared, device=device), trial, goes_on)

    def run_if_small(self, trial: TrialSpec) -> TrialReport | PoolFault | HandedBack:
        try:
            with gpu_withheld():
                return self.run(trial, "auto")
        except GpuWantedError:
            return HandedBack(trial)


def run_trial(
    shared: SweepSetup, trial: TrialSpec, goes_on: Callable[[TrialReport], bool]
) -> TrialReport | PoolFault:
    """Train a trial. `goes_on` hears of its progress, and says whether it is still wanted."""
    latest = TrialReport(trial.number)

    def tell(report: TrialReport) -> bool:
        nonlocal latest
        latest = report
        return goes_on(report)

    try:
        return _train(shared, trial, tell)
    except GpuWantedError:
        raise
    except DeviceError as error:
        return PoolFault(str(error))
    except GradloomError as error:
        cause = str(error)
    except MemoryError:
        cause = "There is not enough free memory."
    except Exception as error:  # one odd setting must not end the sweep
        cause = f"It met an unexpected {described(error)}"
    return _failed(latest, cause)


def _train(
    shared: SweepSetup, trial: TrialSpec, tell: Callable[[TrialReport], bool]
) -> TrialReport:
    document = shared.start.without_history()
    apply_values(document, trial.values)
    settings = replace(document.training, device=shared.device)
    is_by_loss = shared.metric == "loss"
    headline = None if is_by_loss else shared.metric
    trainer = Trainer(
        document, shared.dataset or {}, settings, record=True, judged=False, headline=headline
    )
    # Stopping right at each checkpoint keeps a pruned trial's record free of timing.
    stride, due = shared.checkpoint_epochs * trainer.steps_per_epoch, -math.inf
    for snapshot in trainer.run(stride):
        is_checkpoint = not snapshot.progress.step % stride and not trainer.finished
        if is_checkpoint or time.monotonic() >= due:
            report = _report(trial, trainer, trainer.last_epoch, is_by_loss)
            if not tell(replace(report, is_checkpoint=is_checkpoint)):
                return replace(report, outcome="unfinished")
            due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
    result = trainer.result()
    report = _report(trial, trainer, result.best_epoch or result.last_epoch, is_by_loss)
    if result.halt is not None:
        return _failed(report, result.halt.message)
    if report.score is None or report.figures.loss is None:
        return _failed(report, "It diverged: its score is not finite. Try a lower learning rate.")
    if result.has_diverged:
        return _failed(report, "It diverged: its loss grew far above its lowest. Try a lower rate.")
    return replace(
        report, outcome=result.outcome, learned=trainer.learned(), headline=result.headline
    )


def _report(
    trial: TrialSpec, trainer: Trainer, epoch: EpochReport | None, is_by_loss: bool
) -> TrialReport:
    report = TrialReport(trial.number, trainer.device, trainer.curves.compact())
    if epoch is None:
        return report
    figures = Metrics(
        epoch.epoch, **{name: finite_or_none(getattr(epoch, name)) for name in BY_EPOCH}
    )
    score = figures.loss if epoch.validation_loss is None else figures.validation_loss
    if not is_by_loss and trainer.headline is not None and score is not None:
        score = finite_or_none(epoch.leading_score(is_followed=trainer.followed is not None))
    return replace(report, figures=figures, score=score)


def _failed(report: TrialReport, error: str) -> TrialReport:
    return replace(report, score=None, is_checkpoint=False, outcome="halted", error=error)
