"""One visit to the doctor: the search for a cure and the tests of the data."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Real

from gradloom.core.base.errors import DataError, GradloomError, GraphError
from gradloom.core.cures.adversarial import GanExamination
from gradloom.core.cures.conclusion import Conclusion
from gradloom.core.cures.probes import DataTest, probe_data
from gradloom.core.cures.report import DEFAULT_SECONDS, DoctorProgress, DoctorReport
from gradloom.core.cures.scoring import NO_SCORE, Score, Scorer, is_better
from gradloom.core.cures.search import Search
from gradloom.core.cures.suspects import LabelCheck
from gradloom.core.cures.variants import Data, Variant
from gradloom.core.document.document import Document
from gradloom.core.document.state import TrainingSettings
from gradloom.core.graph.generators import find_gan
from gradloom.core.tasks import RMSE
from gradloom.core.training.diagnosis.judge import Judgement
from gradloom.core.training.frozen_body.cut import has_frozen_layers
from gradloom.core.training.trainer import Trainer

# Shares of the time by which each part ends. The rest is for a step that runs over.
_SEARCH_ENDS, _LABEL_CHECK_ENDS = 0.72, 0.9
_SPARE = 0.1
"""The share that the search also gets where a model is too slow for the check of labels."""
_REPORT_EVERY = 0.1


class Examination:
    """Iterate `run()`, for as long as wanted, and then ask for the `report()`.

    `data` is as for a Trainer. It all happens on copies of the document.
    """

    def __init__(
        self,
        document: Document,
        data: Data,
        settings: TrainingSettings,
        seconds: float = DEFAULT_SECONDS,
    ) -> None:
        given: object = seconds
        if not isinstance(given, Real) or isinstance(given, bool) or not 0 < seconds < math.inf:
            raise DataError(f"seconds must be a number above 0, not {seconds!r:.80}.")
        document.require_doctor()
        self._started, self._seconds = time.monotonic(), seconds
        self._document, self._data = document.without_history(), data
        if document.lesson is not None:  # its cures are the findings' fixes
            self._document.lesson = replace(document.lesson, allows_fixes=True)
        self._document.training = self._settings = replace(settings, epochs=max(settings.epochs, 1))
        self._is_trained = document.progress.step > 0
        untrained = self._document.copy()
        if self._is_trained:
            untrained.reset_training()
        start = Variant.of(untrained, data)
        is_gan = find_gan(document.graph) is not None
        self._of_gan = GanExamination(self._document, start, data, seconds) if is_gan else None
        self._start = start.holding_out()
        self._scorer = Scorer()
        deadline = self._started + _SEARCH_ENDS * seconds
        self._search = Search(self._start, self._scorer, deadline, _SPARE * seconds)
        self._present: tuple[Score, Judgement] | None = None
        """Of the weights that the document holds, if it has trained."""
        self._labels: LabelCheck | None = None
        self._about_data: DataTest | None = None

    def run(self) -> Iterator[DoctorProgress]:
        """Raises as a Trainer does if no variant can train."""
        due = 0.0
        for activity in self._work():
            if (now := time.monotonic()) >= due:
                due = now + _REPORT_EVERY
                yield self._progress(activity, min((now - self._started) / self._seconds, 1))
        yield self._progress("Done", 1.0)

    def report(self) -> DoctorReport:
        return (self._of_gan or self._conclusion()).report()

    def _conclusion(self) -> Conclusion:
        known = self._present, self._labels, self._about_data
        return Conclusion(self._document, self._start, self._search, self._scorer, *known)

    def _work(self) -> Iterator[str]:
        yield "Checking the graph"
        if self._of_gan is not None:
            yield from self._of_gan.work()
            return
        search = self._search
        yield from self._run_frozen_body()
        yield from search.run()
        if not any(trial.scores for trial in search.trials):
            raise self._obstacle()
        if self._is_trained and search.as_it_is is not None:
            trainer = Trainer(self._document, self._data, self._settings, judged=False)
            self._present = self._scorer.score(trainer), trainer.judge(tries_rates=False)
        conclusion = self._conclusion()
        plan, best = conclusion.offer, search.most_skilled
        if plan is None or best is None:
            return
        is_clear = is_better(best.score, NO_SCORE, self._scorer.metric)
        has_run = any(trial.reached and not trial.failure for trial in search.trials)
        if has_run and not is_clear and conclusion.judgement.verdict.kind != "learned":
            yield "Testing the data"
            self._about_data = probe_data(plan.trial.variant, best.score)
        # Wild numbers can keep a model from learning. Otherwise it has to learn to judge a label.
        data, is_numeric = self._about_data, self._scorer.metric == RMSE.name
        if has_run and (data is None or data.finding is None or (data.has_signal and is_numeric)):
            self._labels = LabelCheck(best)
            for _ in self._labels.run(self._started + _LABEL_CHECK_ENDS * self._seconds):
                yield "Checking the labels"

    def _run_frozen_body(self) -> Iterator[str]:
        """Fill the cache that all trials share. The clock stands still, as no trial is to blame."""
        if self._search.as_it_is is None or not has_frozen_layers(self._document.graph):
            return
        last = time.monotonic()

        def stop_clock() -> None:
            nonlocal last
            spent, last = (now := time.monotonic()) - last, now
            self._started += spent
            self._search.postpone(spent)

        with suppress(GradloomError):  # the first trial meets it again
            for done, rows in self._start.trainer().fill_cache():
                stop_clock()
                yield f"First pass of the frozen layers: row {done:,}/{rows:,}"
        stop_clock()

    def _obstacle(self) -> GradloomError:
        failures = (trial.failure for trial in self._search.trials if trial.failure)
        if errors := [f for f in self._start.findings if f.severity == "error"]:
            return GraphError(errors[0].message, errors[0].nodes)
        return next(failures)

    def _progress(self, activity: str, share: float) -> DoctorProgress:
        if self._of_gan is not None:
            return self._of_gan.progress(activity, share)
        trials = tuple(trial.report() for trial in self._search.trials)
        return DoctorProgress(activity, share, self._scorer.metric, self._scorer.baseline, trials)
