"""Drives a sweep in the terminal, and says how it ended."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gradloom.app.cli.output import labelled, messages, plain, print_json, results, say
from gradloom.app.cli.progress import progress_view
from gradloom.app.system.interrupts import received_signal
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord, Trial, best_trial, is_within_noise
from gradloom.core.document.search_space import value_text
from gradloom.core.edits.restoring import restore_run
from gradloom.core.sweeps.events import next_sweep, record_event

if TYPE_CHECKING:
    from gradloom.core.sweeps.sweep import Sweep


class TerminalSweep:
    """A sweep as the `sweep` command runs and reports it."""

    def __init__(self, sweep: "Sweep", document: Document, given_names: Mapping[str, str]) -> None:
        self._sweep, self._document, self._given_names = sweep, document, given_names
        self._number = next_sweep(document)
        self.is_interrupted = False
        self.error = ""

    def finish(self, asked: int) -> None:
        """Run the sweep to its end, or to an interrupt. Interrupts must be held."""
        sweep, resumed = self._sweep, set(self._sweep.ended)
        if sweep.total < asked:
            say(f"There are only {sweep.total:,} different trials, so each is run once.")
        if resumed:
            say(f"Resuming: {len(resumed):,} of {sweep.total:,} trials have ended.")
        try:
            with progress_view() as view:
                while not sweep.finished and not self.is_interrupted:
                    for event in sweep.advance():
                        if event.kind == "ended":
                            record_event(self._document, self._number, event)
                            if event.trial.number not in resumed:
                                say(self._line(event.trial))
                    if messages.is_interactive:
                        done = len(sweep.ended)
                        view.show("sweep", f"Trials {done:,}/{sweep.total:,}", done, sweep.total)
                    self.is_interrupted = received_signal() is not None
        except GradloomError as error:
            self.error = str(error)
        if self.is_interrupted:
            self.error = "Interrupted."
        elif sweep.finished and sweep.best is None:
            self.error = f"Every trial failed. The first: {self._trials[0][1].error}"

    def adopt_best(self) -> bool:
        """Put the best trial into the document. Returns whether there is one."""
        if (best := self._best) is not None:
            restore_run(self._document, best[0])
        return best is not None

    def print_result(self, as_json: bool, refusal: str | None) -> None:
        """Print the trials. `refusal` says why the best is not in --out."""
        best = self._best
        if as_json:
            trials = [self._facts(*ended) for ended in self._trials]
            error = {"error": self.error or refusal} if self.error or refusal else {}
            print_json({"trials": trials, "best": best and self._facts(*best), **error})
        elif best is not None:
            states = Counter(trial.state for _, trial in self._trials)
            counts = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
            results.print(plain(f"Trials: {counts}. The best:\n{self._line(best[1])}"))
            if noise := self._on_noise(best[0]):
                results.print(plain(noise))
        if self.error:
            messages.print(labelled("error", self.error))

    @property
    def _trials(self) -> list[tuple[RunRecord, Trial]]:
        ours = [
            (run, run.trial)
            for run in self._document.runs.values()
            if run.trial and run.trial.sweep == self._number
        ]
        return sorted(ours, key=lambda ended: ended[1].number)

    @property
    def _best(self) -> tuple[RunRecord, Trial] | None:
        best = best_trial(run for run, _ in self._trials)
        return (best, best.trial) if best and best.trial else None

    def _is_tied(self, run: RunRecord) -> bool | None:
        """Whether a trial is within noise of the best. None for that one, and where unknown."""
        best = self._best
        return None if best is None or best[0].id == run.id else is_within_noise(run, best[0])

    def _on_noise(self, best: RunRecord) -> str:
        if (interval := _interval(best)) is None:
            return ""
        text = "Its 95% interval is {:.4g} to {:.4g}.".format(*interval)
        ties = {trial.number: self._is_tied(run) for run, trial in self._trials}
        if tied := [str(number) for number, is_tied in ties.items() if is_tied]:
            trials = f"trial{'s' * (len(tied) > 1)} {', '.join(tied)}"
            return f"{text} Within noise of it, and so perhaps as good: {trials}."
        is_ahead = False in ties.values()
        return text + " It leads the other complete trials by more than noise." * is_ahead

    def _params(self, trial: Trial) -> dict[str, object]:
        return {self._given_names.get(name, name): value for name, value in trial.values.items()}

    def _facts(self, run: RunRecord, trial: Trial) -> dict[str, object]:
        return {
            "number": trial.number,
            "params": self._params(trial),
            "state": trial.state,
            "score": trial.score,
            "metric": trial.metric,
            "interval": _interval(run),
            "within_noise": self._is_tied(run),
            "epochs": run.curves.epochs,
            "device": trial.device or None,
            **({"error": trial.error} if trial.state == "failed" else {}),
        }

    def _line(self, trial: Trial) -> str:
        settings = ", ".join(
            f"{name}={f'{value:.4g}' if isinstance(value, float) else value_text(value)}"
            for name, value in self._params(trial).items()
        )
        if trial.state == "failed":
            return f"Trial {trial.number} ({settings}) failed. {trial.error}"
        pruned = "pruned at " * (trial.state == "pruned")
        return f"Trial {trial.number} ({settings}): {pruned}{trial.metric} {trial.score:.4g}"


def _interval(run: RunRecord) -> list[float] | None:
    headline, trial = run.headline, run.trial
    if headline is None or trial is None or headline.metric != trial.metric:
        return None
    return None if headline.interval is None else list(headline.interval)
