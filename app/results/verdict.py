"""A score against its baseline, in plain words."""

import math
from typing import Literal, NamedTuple

from gradloom.core.evaluation.results import Evaluation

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
    error, usual = evaluation.score, evaluation.baseline.score
    margin = _NOTICEABLE * usual
    if evaluation.metric == "accuracy":
        error, usual = 1 - error, 1 - usual
        # On few rows, a lead of one standard error is as likely luck.
        margin = max(_NOTICEABLE * usual, math.sqrt(usual * (1 - usual) / evaluation.rows))
    if abs(error - usual) <= margin:
        return Verdict("No better than the baseline", "bad")
    if error > usual:
        return Verdict("Worse than the baseline", "bad")
    is_far = error <= (1 - _LARGE) * usual
    return Verdict("Far better than the baseline" if is_far else "Better than the baseline", "good")


def baseline_help(evaluation: Evaluation) -> str:
    figure = "accuracy" if evaluation.metric == "accuracy" else "error"
    return f"The {figure} of always answering {evaluation.baseline.answer}."


def score_help(evaluation: Evaluation) -> str:
    if evaluation.metric == "accuracy":
        return "The share of answers that are right."
    whose = "of the redrawn features" if evaluation.reconstructions else "in the target's units"
    return f"The root mean squared error {whose}. Lower is better."


def rows_text(evaluation: Evaluation) -> str:
    if evaluation.rows < evaluation.part_rows:
        return f"sample of {evaluation.rows:,}"
    return "1 row" if evaluation.rows == 1 else f"{evaluation.rows:,} rows"
