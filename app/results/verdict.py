"""A score against its baseline, in plain words."""

from typing import Literal, NamedTuple

from gradloom.core.evaluation.results import Evaluation
from gradloom.core.tasks import METRICS, TASKS

# Shares of the baseline's error that the model does away with.
_NOTICEABLE, _LARGE = 0.02, 0.5


class Verdict(NamedTuple):
    text: str
    tone: Literal["good", "neutral", "bad"]


def verdict(evaluation: Evaluation, is_trained: bool) -> Verdict:
    if not is_trained:
        return Verdict("Not trained yet", "neutral")
    if evaluation.gives_one_answer:
        return Verdict("Gives one answer for every row", "bad")
    metric, baseline = METRICS[evaluation.metric], evaluation.baseline.score
    error, usual = metric.error(evaluation.score), metric.error(baseline)
    margin = _NOTICEABLE * usual
    if metric.standard_error is not None:
        # On few rows, a lead of one standard error is as likely luck.
        margin = max(margin, metric.standard_error(baseline, evaluation.independent_cases))
    if abs(error - usual) <= margin:
        return Verdict("No better than the baseline", "bad")
    if error > usual:
        return Verdict("Worse than the baseline", "bad")
    is_far = error <= (1 - _LARGE) * usual
    return Verdict("Far better than the baseline" if is_far else "Better than the baseline", "good")


def baseline_help(evaluation: Evaluation) -> str:
    metric = METRICS[evaluation.metric]
    figure = metric.label if metric.higher_is_better else "error"
    return f"The {figure} of always answering {evaluation.baseline.answer}."


def score_help(evaluation: Evaluation) -> str:
    return METRICS[evaluation.metric].help.format(units=TASKS[evaluation.task].units)


def rows_text(evaluation: Evaluation) -> str:
    if evaluation.rows < evaluation.part_rows:
        return f"sample of {evaluation.rows:,}"
    return "1 row" if evaluation.rows == 1 else f"{evaluation.rows:,} rows"
