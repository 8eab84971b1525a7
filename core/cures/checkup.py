"""The check-up of `check --run`: the first loss, a memorised batch, and the learning rate.

Short experiments mislead, so each raises an alarm only if the doctor's trials bear it out.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.optimizers import SGD, Adam
from gradloom.core.base.windows import take_rows
from gradloom.core.cures.scoring import NO_SCORE, Scorer, is_better
from gradloom.core.cures.search import Search
from gradloom.core.cures.variants import Data, Variant
from gradloom.core.data import Dataset
from gradloom.core.document.document import Document
from gradloom.core.document.state import Progress, TrainingSettings
from gradloom.core.graph.generators import find_gan
from gradloom.core.tasks import metric_named
from gradloom.core.training.passes import Passes
from gradloom.core.training.trainer import Trainer

_SECONDS = 8.0
_RESTING_STEPS = 4
_SMALL_BATCH = 8
_OVERFIT_STEPS = 400
_SWEEP_STEPS = 40
_LEARNED = 0.7
"""A loss below this share of guessing's is no accident."""
_OF_GAN = (
    "A GAN's loss need not fall, so short experiments say nothing of it. 'gradloom doctor' trains "
    "a copy, and judges it by its samples."
)
_RATES = tuple(float(f"{digit}e{power}") for power in range(-5, 1) for digit in (1, 3))


@dataclass(frozen=True)
class CheckUp:
    """The figures of the three experiments, and a sentence on each."""

    first_loss: float
    chance_loss: float | None
    """The loss of a model that ignores its input, where the loss has such a figure."""
    overfit_losses: list[float]
    """Each step's loss on one small batch."""
    rates: list[float]
    rate_losses: list[float | None]
    """The loss after a few steps at each learning rate; None where that diverged."""
    suggested_rate: float | None
    sentences: list[str]

    def to_dict(self) -> dict[str, Any]:
        last = self.overfit_losses[-1] if self.overfit_losses else None
        return {
            "first_loss": self.first_loss,
            "chance_loss": self.chance_loss,
            "overfit_loss": last,
            "sweep": [
                {"rate": r, "loss": x} for r, x in zip(self.rates, self.rate_losses, strict=True)
            ],
            "suggested_rate": self.suggested_rate,
            "sentences": self.sentences,
        }


def check_up(document: Document, data: Data) -> CheckUp:
    """Run the experiments on a copy. Raises as a Trainer does if not one step can be made."""
    document.require_doctor()
    document, settings = document.copy(), document.training
    untrained = document.copy()
    if document.progress.step:
        untrained.reset_training()
    start = Variant.of(untrained, data)
    document.progress = Progress()  # so that each experiment's optimizer starts afresh
    arrays = start.arrays
    if isinstance(data, Dataset) and len(data.split.test):
        rows = np.setdiff1d(np.arange(len(data.features)), data.split.test)
        arrays = {node_id: take_rows(array, rows) for node_id, array in arrays.items()}
    plain = replace(
        settings,
        validation=0.0,
        schedule=None,
        warmup_steps=0,
        patience=None,
        metric=None,
        epochs=_OVERFIT_STEPS,
    )
    sample = _rows(arrays, settings.batch_size * _SWEEP_STEPS)
    # On all of the data, so that a non-finite step names rows that the user can find.
    resting = Trainer(document, arrays, replace(plain, optimizer=SGD(0)), judged=False)
    opening = [float(resting.advance(1).losses[0]) for _ in range(_RESTING_STEPS)]
    unlearned = _losses(document, sample, replace(plain, optimizer=SGD(0)), _SWEEP_STEPS) or opening
    first = float(np.mean(unlearned))
    if find_gan(document.graph) is not None:
        return CheckUp(
            first, None, [], [], [], None, [_about_start(first, None, False, True), _OF_GAN]
        )
    chance = _chance(document, _rows(arrays, 1024), settings.device)
    small = _rows(arrays, _SMALL_BATCH)
    memorising = replace(plain, optimizer=Adam(3e-3), batch_size=_SMALL_BATCH)
    overfit = _losses(document, small, memorising, _OVERFIT_STEPS)
    if not _has_fitted(overfit, chance):  # a small model may only need bolder steps
        bolder = replace(memorising, optimizer=Adam(3e-2))
        overfit = min(overfit, _losses(document, small, bolder, _OVERFIT_STEPS), key=_best)
    ends: list[float | None] = []
    for rate in _RATES:
        tried = plain.with_optimizer(replace(settings.optimizer, lr=rate))
        losses = _losses(document, sample, tried, _SWEEP_STEPS)
        ends.append(_ending(losses) if len(losses) == _SWEEP_STEPS else None)
    learns, suggested = _try_rates(start)
    is_sound = learns and not start.findings
    sentences = [
        _about_start(first, chance, metric_named(resting.metric).scores_classes, is_sound),
        _about_overfit(overfit, chance, len(next(iter(small.values()), ())), is_sound),
        _about_rate(settings.optimizer.lr, suggested),
    ]
    return CheckUp(first, chance, overfit, list(_RATES), ends, suggested, sentences)


