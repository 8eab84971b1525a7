"""The search for a cure: which variants to train, for how long, and which one to offer.

It tries each edit alone and then adds to the best, gives more epochs to those that gain
(successive halving), and tries the winner without each of its edits. An edit has a price, which is
lower the more likely its fault is, and the winner has the best skill less its prices.
"""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.analysis import Finding
from gradloom.core.base.optimizers import Adam, Optimizer
from gradloom.core.cures import tuning
from gradloom.core.cures.prices import LIKELY, PLAIN, of_guess, price_of
from gradloom.core.cures.scoring import NO_SCORE, SMALL_GAIN, Score, Scorer
from gradloom.core.cures.trials import Trial, checkpoints
from gradloom.core.cures.variants import FLATTERING, Recipe, Variant, Variants
from gradloom.core.tasks import PERPLEXITY
from gradloom.core.training.diagnosis.missed_classes import MISSED_CLASS, class_weighting
from gradloom.core.training.diagnosis.rates import TOO_HIGH, usual_rate

Work = Iterator[str]
"""It yields what it is doing, often enough to be watched and cancelled."""

_STANDARD_OPTIMIZERS = Adam(1e-2), Adam(1e-3)
_INSTANT = 1e-9
"""Training for so many epochs only makes a trial ready, and scores its starting weights."""
_EXPECTED_TRIALS = 45
"""A first trial gets this share of the time."""
_FEWEST_TRIALS, _TELLING_STEPS = 7, 50
_FIRST_STEPS = 1500
"""Fewer can miss a timid rate or a plateau. Where they are cheap, each trial gets so many."""
_OWN_RUN_SHARE, _CONFIRMING_SHARE = 0.25, 0.08
_UNLUCKY = 0.1
_RATE_TRIAL_SHARE = 0.05
_EXPLORING_SHARE, _FIRST_SHARE = 0.6, 0.4
_MOST_ROUNDS, _MOST_RATE_MOVES = 3, 4
_CONTENDERS = 6
_IMBALANCE = 4
_SOLVED = 0.985

_PRICE = 0.07
"""An edit has to bring this share of all that can be gained."""
_LEAST_PRICE, _LUCK = 0.012, 0.8
"""It also has to bring this much skill, and this share of a standard error."""


class Plan(NamedTuple):
    """A variant, and how long to train it."""

    trial: Trial
    epochs: int
    score: Score


