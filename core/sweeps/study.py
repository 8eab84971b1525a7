"""Optuna's part: it proposes settings, and says which trials to give up."""

import warnings
from random import Random
from typing import Any

import numpy as np
import optuna
from optuna import distributions
from optuna.storages import BaseStorage, InMemoryStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from gradloom.core.document.runs import Trial
from gradloom.core.document.search_space import CategoricalDistribution, Distribution, value_text
from gradloom.core.sweeps.archive import StudyFolder
from gradloom.core.sweeps.space import Point, SearchSpace
from gradloom.core.tasks import metric_named

OPENING_TRIALS = 10
"""These are drawn at random and never pruned, so they do not depend on which ends first."""

_NAME = "gradloom"
_NUMBER = "gradloom_number"
_METRIC = "gradloom_metric"


class _NoLock:
    """A journal lock that does nothing.

    The archive is locked as a whole. Optuna's own lock would outlive a killed sweep.
    """

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class OptunaStudy:
    """An Optuna study that proposes and prunes trials.

    Trials go by Gradloom's numbers, which skip no proposal that was turned down.
    """

    def __init__(
        self, space: SearchSpace, metric: str, seed: int, archive: StudyFolder | None
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._seed = space, seed
        storage: BaseStorage = InMemoryStorage()
        if archive is not None:
            lock: Any = _NoLock()
            storage = JournalStorage(JournalFileBackend(str(archive.journal), lock))
        maximize = metric_named(metric).higher_is_better
        self._study = optuna.create_study(
            storage=storage,
            study_name=_NAME,
            direction="maximize" if maximize else "minimize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_min_trials=3),
            load_if_exists=True,
        )
        is_new = (
            not self._study.get_trials(deepcopy=False) and _METRIC not in self._study.user_attrs
        )
        if is_new and maximize == (self._study.direction is optuna.study.StudyDirection.MAXIMIZE):
            self._study.set_user_attr(_METRIC, metric)
        self.metric: str | None = self._study.user_attrs.get(_METRIC)
        """The one that the study began with, if it says."""
        self.points: dict[int, Point] = {}
        self.open: dict[int, optuna.Trial] = {}
        """The trials whose end it has not been told."""
        study_id = storage.get_study_id_from_name(_NAME)
        for stored in self._study.get_trials(deepcopy=False):
            number = stored.user_attrs.get(_NUMBER)
            if number is None:
                if stored.state is TrialState.RUNNING:  # cut off while it was proposed
                    self._study.tell(stored.number, state=TrialState.FAIL)
                continue
            self.points[number] = stored.params
            if stored.state is TrialState.RUNNING:
                trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, stored.number)
                self.open[number] = optuna.Trial(self._study, trial_id)
        self._tried = set(map(space.identity, self.points.values()))

    def propose(self) -> int:
        """The number of a new trial, unlike any before it. The space must have one left."""
        number = len(self.points) + 1
        # Seeded by the number, so that a resumed sweep goes on as an unbroken one would.
        random = Random(f"{self._seed}/{number}")
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=OPENING_TRIALS, seed=random.getrandbits(32)
        )
        distributions = {name: _distribution(v) for name, v in self._space.distributions.items()}
        with np.errstate(all="ignore"):  # the sampler copes with a vast range, but noisily
            trial = self._study.ask(distributions)
        point: Point
        while self._space.identity(point := trial.params) in self._tried:
            self._study.tell(trial, state=TrialState.FAIL)
            while self._space.identity(point) in self._tried:
                point = self._space.random_point(random)
            self._study.enqueue_trial(dict(point))
            trial = self._study.ask(distributions)
        trial.set_user_attr(_NUMBER, number)
        self.points[number], self.open[number] = point, trial
        self._tried.add(self._space.identity(point))
        return number

    def report(self, number: int, epoch: int, score: float) -> None:
        """Note a trial's score. An epoch that a restarted trial reports again is passed over."""
        with warnings.catch_warnings(action="ignore"):
            self.open[number].report(score, epoch)

    def lags(self, number: int) -> bool:
        """Whether its best score yet is worse than the completed trials' median at this epoch."""
        return number > OPENING_TRIALS and self.open[number].should_prune()

    def tell(self, ended: Trial) -> None:
        trial = self.open.pop(ended.number)
        if ended.state == "complete":
            self._study.tell(trial, ended.score)
        else:
            # The sampler learns nothing from a failure, and would keep proposing the like.
            self._study.tell(trial, state=TrialState.PRUNED)


def _distribution(distribution: Distribution) -> distributions.BaseDistribution:
    if isinstance(distribution, CategoricalDistribution):
        return distributions.CategoricalDistribution(
            [value_text(value) for value in distribution.values]
        )
    if isinstance(distribution.low, int):
        return distributions.IntDistribution(
            distribution.low, int(distribution.high), distribution.log
        )
    return distributions.FloatDistribution(distribution.low, distribution.high, distribution.log)
