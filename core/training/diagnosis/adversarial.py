"""Gives the verdict on a GAN by its samples. Its losses rise and fall with the contest, and only
tell if one side has won outright."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradloom.core.analysis import Finding, Fix, split_muted, training_warnings
from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.fixes import Configure
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.graph.generators import Generator
from gradloom.core.graph.records import NodeRecord
from gradloom.core.training.diagnosis.causes import HAZARDS
from gradloom.core.training.diagnosis.divergence import DIVERGED
from gradloom.core.training.diagnosis.judge import ASK_THE_DOCTOR, Judgement, too_short
from gradloom.core.training.diagnosis.rates import is_unusually_high
from gradloom.core.training.sampling.extraction import TrainingData
from gradloom.core.training.sampling.likeness import Likeness, likeness
from gradloom.core.training.sampling.sampler import Sampler
from gradloom.core.training.verdict import FEWEST_STEPS, Verdict, VerdictKind

COLLAPSED, WON, ONE_OPTIMIZER = "mode-collapse", "discriminator-wins", "one-optimizer"
NO_PATIENCE = (
    "A GAN's losses do not say which epoch is best, so patience is ignored and the last is kept."
)

_MOST_ROWS, _MOST_ELEMENTS, _FEWEST_ROWS = 512, 1 << 21, 8
_SETTLING_STEPS = 1500
"""A sound GAN's samples can be much alike, and far from the data, for so long."""
_NEAR, _FAR, _LOST = 0.4, 1.0, 30.0
"""Distances."""
_COVERED, _PATCHY, _PRECISE = 0.52, 0.42, 0.6
_NARROW, _IDENTICAL = 0.3, 0.01
"""Spreads."""
_WINNING_LOSS = 0.02
"""An even contest gives about 0.7 for each of the discriminator's losses."""
_EXPLOSION, _OVERSHOOT = 1e4, 100
"""Losses. A Wasserstein critic's can pass the second, which counts only with a high rate."""
_OF_ANY_MODEL = ("non-finite", "dead-units", "weights-unchanged")


def stands_for_gan(finding: Finding) -> bool:
    """Whether a run's finding means the same for a GAN. Most assume that the loss should fall."""
    return finding.code in _OF_ANY_MODEL or finding.severity == "error"