class Search:
    """The trials of one examination."""

    def __init__(self, start: Variant, scorer: Scorer, deadline: float, spare: float = 0) -> None:
        """`start` is untrained, and `deadline` is a time of `time.monotonic`.

        It takes the `spare` seconds too, if they would not last for two epochs of other work.
        """
        self._spare = spare
        self._all_rows = start.holds_out
        self._confirmed: set[tuple[Trial, int]] = set()
        self.trials: list[Trial] = []
        self._variants, self._scorer, self._deadline = Variants(start), scorer, deadline
        self._seconds = deadline - time.monotonic()
        self._settings = settings = start.document.training
        self._by_edits: dict[tuple[str, ...], Trial] = {}
        self._by_recipe: dict[Recipe, Trial] = {}
        self._horizon = 0.0
        """The epochs that trials are compared at, unless that is beyond the user's."""
        warned = frozenset(finding.code for finding in start.findings)
        self._fixed = Recipe(settings.optimizer)
        self._honest = replace(self._fixed, unfixed=warned - FLATTERING)
        can_train = all(finding.severity != "error" for finding in start.findings)
        self.as_it_is = self._trial(replace(self._fixed, unfixed=warned)) if can_train else None
        if self.as_it_is is not None:
            self.as_it_is.is_judged = True
            self.as_it_is.seconds_for_rates = _RATE_TRIAL_SHARE * self._seconds

    def postpone(self, seconds: float) -> None:
        self._deadline += seconds

    def run(self) -> Work:
        yield from self._train_as_it_is()
        if (weighting := self._class_weighting()) is not None:
            self._variants.offer(weighting)
        yield from self._try([self._honest, self._fixed])
        if (fixed := self._known(self._fixed)) is not None:
            yield from self._confirm(fixed, self._settings.epochs)
        yield from self._explore()
        yield from self._simplify()
        yield from self._extend()
        yield from self._simplify()
        while self._all_rows and (winner := self.winner) and winner[:2] not in self._confirmed:
            yield from self._confirm(winner.trial, winner.epochs)

    def try_rates(self) -> Work:
        """Search among learning rates alone."""
        yield from self._train_as_it_is()
        if self.as_it_is is not None and not self._is_solved:
            yield from self._tune(self.as_it_is.recipe, self._deadline)

    def _train_as_it_is(self) -> Work:
        if self.as_it_is is not None:
            yield from self._try([self.as_it_is.recipe])
            share, epochs = _OWN_RUN_SHARE * self._seconds, self._settings.epochs
            if self.as_it_is.seconds_to(epochs) < share:  # a part of the run would settle nothing
                limit = min(time.monotonic() + share, self._deadline)
                yield from self._train(self.as_it_is, epochs, limit)
            self.as_it_is.judge()
            yield from self._confirm(self.as_it_is, self._settings.epochs)

    def _class_weighting(self) -> Finding | None:
        """Class weights, for a model that does badly where some classes are rare."""
        judgement = self.as_it_is.judgement if self.as_it_is else None
        answers = self._scorer.taught.answers if self._scorer.taught else None
        if judgement is None or not judgement.verdict.is_bad:
            return None
        if missed := [f for f in judgement.findings if f.code == MISSED_CLASS and f.fix]:
            return missed[0]
        if answers is None or answers.soft is None or self._scorer.metric == PERPLEXITY.name:
            return None
        counts = np.bincount(answers.actual.ravel())
        ratio = counts.max() / counts[counts > 0].min()
        loss = self._variants.start.document.graph.losses()[0]
        fix = class_weighting(loss, counts, answers.soft.shape[-1])
        message = (
            f"The commonest class has {ratio:.0f} times the rows of the rarest, so the model "
            "gains little by learning the rare ones."
        )
        finding = Finding("class-imbalance", "warning", [loss.name], message, fix, "observed")
        return finding if fix is not None and ratio >= _IMBALANCE else None

    # Choosing

    @property
    def basic(self) -> Plan | None:
        """The plan with no guesses: the analysis's fixes, unless they do harm."""
        trials = [t for t in map(self._known, (self._honest, self._fixed)) if t and t.scores]
        epochs = self._settings.epochs
        shared = min([epochs, *(trial.reached for trial in trials if not trial.has_ended)])
        ranked = self._ranked(Plan(trial, epochs, trial.at(shared)) for trial in trials)
        return ranked[0]._replace(score=ranked[0].trial.at(epochs)) if ranked else None

    @property
    def winner(self) -> Plan | None:
        return next(iter(self._ranked(self._plans())), None)

    @property
    def best(self) -> Plan | None:
        """The plan with the highest skill, whatever its price."""
        return max(self._plans(), key=lambda plan: plan.score.skill, default=None)

    @property
    def most_skilled(self) -> Plan | None:
        """As `best`, or the basic plan if that has trained for longer and come further."""
        plans = [plan for plan in (self.best, self.basic) if plan is not None]
        return max(plans, key=lambda plan: plan.score.skill, default=None)

    def best_own_rate(self, plan: Plan) -> float:
        """The rate at which the user's optimizer did best on a plan's graph."""
        own, edits = self._settings.optimizer, plan.trial.variant.edits
        same = [t for t in self.trials if t.recipe.optimizer.name == own.name]
        same = [t for t in same if t.variant.edits == edits]
        skills = {t.recipe.optimizer.lr: t.at(min(self._horizon, plan.epochs)).skill for t in same}
        rate = max(skills, key=skills.__getitem__, default=own.lr)
        if skills.get(rate, 0) > skills.get(own.lr, 0) + 4 * _LEAST_PRICE:
            return rate
        if TOO_HIGH in self._judged_codes:
            return tuning.with_rate_times(own, -2).lr
        return own.lr if tuning.has_usual_rate(own) else usual_rate(own)

    def _plans(self) -> Iterator[Plan]:
        epochs = self._settings.epochs
        for trial in self.trials:
            if not trial.scores or not self._is_honest(trial):
                continue
            yield Plan(trial, epochs, trial.at(min(self._horizon or epochs, epochs)))
            if self._horizon >= epochs:
                stops = [n for n in trial.scores if n > epochs]
                if trial.recipe.optimizer == self._settings.optimizer and not trial.failure:
                    stops += [n for n in trial.scores if 1 <= n < epochs and n == int(n)]
                yield from (Plan(trial, int(n), trial.at(n)) for n in stops)

    def _is_honest(self, trial: Trial) -> bool:
        return trial.recipe.unfixed.isdisjoint(FLATTERING) or self._known(self._honest) is trial

    def _ranked(self, plans: Iterable[Plan]) -> list[Plan]:
        """The plans by their skill less their prices, the best first."""
        scores = (score for trial in self.trials for score in trial.scores.values())
        top, own = max(scores, key=lambda s: s.skill, default=NO_SCORE), self._known(self._honest)
        gain = top.skill - (own.at(self._settings.epochs) if own else NO_SCORE).skill
        unit = max(_PRICE * gain, _LEAST_PRICE, _LUCK * top.standard_error)
        settings, found = self._settings, self._judged_codes
        return sorted(
            plans, key=lambda p: unit * price_of(p.trial, p.epochs, settings, found) - p.score.skill
        )

    # Trying

    def _explore(self) -> Work:
        """Add one edit at a time to the best recipe, for as long as that gains."""
        # Trials that cover only the start of the run need most of the time to go on.
        share = _EXPLORING_SHARE if 4 * self._horizon >= self._settings.epochs else _FIRST_SHARE
        until = self._deadline - (1 - share) * self._seconds
        recipe = self._fixed
        if tuning.has_usual_rate(recipe.optimizer) or self._known(recipe) is None:
            yield from self._try(self._additions(recipe, likely_only=True), until)
        if not tuning.has_usual_rate(own := recipe.optimizer):
            firsts = replace(own, lr=usual_rate(own)), _STANDARD_OPTIMIZERS[-1]
            for optimizer in firsts:
                if not self._is_solved:
                    yield from self._try([replace(recipe, optimizer=optimizer)], until)
        for _ in range(_MOST_ROUNDS):
            before = self._best_skill
            recipe = self._leading_recipe
            if self._is_solved:
                return
            yield from self._tune(replace(recipe, optimizer=self._settings.optimizer), until)
            yield from self._try(
                (replace(recipe, optimizer=o) for o in _STANDARD_OPTIMIZERS), until
            )
            if self._is_solved:
                return
            recipe = self._leading_recipe
            if self.best is None or not self.best.score.beats_guessing:
                recipe = replace(recipe, optimizer=_STANDARD_OPTIMIZERS[0])
            additions = self._additions(recipe)
            yield from self._try([*additions, *self._all_at_once(recipe)], until)
            if self._best_skill < before + 2 * _LEAST_PRICE:
                return

    def _additions(self, recipe: Recipe, likely_only: bool = False) -> list[Recipe]:
        heads = range(len(self._variants.start.heads)) if recipe.head is None else ()
        keys = sorted(self._variants.remedies(recipe), key=lambda k: of_guess(k[0]))
        keys = [key for key in keys if not likely_only or of_guess(key[0]) <= PLAIN]
        remedied = [replace(recipe, remedies=recipe.remedies | {key}) for key in keys]
        return [replace(recipe, head=head) for head in heads] + remedied

    def _all_at_once(self, recipe: Recipe) -> Iterator[Recipe]:
        """Recipes with many edits, for faults that hide each other."""
        has_heads = recipe.head is None and self._variants.start.heads
        for head in (None, 0) if has_heads else (recipe.head,):
            base = replace(recipe, head=head)
            keys = self._variants.remedies(base)
            likely = {key for key in keys if of_guess(key[0]) == LIKELY}
            yield replace(base, remedies=base.remedies | likely)
            if self.best is None or self.best.score.skill < 0.5:
                yield replace(base, remedies=base.remedies | set(keys))

    def _tune(self, recipe: Recipe, until: float) -> Work:
        """Climb towards the best rate for a recipe's optimizer, tenfold at a time."""
        own = recipe.optimizer
        if tuning.weight_decay(own) > 0.01 * (own.name == "AdamW"):
            yield from self._try([replace(recipe, optimizer=_without_decay(own))], until)
        usual = replace(own, lr=usual_rate(own))
        tried = [own] if tuning.has_usual_rate(own) else []
        wanted = [usual, tuning.with_rate_times(usual, -2), tuning.with_rate_times(usual, 2)]
        before = 0.0
        for _move in range(_MOST_RATE_MOVES):
            wanted = [o for o in wanted if all(not 0.5 < o.lr / t.lr < 2 for t in tried)]
            tried += wanted
            yield from self._try([replace(recipe, optimizer=o) for o in tried], until)
            if self._is_solved:
                return
            # Where all fail alike, the lowest rate counts as the best, and the next is lower.
            tried.sort(key=lambda optimizer: optimizer.lr)
            best = max(tried, key=lambda o: self._standing(replace(recipe, optimizer=o)))
            skill, _ = self._standing(replace(recipe, optimizer=best))
            if 0 < skill < before + _LEAST_PRICE:
                return
            before = skill
            wanted = [tuning.with_rate_times(best, move) for move in (-2, 2)]

    def _simplify(self) -> Work:
        """Try the winner with fewer or plainer edits, until none of those wins."""
        done: set[Trial] = set()
        while (winner := self.winner) is not None and winner.trial not in done:
            done.add(winner.trial)
            leaders = dict.fromkeys(p.trial.recipe for p in (winner, self.best) if p)
            epochs = self._horizon
            if epochs >= self._settings.epochs:
                epochs = max(winner.epochs, self._settings.epochs)
            for recipe in leaders:
                yield from self._try(self._simpler(recipe), epochs=epochs)
            if (winner := self.winner) is not None and not self._is_solved:
                recipe = winner.trial.recipe
                if recipe.optimizer != self._settings.optimizer:
                    near = (tuning.with_rate_times(recipe.optimizer, move) for move in (-1, 1))
                    yield from self._try(
                        (replace(recipe, optimizer=o) for o in near), epochs=epochs
                    )

    def _simpler(self, recipe: Recipe) -> Iterator[Recipe]:
        own = self._settings.optimizer
        yield replace(recipe, optimizer=own)
        yield replace(recipe, head=None)
        yield from (
            replace(recipe, remedies=recipe.remedies - {k}) for k in sorted(recipe.remedies)
        )
        if recipe.optimizer.name != own.name:
            yield replace(recipe, optimizer=replace(own, lr=usual_rate(own)))

    def _extend(self) -> Work:
        """Train ever fewer trials for ever longer."""
        count, epochs = _CONTENDERS, self._settings.epochs
        while self._horizon and (winner := self.winner) and (best := self.best):
            ranked = self._ranked(self._plans())
            if not best.score.beats_guessing:  # so early on, only the loss shows who is ahead
                ranked.sort(key=lambda plan: (plan.trial.recipe.head is not None, plan.score.loss))
                winner = best = ranked[0]
            leaders = [
                winner.trial,
                self._known(self._fixed),
                best.trial,
                *(p.trial for p in ranked),
            ]
            trials = [trial for trial in dict.fromkeys(leaders) if trial and not trial.has_ended]
            if self._horizon >= epochs:
                trials = [] if self._is_solved else list(filter(self._may_gain, trials))
            stops = checkpoints(epochs, winner.trial.steps_per_epoch)
            stops = [n for n in stops if self._horizon < n <= 4 * self._horizon]
            stops = [n for n in stops if n <= epochs or self._horizon >= epochs]
            left = 0.7 * (self._deadline - time.monotonic())
            rounds = (
                (stop, trials[:size])
                for stop in reversed(stops)
                for size in range(count, 1, -1)
                if sum(trial.seconds_to(stop) for trial in trials[:size]) < left
            )
            if not trials or (chosen := next(rounds, None)) is None:
                return
            for trial in chosen[1]:
                yield from self._train(trial, chosen[0], self._deadline)
            self._horizon, count = chosen[0], max(count - 2, 3)

    def _may_gain(self, trial: Trial) -> bool:
        """Whether to train it on: it still rises, and is not just another at a slower rate."""
        own, skill = trial.recipe.optimizer, trial.at(self._horizon).skill
        return trial.is_rising and not any(
            other.variant.edits == trial.variant.edits
            and other.recipe.optimizer.name == own.name
            and other.recipe.optimizer.lr > own.lr != self._settings.optimizer.lr
            and other.at(self._horizon).skill > skill
            for other in self.trials
        )

    def _confirm(self, trial: Trial, epochs: int) -> Work:
        """Train on all rows, as the user will. If that goes worse, it counts instead."""
        if not self._all_rows or (trial, epochs) in self._confirmed:
            return
        self._confirmed.add((trial, epochs))
        left = min(self._deadline - time.monotonic(), _CONFIRMING_SHARE * self._seconds)
        if trial.failure or trial.reached < epochs or trial.seconds * epochs > left * trial.reached:
            return
        real = trial.on_all_rows()
        yield from self._train(real, epochs, self._deadline)
        is_whole = real.reached == epochs or real.has_ended
        if is_whole and real.at(epochs).skill < trial.at(epochs).skill - _UNLUCKY:
            trial.give_way_to(real)

    def _try(
        self, recipes: Iterable[Recipe], until: float = math.inf, epochs: float | None = None
    ) -> Work:
        """Train each recipe up to the horizon, while there is time."""
        for recipe in recipes:
            now, deadline = time.monotonic(), self._deadline
            is_needed = not any(trial.scores for trial in self.trials)
            if now > min(until, deadline) and not is_needed:
                return
            if (trial := self._trial(recipe)) is None:
                continue
            if self._horizon:
                yield from self._train(trial, epochs or self._horizon, deadline)
            else:
                yield from self._set_horizon(trial)
            self._release()

    def _set_horizon(self, trial: Trial) -> Work:
        """Train the first trial for its share of the time. The others then go as far."""
        share, epochs = self._seconds / _EXPECTED_TRIALS, self._settings.epochs
        yield from self._train(trial, _INSTANT, self._deadline)
        started = time.monotonic()
        limit = min(started + share, self._deadline)
        ample = max(epochs, math.ceil(_FIRST_STEPS / trial.steps_per_epoch))
        yield from self._train(trial, ample, limit)
        # A large model gets fewer trials rather than ones too short to show anything.
        limit = min(started + self._seconds / _FEWEST_TRIALS, self._deadline)
        stops = checkpoints(epochs, trial.steps_per_epoch)
        least = next(n for n in stops if n * trial.steps_per_epoch >= _TELLING_STEPS)
        yield from self._train(trial, least, limit)
        if trial.failure is None:
            self._horizon = ample if trial.has_ended else trial.reached
            if 2 * trial.seconds > self._spare * trial.reached:
                self._deadline += self._spare

    def _train(self, trial: Trial, epochs: float, deadline: float) -> Work:
        activity = f"Trying: {'; '.join(trial.labels)}" if trial.labels else "Training it as it is"
        if trial.seconds_to(epochs) and time.monotonic() > deadline:
            return
        for _ in trial.train(epochs, deadline):
            yield activity

    def _release(self) -> None:
        """Keep in memory only the trials that may be trained on."""
        ranked = self._ranked(self._plans())
        kept = [*dict.fromkeys(plan.trial for plan in ranked)][:_CONTENDERS]
        for trial in self.trials:
            if trial not in kept and not trial.is_judged:
                trial.release()

    def _trial(self, recipe: Recipe) -> Trial | None:
        """The trial of a recipe, which is new unless another recipe has made the same edits."""
        variant = self._variants.build(recipe)
        if variant is None:
            return None
        labels = self._labels(recipe, variant)
        if labels not in self._by_edits:
            self.trials.append(Trial(len(self.trials), recipe, variant, labels, self._scorer))
            self._by_edits[labels] = self.trials[-1]
        self._by_recipe[recipe] = self._by_edits[labels]
        return self._by_edits[labels]

    def _known(self, recipe: Recipe) -> Trial | None:
        return self._by_recipe.get(recipe)

    def _labels(self, recipe: Recipe, variant: Variant) -> tuple[str, ...]:
        labels = [edit.cause.fix.label for edit in variant.edits if edit.cause.fix]
        if recipe.optimizer != self._settings.optimizer:
            labels.append(tuning.optimizer_label(self._settings.optimizer, recipe.optimizer))
        return tuple(labels)

    def _standing(self, recipe: Recipe) -> tuple[float, float]:
        """A sort key among trials of one graph: the skill, and then the loss."""
        trial = self._known(recipe)
        score = trial.at(self._horizon or math.inf) if trial else NO_SCORE
        return score.skill * score.beats_guessing, -score.loss

    @property
    def _judged_codes(self) -> set[str]:
        """Those of the findings of the model's own run."""
        judgement = self.as_it_is.judgement if self.as_it_is else None
        return {finding.code for finding in judgement.findings} if judgement else set()

    @property
    def _leading_recipe(self) -> Recipe:
        winner = self.winner
        if winner is None or not winner.score.beats_guessing:
            usable = (t.recipe for t in self.trials if not t.recipe.unfixed)
            return self._fixed if self._known(self._fixed) else next(usable, self._fixed)
        return replace(winner.trial.recipe, unfixed=frozenset())

    @property
    def _best_skill(self) -> float:
        return (self.best.score if self.best else NO_SCORE).skill

    @property
    def _is_solved(self) -> bool:
        winner = self.winner
        if winner is None:
            return False
        return winner.score.skill >= (_SOLVED if winner.trial.labels else 1 - SMALL_GAIN)


def _without_decay(optimizer: Optimizer) -> Optimizer:
    changes: dict[str, Any] = {"weight_decay": 0.0}
    return replace(optimizer, **changes)
