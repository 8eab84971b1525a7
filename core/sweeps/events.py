"""What a sweep tells whoever drives it, and how that becomes runs. It needs no heavy library."""

from dataclasses import dataclass, replace
from typing import Literal

from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord, Trial


@dataclass(frozen=True)
class TrialEvent:
    """A trial as it stands. An ended one has its weights if it is the best so far."""

    kind: Literal["began", "epoch", "ended"]
    run: RunRecord

    @property
    def trial(self) -> Trial:
        assert self.run.trial is not None
        return self.run.trial


def next_sweep(document: Document) -> int:
    """The number under which to record a new sweep."""
    return 1 + max((run.trial.sweep for run in document.runs.values() if run.trial), default=0)


def record_event(document: Document, sweep: int, event: TrialEvent) -> RunRecord:
    """List the trial as a run, or bring its run up to date."""
    trial, runs = replace(event.trial, sweep=sweep), document.runs
    name = f"Trial {trial.number}" if sweep == 1 else f"Trial {sweep}.{trial.number}"
    run = replace(event.run, id=runs.next_id, name=name, trial=trial)
    for known in runs.values():
        if known.trial and (known.trial.sweep, known.trial.number) == (sweep, trial.number):
            run = replace(run, id=known.id, name=known.name, is_pinned=known.is_pinned)
    runs.keep(run)
    return runs[run.id]


def drop_running(document: Document) -> None:
    """Take the trials that were cut off from the list, once their sweep has stopped."""
    with document.runs.journal.transaction():
        for run in document.runs.by_age():
            if run.is_running_trial:
                document.runs.put(run.id, None)
