"""Draws the doctor's conclusion from its trials: what to offer, its causes, and a summary."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from gradloom.core.analysis import Finding, Fix, split_muted
from gradloom.core.analysis.fixes import ResetWeights
from gradloom.core.base.errors import listed
from gradloom.core.base.formatting import amount_text
from gradloom.core.cures import tuning
from gradloom.core.cures.probes import DataTest
from gradloom.core.cures.report import DoctorReport, TrialReport
from gradloom.core.cures.scoring import NO_SCORE, Score, Scorer, is_better
from gradloom.core.cures.search import Plan, Search
from gradloom.core.cures.suspects import LabelCheck
from gradloom.core.cures.variants import FLATTERING, Variant
from gradloom.core.document.curves import Series
from gradloom.core.document.document import Document
from gradloom.core.tasks import metric_named
from gradloom.core.training.diagnosis.causes import HAZARDS, SCALES
from gradloom.core.training.diagnosis.judge import ASK_THE_DOCTOR, Judgement
from gradloom.core.training.verdict import Verdict

_WEIGHTED = "class-never-predicted", "class-imbalance"
_SURENESS = 1.5
_LARGE_GAIN = 0.15
"""An edit to a model that has learned is a hint, unless it gains this much skill."""
_EXPLAINED = ("not-learning", "rate-too-high", "rate-too-low")
"""What a run says of these is replaced by what the trials show."""


@dataclass(frozen=True, eq=False)
class Conclusion:
    """All that an examination has found so far."""

    document: Document
    """As it was given, with the settings to train by."""
    start: Variant
    search: Search
    scorer: Scorer
    present: tuple[Score, Judgement] | None
    """Of the weights that the document holds, if it has trained."""
    labels: LabelCheck | None
    about_data: DataTest | None

    @property
    def _epochs(self) -> int:
        return self.document.training.epochs

    @property
    def _is_cut_short(self) -> bool:
        """Whether time ran out before the model as it is had made its epochs."""
        own = self.search.as_it_is
        return own is not None and own.reached < self._epochs and not own.has_ended

    def report(self) -> DoctorReport:
        search, plan = self.search, self.offer
        judgement = self.judgement
        before, after = self._before(), None
        mended = self._mended(plan) if plan else []
        if mended and plan is not None:
            after = replace(plan.trial.report(plan.epochs), edits=_labels(mended))
            if not judgement.verdict.is_bad and self._gain(plan) < _LARGE_GAIN:
                certain = {e.cause.code for e in plan.trial.variant.edits if e.is_certain}
                mended = [c if c.code in certain else replace(c, severity="info") for c in mended]
        causes = self._causes(plan, mended, judgement)
        edits = tuple(cause.fix for cause in mended if cause.fix)
        steps = [step for edit in edits for step in edit.steps]
        steps[:0] = [ResetWeights()] * bool(self.document.progress.step)
        return DoctorReport(
            judgement.verdict,
            self._summary(plan, judgement.verdict, before, after, causes[len(mended) :]),
            tuple(causes),
            edits,
            Fix("Apply the Doctor's Cure", tuple(steps)) if edits else None,
            self.scorer.metric,
            self.scorer.part,
            self.scorer.baseline,
            before,
            after,
            tuple(trial.report() for trial in search.trials),
            self.labels.suspects if self.labels else (),
        )

    @cached_property
    def offer(self) -> Plan | None:
        """The winner, if it is clearly better than the plan with no guesses; else that plan."""
        basic, winner = self.search.basic, self.search.winner
        if basic is None or winner is None:
            return basic or winner
        standard = basic.score
        if self.present is not None and not basic.trial.labels:
            standard = max(standard, self.present[0], key=lambda score: score.skill)
        is_cut_short = basic.trial.reached < basic.epochs and not basic.trial.has_ended
        if is_cut_short and winner.score.skill < 2 * standard.skill:
            return basic  # the winner may only be quicker
        # Among many trials, luck alone lifts one above a model that is sound.
        sureness = 1 if self.judgement.verdict.is_bad else _SURENESS
        is_worth_it = is_better(self._proven(winner.score), standard, self.scorer.metric, sureness)
        is_rescue = basic.score is NO_SCORE and winner.score is not NO_SCORE
        return winner if is_worth_it or is_rescue else basic

    def _mended(self, plan: Plan) -> list[Finding]:
        """The causes that a plan's edits do away with."""
        trial, settings = plan.trial, self.document.training
        causes = _merged([edit.cause for edit in trial.variant.edits])
        if trial.recipe.head is not None:
            causes[0] = self._head_cause(causes, trial.variant)
        loss = trial.variant.document.graph.losses()[0].name
        if trial.recipe.optimizer != settings.optimizer:
            own_rate = self.search.best_own_rate(plan)
            new = trial.recipe.optimizer
            causes.append(tuning.optimizer_cause(loss, settings.optimizer, new, own_rate))
        if plan.epochs != settings.epochs:
            per_epoch = trial.steps_per_epoch
            if self.start.holds_out:  # the user's epochs take in more rows
                per_epoch = replace(trial.variant, holds_out=False).trainer().steps_per_epoch
            causes.append(tuning.epochs_cause(loss, settings.epochs, plan.epochs, per_epoch))
        if (
            not causes
            and self.present
            and is_better(plan.score, self.present[0], self.scorer.metric)
        ):
            causes.append(self._spoiled_weights(loss))
        return causes

    def _head_cause(self, causes: list[Finding], variant: Variant) -> Finding:
        """The cause for a new head, with the analysis's findings that it has done away with."""
        head, standing = causes[0], {finding.code for finding in (*causes, *variant.findings)}
        gone = [f for f in self.start.findings if f.code not in standing]
        proven = next((f for f in gone if f.code not in (*HAZARDS, *SCALES)), None)
        lead = head if proven is None else replace(proven, fix=head.fix)
        others = tuple(replace(f, fix=None) for f in (head, *gone) if f.code != lead.code)
        return replace(lead, symptoms=(*lead.symptoms, *others))

    def _spoiled_weights(self, loss: str) -> Finding:
        done, epochs = self.document.progress.epoch, self._epochs
        code, message = "bad-initialization", "Earlier training has left the weights in a bad state"
        if done < epochs:
            code, message = (
                "too-few-epochs",
                f"It has trained for {done:,} of its {epochs:,} epochs",
            )
        message += ". With the present settings, a whole run from the start learns."
        fix = Fix("Reset the weights, and train from the start", (ResetWeights(),))
        return Finding(code, "warning", [loss], message, fix, "observed")

    def _causes(
        self, plan: Plan | None, mended: list[Finding], judgement: Judgement
    ) -> list[Finding]:
        """The mended causes, and then those that remain."""
        variant = plan.trial.variant if plan else self.start
        remaining = list(variant.findings)
        is_cured = bool(mended) and plan is not None and self._helps(plan.score)
        known = {finding.code for finding in (*mended, *remaining, *self.start.findings)}
        seen = [f for f in judgement.findings if f.code not in known and f.severity != "info"]
        if is_cured:
            flat = (each for finding in seen for each in (finding, *finding.symptoms))
            symptoms = tuple(
                replace(f, fix=None, symptoms=()) for f in flat if f.code not in _EXPLAINED
            )
            mended = [replace(mended[0], symptoms=(*mended[0].symptoms, *symptoms)), *mended[1:]]
        else:
            remaining += seen
        if self.about_data and self.about_data.finding and not is_cured:
            remaining.insert(0, self.about_data.finding)
        if self.labels is not None and self.labels.doubt:
            nodes = [variant.document.graph.losses()[0].name]
            remaining = [finding for finding in remaining if finding.code != "learnable-data"]
            remaining.append(
                Finding("suspect-labels", "warning", nodes, self.labels.doubt, None, "observed")
            )
        remaining = [replace(f, message=f.message.removesuffix(ASK_THE_DOCTOR)) for f in remaining]
        return mended + [replace(f, fix=None) for f in split_muted(self.document, remaining)[0]]

    @cached_property
    def judgement(self) -> Judgement:
        """The verdict and the findings on the model as it is."""
        trial = self.search.as_it_is
        # Weights that have trained on all rows may only have memorised them.
        best = self.search.most_skilled
        is_doubted = self.start.holds_out and not (best and best.score.beats_guessing)
        if self.present is not None and not is_doubted:
            return self.present[1]
        if trial is None:
            error = next(f for f in self.start.findings if f.severity == "error")
            return Judgement(Verdict("did not learn", f"It cannot train. {error.message}"), [])
        trial.judge()
        if trial.judgement is None and trial.failure is not None:
            return Judgement(Verdict("did not learn", f"It cannot train. {trial.failure}"), [])
        if trial.judgement is not None and self._is_cut_short:
            return _provisional(trial.judgement)
        return trial.judgement or Judgement(Verdict("too short", "It has not been trained."), [])

    def _before(self) -> TrialReport:
        trial = self.search.as_it_is
        if trial is None:
            return TrialReport(0, (), Series(), "failed")
        report = trial.report(self._epochs)
        if self.present is None:
            return report
        # The curve is that of a fresh run, so it stands only if it ends as the real one did.
        now, fresh, metric = (
            self.present[0],
            trial.at(self._epochs),
            self.scorer.metric,
        )
        if is_better(now, fresh, metric) or is_better(fresh, now, metric) or not len(report.curve):
            curve = Series().extended([0, self._epochs], [now.figure] * 2)
        else:
            curve = Series(report.curve.steps, np.append(report.curve.values[:-1], now.figure))
        return replace(report, curve=curve, headline=now.headline)

    def _gain(self, plan: Plan) -> float:
        trial = self.search.as_it_is
        own = trial.at(self._epochs) if trial else NO_SCORE
        return plan.score.skill - (self.present[0] if self.present else own).skill

    def _helps(self, score: Score) -> bool:
        return is_better(self._proven(score), NO_SCORE, self.scorer.metric)

    def _proven(self, score: Score) -> Score:
        """The score, in the light of what the other trials and the simple models have shown."""
        best, data = self.search.most_skilled, self.about_data
        has_signal = data.has_signal if data else best is not None and best.score.beats_guessing
        return score.given_signal() if has_signal else score

    def _summary(
        self,
        plan: Plan | None,
        verdict: Verdict,
        before: TrialReport,
        after: TrialReport | None,
        remaining: list[Finding],
    ) -> str:
        count, metric = len(self.search.trials) - 1, metric_named(self.scorer.metric)
        name, sentences = f"{self.scorer.part} {metric.label}", []
        if after is not None and plan is not None:
            edits = "one edit" if len(after.edits) == 1 else f"these {len(after.edits)} edits"
            old, new = (
                None if t.score is None else metric.text(t.score, amount_text)
                for t in (before, after)
            )
            change = f"is {new}" if old is None else f"goes from {old} to {new}"
            sentences.append(f"With {edits}, the {name} {change}." if new is not None else "")
            if before.headline and after.headline and before.headline[0] == after.headline[0]:
                leading = metric_named(after.headline[0])
                old, new = (
                    leading.text(h[1], amount_text) for h in (before.headline, after.headline)
                )
                sentences.append(f"Its {leading.label} goes from {old} to {new}.")
            if any(not t.recipe.unfixed.isdisjoint(FLATTERING) for t in self.search.trials):
                sentences.append("The earlier score was not an honest one.")
            if any(e.cause.code in _WEIGHTED for e in plan.trial.variant.edits):
                sentences.append("Accuracy may fall, but the rare classes are now found too.")
            if not self._helps(plan.score):
                sentences.append("That is still no better than guessing.")
        elif count > 0:
            tried = f"none of the {count} changes that were tried did clearly better."
            tried = tried if count > 1 else "the one change that was tried did no better."
            sentences.append(
                f"No edit is needed: {tried}" if verdict.kind == "learned" else tried.capitalize()
            )
        else:
            sentences.append(
                "No edit is needed." if verdict.kind == "learned" else "Nothing was tried."
            )
        own = self.search.as_it_is
        if own and self._is_cut_short:
            sentences.append(
                f"There was time for {own.reached:.3g} of its {self._epochs:,} epochs."
            )
        about_data = ("uninformative-features", "learnable-data", "suspect-labels")
        sentences += [f.message for f in remaining if f.code in about_data or f.severity == "error"]
        return " ".join(filter(None, sentences))