def likeness_of(
    document: Document, gan: Generator, arrays: Mapping[int, Array], rows: Array
) -> Likeness | None:
    """How like these rows of the data the samples are. None if they cannot be compared."""
    if gan.real is None or (real := arrays.get(gan.real[0])) is None:
        return None
    count = min(len(rows), _MOST_ROWS, max(_MOST_ELEMENTS // max(real[:1].size, 1), 64))
    picked = np.asarray(real[np.sort(np.random.default_rng(0).choice(rows, count, replace=False))])
    encoded = document.without_history()  # so that the samples are scaled as the rows are
    encoded.preprocessing = None
    try:
        samples = Sampler(encoded, TrainingData(arrays)).draw(count, 0).values
    except GradloomError:
        return None
    fits = count >= _FEWEST_ROWS and samples.size == picked.size and np.isfinite(picked).all()
    return likeness(samples, picked) if fits else None


def likeness_text(found: Likeness) -> str:
    return (
        f"{found.coverage:.0%} of the real rows have a sample nearby, and the samples vary "
        f"{found.spread:.0%} as much as those rows do"
    )


@dataclass(frozen=True, eq=False)
class GanJudge:
    """A GAN's run as it stands, to be judged once."""

    document: Document
    """As the run found it, with the run's settings."""
    gan: Generator
    likeness: Likeness | None
    steps: int
    observed: Sequence[Finding]
    """What was found while training, a halt first."""
    losses: Mapping[str, float]
    """The last epoch's, by group, or else by loss."""
    context: AnalysisContext

    def judgement(self) -> Judgement:
        observed = list(self.observed)
        if any(finding.severity == "error" for finding in observed):
            message = "Training halted before the two networks had settled."
            return Judgement(Verdict("did not learn", message), observed)
        if not self.steps:
            return Judgement(Verdict("too short", "The model has not trained yet."), [])
        if self.likeness is None:
            message = "Its samples cannot be compared with the data, so judge them by eye."
            return Judgement(Verdict("too short", message), observed)
        figures = likeness_text(self.likeness)
        if self._is_good:
            message = f"Its samples are like the data: {figures}. A GAN's losses need not fall."
            return Judgement(Verdict("learned", message), [])
        faults = split_muted(self.document, self._faults())[0] * (self.steps >= FEWEST_STEPS)
        causes = self._causes
        if not (faults or causes) and self.steps < _SETTLING_STEPS:
            return Judgement(too_short(self.steps, f"so far {figures}"), observed)
        is_far = self.likeness.distance >= _FAR or any(f.code != COLLAPSED for f in faults)
        kind: VerdictKind = "did not learn" if is_far else "learned little"
        how = "unlike" if is_far else "only partly like"
        message = f"Its samples are {how} the data: {figures}."
        if not (faults or causes):
            message += " It may only need to train for longer."
            faults = split_muted(self.document, [self._not_learning(figures)] * is_far)[0]
        if causes and faults:
            causes, faults = [replace(causes[0], symptoms=tuple(faults)), *causes[1:]], []
        return Judgement(Verdict(kind, message), causes + faults + observed)

    @property
    def _is_good(self) -> bool:
        found = self.likeness
        is_wide = found is not None and found.coverage >= _COVERED and found.spread > _NARROW
        return found is not None and is_wide and found.distance < _NEAR

    @cached_property
    def _critic_losses(self) -> list[NodeRecord]:
        """Those that see real rows as well as layers."""
        flat, pair = self.gan.flat, self.gan.pair
        assert pair is not None
        seen = flat.downstream([pair.real])
        return [loss for loss in self.document.graph.losses() if (loss.id,) in seen]

    @property
    def _generator_name(self) -> str:
        flat, path = self.gan.flat, self.gan.sample
        return flat.graph.name_of((flat.at_top[path],) if path in flat.at_top else path)

    def _observed(self, code: str, node: str, message: str) -> Finding:
        return Finding(code, "warning", [node], message, confidence="observed")

    def _faults(self) -> list[Finding]:
        found, name = self.likeness, self._generator_name
        assert found is not None
        highest = max(map(abs, self.losses.values()), default=0)
        is_lost = found.distance > _LOST and (self._has_high_rate or found.spread > _LOST)
        limit = _OVERSHOOT if self._has_high_rate else _EXPLOSION
        if highest > limit or not math.isfinite(highest) or is_lost:
            message = (
                f"Training diverged: the samples have run far from the data, and the largest loss "
                f"is {highest:.3g}. Reset, and try a lower learning rate, such as Adam's 0.0002."
            )
            return [self._observed(DIVERGED, name, message)]
        faults = []
        groups = {loss.group or loss.name for loss in self._critic_losses}
        own = [self.losses[group] for group in groups if group in self.losses]
        if own and len(groups) < len(self.losses) and all(0 <= x < _WINNING_LOSS for x in own):
            message = (
                f"The discriminator has won: its loss is {sum(own):.2g}, so it spots every sample, "
                "and the generator is not catching up. Give both the same learning rate, or make "
                "the discriminator smaller."
            )
            faults.append(self._observed(WON, self._critic_losses[0].name, message))
        is_settled = self.steps >= _SETTLING_STEPS
        least = _COVERED if found.distance > 2 * _NEAR else _PATCHY
        is_partial = found.coverage < least and found.precision >= _PRECISE
        if found.spread < _IDENTICAL or (is_settled and (found.spread <= _NARROW or is_partial)):
            what = "are much alike" if found.spread <= _NARROW else "leave out much of the data"
            message = (
                f"The samples of '{name}' {what}: {likeness_text(found)}. This is mode collapse. "
                "Try Adam with a beta1 of 0.5, more noise values, or a wider discriminator."
            )
            faults.append(self._observed(COLLAPSED, name, message))
        return faults

    @property
    def _has_high_rate(self) -> bool:
        settings, groups = self.document.training, self.document.graph.groups() or [""]
        return any(is_unusually_high(settings.optimizer_of(group)) for group in groups)

    @cached_property
    def _causes(self) -> list[Finding]:
        """What is wrong with the drawing."""
        found = training_warnings(self.context, of_leaks=False)
        found = [finding for finding in found if finding.code not in HAZARDS]
        return found + split_muted(self.document, one_optimizer(self.gan))[0]

    def _not_learning(self, figures: str) -> Finding:
        message = f"After {self.steps:,} steps the samples are unlike the data: {figures}."
        return self._observed("not-learning", self._generator_name, message + ASK_THE_DOCTOR)


def one_optimizer(gan: Generator) -> list[Finding]:
    """The finding on a GAN without groups, whose networks then work for the same sum of losses."""
    flat, graph, pair = gan.flat, gan.flat.graph, gan.pair
    if graph.groups() or pair is None:
        return []
    making, real = flat.upstream([pair.made]), flat.downstream([pair.real])
    reached = flat.downstream(gan.latents, flat.of_type("Detach"))
    losses = graph.losses()
    own = [loss for loss in losses if (loss.id,) in reached and (loss.id,) not in real]
    sides: dict[int, set[bool]] = {loss.id: {loss in own[-1:]} for loss in losses}
    for path in flat.weight_keys:
        sides.setdefault(path[0], set()).add(path in making)
    fix = None
    if own and len(losses) > 1 and all(len(side) == 1 for side in sides.values()):
        names = {n: "generator" if True in side else "discriminator" for n, side in sides.items()}
        steps = tuple(Configure(n, {"group": name}) for n, name in names.items())
        fix = Fix("Give the generator and the discriminator an optimizer each", steps)
    message = (
        "One optimizer trains both networks by the sum of the losses, so they do not compete. Put "
        "the generator and its loss in one optimizer group, and the discriminator in another."
    )
    return [Finding(ONE_OPTIMIZER, "warning", [losses[0].name], message, fix)]
