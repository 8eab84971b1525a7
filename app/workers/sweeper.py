"""Drives a sweep for the window, in a process that lasts only as long as the sweep is at work."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gradloom.core.data import load_dataset
from gradloom.core.document.document import Document
from gradloom.core.sweeps.events import TrialEvent

if TYPE_CHECKING:
    from gradloom.core.sweeps.sweep import Sweep

_SECONDS_BETWEEN_UPDATES = 0.25


@dataclass(frozen=True)
class SweepUpdate:
    """What a sweep has done since the window last asked."""

    events: list[TrialEvent]
    total: int
    """Fewer trials than were asked for, if there are no more different ones."""
    is_last: bool


class Sweeper:
    """The sweep worker's service, which holds the running sweep."""

    def __init__(self) -> None:
        self._sweep: Sweep | None = None

    def start(self, document: Document, trials: int, ray: str | None, study: Path) -> SweepUpdate:
        from gradloom.core.sweeps.start import data_owner
        from gradloom.core.sweeps.sweep import Sweep

        dataset = None if document.data_source is None else load_dataset(data_owner(document))
        self._sweep = Sweep(document, dataset, trials=trials, ray=ray, study=study)
        return self.advance()

    def advance(self) -> SweepUpdate:
        """Each trial's latest event, only as often as the window can draw it."""
        sweep, deadline = self._sweep, time.monotonic() + _SECONDS_BETWEEN_UPDATES
        assert sweep is not None
        latest: dict[int, TrialEvent] = {}
        while not sweep.finished and time.monotonic() < deadline:
            latest |= {event.trial.number: event for event in sweep.advance()}
        if sweep.finished:
            sweep.close()
        return SweepUpdate(list(latest.values()), sweep.total, sweep.finished)
