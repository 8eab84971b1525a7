"""A score against its baselines, in plain words."""

import math

import numpy as np

from gradloom.app.results.wording import score_text
from gradloom.app.widgets.icons import Tone
from gradloom.core.base.formatting import counted
from gradloom.core.evaluation.results import Evaluation
from gradloom.core.tasks import METRICS, TASKS
from gradloom.core.tasks.headline import has_rare_class
from gradloom.core.tasks.skill import Standing
from gradloom.core.training.verdict import Verdict

_REMARKS: dict[Standing, tuple[str, Tone]] = {
    "one answer": ("Gives one answer for every row", "bad"),
    "worse": ("Worse than the baseline", "bad"),
    "no better": ("No better than the baseline", "bad"),
    "better": ("Better than the baseline", "good"),
    "far better": ("Far better than the baseline", "good"),
}
_LINEAR_REMARKS: dict[str, tuple[str, Tone]] = {
    "better": ("Better than a {} model", "good"),
    "within noise": ("Level with a {} model", "neutral"),
    "worse": ("Worse than a {} model", "bad"),
}


def remark(evaluation: Evaluation, is_trained: bool, verdict: Verdict | None) -> tuple[str, Tone]:
    """How the score stands, unless the run's verdict, which rests on more, says otherwise."""
    if not is_trained:
        return "Not trained yet", "neutral"
    if math.isnan(evaluation.score):
        return "No score on these rows", "neutral"
    text, tone = _REMARKS[evaluation.standing]
    if verdict is None or evaluation.part == "test":  # whose rows the verdict has not seen
        return text, tone
    if verdict.is_bad and tone == "good":
        return verdict.kind.capitalize(), "bad"
    if verdict.kind == "learned" and tone == "bad":
        return "Learned, yet not by this score", "neutral"
    return text, tone


def linear_remark(evaluation: Evaluation, is_trained: bool) -> tuple[str, Tone]:
    """Whether the network earns its keep."""
    rival = TASKS[evaluation.task].rival
    if not is_trained or evaluation.against_linear is None:
        return f"A {rival} model scores", "neutral"
    text, tone = _LINEAR_REMARKS[evaluation.against_linear.outcome]
    return text.format(rival), tone


def threshold_offer(evaluation: Evaluation) -> str:
    """A line that points to the threshold, if one of the two classes is rare and it has none."""
    if evaluation.threshold is not None:
        return ""
    if not has_rare_class(np.repeat([0, 1], [one.rows for one in evaluation.classes.values()])):
        return ""
    rare = min(evaluation.classes.values(), key=lambda one: one.rows)
    return f"{rare.recall:.0%} of the rare class is found."


def baseline_help(evaluation: Evaluation, name: str) -> str:
    answer = evaluation.scores[name].baseline.answer
    return f"The baseline is the {METRICS[name].label} of always answering {answer}."


def score_help(evaluation: Evaluation, name: str) -> str:
    meaning = METRICS[name].help.format(units=TASKS[evaluation.task].units)
    return "\n".join(filter(None, (meaning, evaluation.scores[name].reason)))


def rows_text(evaluation: Evaluation) -> str:
    if evaluation.tokens:
        return counted(evaluation.tokens, "token")
    if evaluation.rows < evaluation.part_rows:
        return f"{evaluation.rows:,} of {evaluation.part_rows:,}"
    return "1 row" if evaluation.rows == 1 else f"{evaluation.rows:,} rows"


def epoch_text(evaluation: Evaluation, is_kept: bool) -> str:
    """Which weights were scored, if they have been trained here."""
    progress = evaluation.progress
    if not progress.step:
        return ""
    if progress.position:
        return f"in epoch {progress.epoch + 1:,}"
    return f"{'kept ' * is_kept}epoch {progress.epoch:,}"


def caption(evaluation: Evaluation, origin: str = "") -> str:
    """What a figure is of: the rows, the weights and their score."""
    metric = METRICS[evaluation.metric]
    rows = counted(evaluation.rows, f"{evaluation.part} row")
    if origin:
        rows = f"{counted(evaluation.rows, 'row')} of {origin}"
    score = f"{metric.label} {score_text(metric, evaluation.score)}"
    return " · ".join(filter(None, (rows, epoch_text(evaluation, is_kept=False), score)))
