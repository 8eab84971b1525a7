"""The trials of a sweep, grouped and put into words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from gradloom.app.system.text import score_text
from gradloom.core.base.formatting import number_text
from gradloom.core.document.runs import RunRecord, Trial, TrialState, best_trial
from gradloom.core.document.search_space import value_text
from gradloom.core.tasks import ACCURACY, metric_named

TIE = "≈"
"""Marks a run that is within noise of the best."""
_MOST_CURVES = 6


def trial_of(run: RunRecord) -> Trial:
    assert run.trial is not None
    return run.trial


def by_sweep(runs: Iterable[RunRecord]) -> dict[int, list[RunRecord]]:
    sweeps: dict[int, list[RunRecord]] = {}
    for run in runs:
        if run.trial is not None:
            sweeps.setdefault(run.trial.sweep, []).append(run)
    return sweeps


def leading(runs: Sequence[RunRecord], count: int = _MOST_CURVES) -> list[RunRecord]:
    """The runs, with only each sweep's best trials, since many curves would hide each other."""
    kept = set()
    for trials in by_sweep(runs).values():
        rest = list(trials)
        for _ in range(min(count, len(trials))):
            rest.remove(best := best_trial(rest) or rest[-1])
            kept.add(best.id)
    return [run for run in runs if run.trial is None or run.id in kept]


def setting_text(value: object) -> str:
    return number_text(value) if isinstance(value, float) else value_text(value)


def values_text(trial: Trial) -> str:
    return ", ".join(f"{name} {setting_text(value)}" for name, value in trial.values.items())


def brief_values_text(trial: Trial) -> str:
    """A trial's values for a narrow list. A node is named only where two share a setting."""
    short = [name.rpartition(".")[2].replace("learning_rate", "lr") for name in trial.values]
    return ", ".join(
        f"{brief if short.count(brief) == 1 else name} {setting_text(value)}"
        for brief, (name, value) in zip(short, trial.values.items(), strict=True)
    )


def result_text(trial: Trial) -> str:
    if trial.score is None:
        return "–"
    metric = metric_named(trial.metric)
    name = "" if metric is ACCURACY else f"{metric.label} "
    return name + score_text(trial.metric, trial.score)


def reason_text(run: RunRecord) -> str:
    """Why a trial is not complete, if it has ended."""
    trial = trial_of(run)
    if trial.state == "pruned":
        return f"Pruned after epoch {run.curves.epochs:,}, since it lagged behind earlier trials."
    return trial.error


def tie_text(best: str) -> str:
    """What it means to be within noise of the run of this name, if there is one."""
    return f"Within noise of {best}: on other rows, either might be ahead." if best else ""


def tally_text(trials: Sequence[RunRecord]) -> str:
    counts = Counter(trial_of(run).state for run in trials)
    return ", ".join(
        f"{counts[state]:,} {state}" for state in get_args(TrialState) if counts[state]
    )
