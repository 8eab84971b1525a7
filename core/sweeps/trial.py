"""Trains one trial. The same function serves a local worker and a Ray task."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from gradloom.core.base.errors import DeviceError, GradloomError
from gradloom.core.document.hyperparameters import apply_values
from gradloom.core.document.runs import Metrics, Outcome
from gradloom.core.sweeps.messages import Job, Report, Shared, Trouble, described
from gradloom.core.training.recording import Recording
from gradloom.core.training.reports import EpochReport
from gradloom.core.training.trainer import Trainer

_SECONDS_BETWEEN_REPORTS = 0.5


def run_trial(shared: Shared, job: Job, goes_on: Callable[[Report], bool]) -> Report | Trouble:
    """`goes_on` hears of its progress, and says whether it is still wanted."""
    latest = Report(job.number)

    def tell(report: Report) -> bool:
        nonlocal latest
        latest = report
        return goes_on(report)

    try:
        return _train(shared, job, tell)
    except DeviceError as error:
        return Trouble(str(error))
    except GradloomError as error:
        cause = str(error)
    except MemoryError:
        cause = "There is not enough free memory."
    except Exception as error:  # one odd setting must not end the sweep
        cause = f"It met an unexpected {described(error)}"
    return _failed(latest, cause)


def _train(shared: Shared, job: Job, tell: Callable[[Report], bool]) -> Report:
    document = shared.start.without_history()
    apply_values(document, job.values)
    settings = replace(document.training, device=shared.device)
    trainer = Trainer(document, shared.dataset or {}, settings)
    recording = Recording(document, settings, trainer.metric)
    stride = shared.checkpoint_epochs * trainer.steps_per_epoch
    last_epoch, due = None, -math.inf
    while not trainer.finished:
        # Stopping right at each checkpoint keeps a pruned trial's record free of timing.
        snapshot = trainer.advance(stride - trainer.progress.step % stride)
        recording.add(snapshot)
        last_epoch = snapshot.epochs[-1] if snapshot.epochs else last_epoch
        is_checkpoint = not trainer.progress.step % stride and not trainer.finished
        if is_checkpoint or time.monotonic() >= due:
            report = _report(job, trainer, recording, last_epoch)
            if not tell(replace(report, is_checkpoint=is_checkpoint)):
                return replace(report, outcome="unfinished")
            due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
    report = _report(job, trainer, recording, trainer.best_epoch or last_epoch)
    if report.score is None or report.figures.loss is None:
        return _failed(report, "It diverged: its score is not finite. Try a lower learning rate.")
    if trainer.has_diverged:
        return _failed(report, "It diverged: its loss grew far above its lowest. Try a lower rate.")
    is_early = trainer.progress.epoch < trainer.final_epoch
    outcome: Outcome = "stopped early" if is_early else "finished"
    return replace(report, outcome=outcome, learned=trainer.learned())


def _report(job: Job, trainer: Trainer, recording: Recording, epoch: EpochReport | None) -> Report:
    report = Report(job.number, trainer.device, recording.curves.compact())
    if epoch is None:
        return report
    measured = epoch.loss, epoch.validation_loss, epoch.score, epoch.validation_score
    figures = Metrics(epoch.epoch, *map(_finite, measured))
    if epoch.validation_loss is None:
        loss, score = figures.loss, figures.score
    else:
        loss, score = figures.validation_loss, figures.validation_score
    is_scored = trainer.metric is not None and loss is not None
    return replace(report, figures=figures, score=score if is_scored else loss)


def _failed(report: Report, error: str) -> Report:
    return replace(report, score=None, is_checkpoint=False, outcome="halted", error=error)


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
