"""Grades a model by its scores on training and validation rows, and words the verdict."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gradloom.core.base.formatting import amount_text
from gradloom.core.tasks import ACCURACY, AUC, PERPLEXITY, R2, RMSE, metric_named
from gradloom.core.tasks.metric import share_text
from gradloom.core.tasks.skill import Skill, explained_share, gives_one_answer
from gradloom.core.training.diagnosis.assessment import Assessment, MetricScore
from gradloom.core.training.verdict import Verdict, VerdictKind

# By metric: the skills below which a model has learned nothing, and little.
_LEVELS = {
    ACCURACY.name: (0.15, 0.25),
    RMSE.name: (0.1, 0.15),
    PERPLEXITY.name: (0.03, 0.1),
    "loss": (0.02, 0.1),
}
_SURE = 2
"""The standard errors that set a difference apart from luck."""
_CERTAIN = 2.5
"""Those that a slight skill needs to count as real."""
_GOOD, _NEARLY_PERFECT = 0.6, 0.85
_GOOD_ON_TEXT = 0.3
"""No model can foresee a text. On English letters, a bigram model has a skill of a quarter."""
_CLEAR_RANKING, _BY_RANKING_ALONE = 0.4, 0.2
"""The skill of an AUC of 0.7, and what such a ranking counts for."""
_BEATS_FORECAST = 0.02
_LEAST_EXPLAINED = 0.1
"""A straight line can get 3 in 4 rows of XOR right, but its probabilities explain nothing."""
_MOST_CORRELATED_CLASSES = 10
_NOTABLE_GAP, _WIDE_GAP = 0.1, 0.45
"""Between the skills on training and on validation rows."""

_ONE_ANSWER = "it gives one answer for every row, and "
_THRESHOLD_OFFER = "Choose a threshold to trade precision for recall."

Failure = Literal["training", "validation"]

_OPENINGS: dict[VerdictKind, str] = {
    "learned": "The model learned",
    "learned little": "The model learned little",
    "did not learn": "The model did not learn",
    "overfits": "The model overfits",
    "too good to trust": "The score is too good to trust, since the answers leak",
}


def merit(assessment: Assessment) -> Skill:
    """The best case for a model: it has learned if it beats a constant answer in any way."""
    balanced = Skill(assessment.skill, assessment.standard_error)
    skills = [balanced, assessment.plain_skill]
    if (ranking := assessment.ranking) is not None:
        skill = _skill_of(ranking)
        if ranking is assessment.headline:
            skills.append(skill)
        # Unless the probabilities are what was asked for, even clear ones count only for a little.
        elif skill.value - _SURE * skill.standard_error >= _CLEAR_RANKING:
            skills.append(Skill(_BY_RANKING_ALONE, 0.0))
    return max(skills)


def _skill_of(scored: MetricScore) -> Skill:
    value, influence = scored.estimate[:2]
    if not (usual := scored.metric.error(scored.baseline)) > 0 or influence is None:
        return Skill(0.0, math.inf)
    spread = math.sqrt(influence @ influence)
    if scored.metric is AUC:
        # A few rows may all rank high by luck, so the spread is at least that of a random order.
        spread = max(spread, 1 / math.sqrt(6 * scored.estimate.cases))
    return Skill(1 - scored.metric.error(value) / usual, spread / usual)


def is_above_chance(assessment: Assessment) -> bool:
    skill = merit(assessment)
    return skill.value >= max(_LEVELS[assessment.metric][0], _SURE * skill.standard_error)


@dataclass(frozen=True, eq=False)
class Grades:
    """What a model's two scores come to."""

    training: Assessment
    validation: Assessment | None

    @property
    def leading(self) -> Assessment:
        return self.validation or self.training

    @cached_property
    def failure(self) -> Failure | None:
        """The rows on which it is about as good as guessing, if there are such."""
        if self._fails_training():
            return "training"
        if self.trails_forecast and not self._could_beat_forecast:
            return "validation"
        if self.validation is None or is_above_chance(self.validation):
            return None
        seen, held = merit(self.training), merit(self.validation)
        if held.value >= max(_LEVELS[self.training.metric][0] / 2, _CERTAIN * held.standard_error):
            return None
        # A few rows can neither show that it learned, nor that it did not.
        could_be_good = held.value + _SURE * held.standard_error >= _GOOD
        is_apart = self._gap_exceeds(0) or held.value < _LEVELS[self.training.metric][0] / 2
        is_clearly_apart = held.value <= 0 and self._gap_exceeds(0) and seen.value >= _GOOD
        return "validation" if is_apart and (not could_be_good or is_clearly_apart) else None

    @property
    def trails_forecast(self) -> bool:
        """Whether repeating an earlier value of a series does as well on validation rows."""
        held = self.validation
        return held is not None and held.is_of_series and held.skill < _BEATS_FORECAST

    @property
    def _could_beat_forecast(self) -> bool:
        """Whether the training rows show a real lead, which few validation rows may have hidden."""
        level, held = _LEVELS[RMSE.name][1], self.leading
        return min(self.training.skill, held.skill + _SURE * held.standard_error) >= level

    @property
    def is_little(self) -> bool:
        if self.trails_forecast:
            return True
        held = merit(self.leading)
        least = min(merit(self.training).value, held.value + _SURE * held.standard_error)
        return least < _LEVELS[self.training.metric][1]

    @property
    def is_in_doubt(self) -> bool:
        """Whether more training rows might well show that it has learned, or that it has not."""
        seen = merit(self.training)
        gap = abs(seen.value - _LEVELS[self.training.metric][1])
        return self.training.is_sample and not gap > _SURE * seen.standard_error

    @property
    def is_good(self) -> bool:
        """Whether it is well clear of guessing on its training rows."""
        is_by_loss = self.training.metric == "loss"  # whose lowest value is unknown
        level = _GOOD_ON_TEXT if self.is_of_text else _GOOD
        is_clear = not self.is_little if is_by_loss else merit(self.training).value >= level
        return is_clear and self.failure != "training"

    @property
    def is_of_text(self) -> bool:
        return self.training.metric == PERPLEXITY.name

    @property
    def may_rest_on_leak(self) -> bool:
        """Whether a leak could explain it. On text, one flatters long before it is perfect."""
        return self.is_of_text or self.leading.skill >= _NEARLY_PERFECT

    @property
    def has_wide_gap(self) -> bool:
        return self._gap_exceeds(_WIDE_GAP - _NOTABLE_GAP) and self._gap >= _WIDE_GAP

    @property
    def generalizes(self) -> bool:
        """Whether it does about as well on validation rows as on training rows."""
        is_close = self._gap < _NOTABLE_GAP or not self._gap_exceeds(0)
        return is_close and self.training.metric != "loss" and self.failure is None

    def figures(self) -> str:
        """A clause with the scores and their baseline."""
        if (headline := self.leading.headline) is not None:
            return self._headline_figures(headline)
        leading, metric = self.leading, metric_named(self.training.metric)
        scores = f"{score_text(self.training)} on training rows"
        if self.validation is not None:
            scores += f" and {score_text(self.validation)} on validation rows"
        usual = metric.text(leading.baseline, amount_text)
        guess = f"always answering {leading.baseline_name}" if leading.answers else "no training"
        against = f", against {usual} for {guess}" if math.isfinite(leading.baseline) else ""
        one = _ONE_ANSWER * self.training.gives_one_answer
        return f"{one}its {metric.label} is {scores}{against}"

    def _headline_figures(self, leading: MetricScore) -> str:
        metric, parts = leading.metric, {"training": self.training, "validation": self.validation}
        scores = " and ".join(
            f"{metric.text(found.headline.estimate.value, amount_text)} on {part} rows"
            for part, found in parts.items()
            if found is not None and found.headline is not None
        )
        is_one = gives_one_answer((self.training.headline or leading).answers)
        # Rounding leaves the R² of the mean a hair off zero.
        usual = metric.text(
            round(leading.baseline, 4) + 0.0 if metric is R2 else leading.baseline, amount_text
        )
        return (
            f"{_ONE_ANSWER * is_one}its {metric.label} is {scores}, "
            f"against {usual} for always answering {leading.baseline_name}"
        )

    def verdict(self, kind: VerdictKind, note: str = "", has_threshold: bool = False) -> Verdict:
        opening = _OPENINGS[kind]
        if kind == "did not learn" and self.failure == "validation":
            opening += " anything that holds for new rows"
        offers = not has_threshold and self._is_worth_a_threshold
        caveat = self._caveat() if kind != "did not learn" else self._on_ranking() * offers
        sentences = [
            f"{opening}: {self.figures()}.",
            caveat,
            self._on_rare_class() if offers or kind != "did not learn" else "",
            _THRESHOLD_OFFER * offers,
            note,
        ]
        return Verdict(kind, " ".join(filter(None, sentences)), offers)

    @property
    def _is_worth_a_threshold(self) -> bool:
        """Whether there is a rare class, and the probabilities say something of it."""
        ranking = self.leading.ranking
        if self.leading.rare_class is None or ranking is None:
            return False
        skill = _skill_of(ranking)
        return self.failure is None or skill.value > _SURE * skill.standard_error

    def _on_rare_class(self) -> str:
        if (rare := self.leading.rare_class) is None:
            return ""
        if rare.precision is None:
            return f"It finds no row of the rare class '{rare.label}'."
        return (
            f"It finds {share_text(rare.recall)} of the rare class '{rare.label}' (recall), "
            f"with a precision of {share_text(rare.precision)}."
        )

    def _on_ranking(self) -> str:
        if (ranking := self.leading.ranking) is None or ranking is self.leading.headline:
            return ""
        found, usual = (amount_text(x) for x in (ranking.estimate.value, ranking.baseline))
        return f"Yet it ranks the rows, with an {ranking.metric.label} of {found} against {usual}."

    def _caveat(self) -> str:
        """Why a score that is no better than its baseline still counts."""
        leading, metric = self.leading, metric_named(self.training.metric)
        score, baseline = leading.score, leading.baseline
        if (headline := leading.headline) is not None:
            metric, score, baseline = headline.metric, headline.estimate.value, headline.baseline
        is_ahead = metric.rank(score) < metric.rank(baseline)
        if is_ahead or leading.is_of_series or not is_above_chance(leading):
            return ""
        if leading.ranking is not None and leading.ranking is not headline:
            return self._on_ranking()
        if metric is ACCURACY:
            return "It finds the rarer classes, which guessing never does."
        if metric is RMSE:
            return "Its loss does not aim at the mean, so the RMSE understates it."
        return f"It beats guessing in other ways, but not by its {metric.label}."

    @property
    def _gap(self) -> float:
        return merit(self.training).value - merit(self.leading).value

    def _gap_exceeds(self, size: float) -> bool:
        spread = math.hypot(merit(self.training).standard_error, merit(self.leading).standard_error)
        return self._gap > size + _SURE * spread

    def _fails_training(self) -> bool:
        seen, skill = self.training, merit(self.training)
        if max(seen.skill, self.leading.skill) < _BEATS_FORECAST and seen.is_of_series:
            return True
        if skill.value >= _GOOD:
            return False
        # Held-out rows can vouch for a score that a sample of training rows leaves in doubt.
        is_vouched = self.validation is not None and is_above_chance(self.validation)
        is_doubtful = seen.is_sample and not is_above_chance(seen)
        if (skill.value < _LEVELS[seen.metric][0] or is_doubtful) and not is_vouched:
            return True
        answers = seen.answers
        if answers is None or answers.soft is None or answers.actual.shape[1] > 1:
            return False
        is_few = len(np.unique(answers.actual)) <= _MOST_CORRELATED_CLASSES
        return is_few and explained_share(answers) < _LEAST_EXPLAINED


def score_text(assessment: Assessment) -> str:
    if not math.isfinite(assessment.score):
        return "not finite"
    return metric_named(assessment.metric).text(assessment.score, amount_text)