def _try_rates(start: Variant) -> tuple[bool, float | None]:
    """Whether the model learns as it is, and the rate to use: its own, unless one does better."""
    scorer, settings = Scorer(), start.document.training
    search = Search(start, scorer, time.monotonic() + _SECONDS)
    for _ in search.try_rates():
        pass
    if search.as_it_is is None:
        return False, None
    own = search.as_it_is.at(settings.epochs)
    best = max(search.trials, key=lambda trial: trial.at(settings.epochs).skill)
    if is_better(best.at(settings.epochs), own, scorer.metric):
        return False, best.recipe.optimizer.lr
    learns = is_better(own, NO_SCORE, scorer.metric)
    return learns, settings.optimizer.lr if learns else None


def _rows(arrays: Mapping[int, Array], count: int) -> dict[int, Array]:
    """The same random rows of each array."""
    total = len(next(iter(arrays.values()), ()))
    picked = np.random.default_rng(0).permutation(total)[:count]
    return {node_id: array[picked] for node_id, array in arrays.items()}


def _losses(
    document: Document, arrays: Mapping[int, Array], settings: TrainingSettings, steps: int
) -> list[float]:
    """The loss of each of `steps` steps, or of fewer if training halted."""
    losses: list[float] = []
    for snapshot in Trainer(document, arrays, settings, judged=False).run(steps):
        losses += snapshot.losses.tolist()
        if len(losses) >= steps:
            break
    return losses


def _chance(document: Document, feeds: Mapping[int, Array], device: str) -> float | None:
    graph, losses = document.graph, document.graph.main_losses()
    if len(losses) != 1 or len(graph.parents(losses[0].id)) != 2:
        return None
    (loss,) = losses
    values = Passes(device).forward(document, feeds, training=False).values
    prediction, target = (
        np.asarray(values[parent,], np.float64) for parent in graph.parents(loss.id)
    )
    guess = target.mean(axis=0) if target.ndim else target
    figures = {
        "CrossEntropy": math.log(_classes(prediction, target)),
        "BinaryCrossEntropy": math.log(2),
        "BinaryCrossEntropyWithLogits": math.log(2),
        "MeanSquaredError": float(np.mean((target - guess) ** 2)),
        "MeanAbsoluteError": float(np.mean(abs(target - guess))),
    }
    chance: float = figures.get(loss.type, 0) * loss.settings["weight"]
    return chance or None


def _classes(scores: Array, labels: Array) -> int:
    """How many classes the data has. A layer may have more units than that."""
    return max(min(scores.size // max(labels.size, 1), int(labels.max(initial=0)) + 1), 1)


def _ending(losses: list[float]) -> float:
    return float(np.mean(losses[-10:]))


def _best(losses: list[float]) -> float:
    return min(losses, default=math.inf)


def _has_fitted(losses: list[float], chance: float | None) -> bool:
    """Whether the small batch was memorised.

    Without a figure for chance, halving the loss has to do.
    """
    return bool(losses) and _best(losses) < (0.1 * chance if chance else 0.5 * losses[0])


def _about_start(first: float, chance: float | None, is_classifier: bool, is_sound: bool) -> str:
    if chance is None:
        return f"The loss starts at {first:.3g}."
    start = f"The loss starts at {first:.3g}, and guessing would give {chance:.3g}"
    # An untrained regression does not even know the target's mean, so it starts further off.
    if first > (2 if is_classifier else 20) * chance:
        if is_sound:
            return f"{start}. Training makes up for that start."
        return (
            f"{start}: the model starts out confidently wrong. Scale the inputs and the target, "
            "or use smaller starting weights."
        )
    if first < _LEARNED * chance:
        return f"{start}: the model has already learned something."
    return f"{start}, which is a normal start."


def _about_overfit(losses: list[float], chance: float | None, rows: int, is_sound: bool) -> str:
    batch = {0: "the stored values", 1: "1 row"}.get(rows, f"{rows} rows")
    best = _best(losses)
    if _has_fitted(losses, chance):
        return f"It can memorise {batch} (the loss falls to {best:.2g}), so it is able to learn."
    if is_sound:  # noise, a penalty or few weights can all keep a good model from memorising
        return f"On {batch} the loss falls to {best:.2g}, and a whole run learns."
    if len(losses) < _OVERFIT_STEPS:
        return (
            f"Trying to memorise {batch} gave NaN or infinity after {len(losses)} steps. "
            "Train it to see where that begins."
        )
    return (
        f"It cannot memorise even {batch} (the loss stays at {best:.2g} or above). Look for a cut "
        "or vanishing gradient, a wrong loss, strong regularisation, or too small a model."
    )


def _about_rate(current: float, suggested: float | None) -> str:
    subject = f"The learning rate of {current:g}"
    if suggested is None:
        return "No learning rate that was tried gets anywhere. 'gradloom doctor' tries other cures."
    if suggested == current:
        return f"{subject} is about right: no other did clearly better in a trial."
    pace = "low" if current < suggested else "high"
    return f"{subject} is too {pace}: try {suggested:g}, which did clearly better in a trial."