def _provisional(judgement: Judgement) -> Judgement:
    """The judgement of a run's start, which cannot tell a slow model from one that fails."""
    if judgement.verdict.kind not in ("did not learn", "learned little"):
        return judgement
    message = "There was too little time to tell whether the model learns."
    findings = [f for f in judgement.findings if f.code not in ("not-learning", *_WEIGHTED)]
    return Judgement(Verdict("too short", message), findings)


def _merged(causes: list[Finding]) -> list[Finding]:
    """The causes, with one for a run of like ones, such as the same fault in every layer."""
    merged: list[Finding] = []
    for _, group in groupby(causes, lambda cause: (cause.code, cause.fix and cause.fix.label)):
        first, *others = like = list(group)
        assert first.fix is not None
        nodes = list(dict.fromkeys(node for cause in like for node in cause.nodes))
        steps = tuple(step for cause in like if cause.fix for step in cause.fix.steps)
        more = f" The same goes for {listed([c.nodes[0] for c in others], 3)}." if others else ""
        fix = Fix(first.fix.label, steps)
        merged.append(replace(first, nodes=nodes, message=first.message + more, fix=fix))
    return merged


def _labels(causes: list[Finding]) -> tuple[str, ...]:
    return tuple(cause.fix.label for cause in causes if cause.fix)
