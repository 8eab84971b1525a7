"""Chooses the steps to measure, for the run's health and for display, and hands on the results."""

import time
from collections import deque

from gradloom.core.training.diagnosis.health import Health, check_steps
from gradloom.core.training.reports import Measurement
from gradloom.core.training.steps.probes import Watch
from gradloom.core.training.steps.stepper import Logs, Stepper

_STEPS_A_DISPLAY, _LONGEST_DISPLAY_GAP = 40, 1.0
"""A displayed step costs several plain ones. The second is in seconds."""


class Monitor:
    """Health is checked at fixed steps, so that findings repeat. The display goes by the clock."""

    def __init__(
        self, stepper: Stepper, health: Health, batch_size: int, planned: int, displays: bool
    ) -> None:
        self._health, self._batch_size = health, batch_size
        weights = sum(leaf.type.size for leaf in stepper.trained)
        self._schedule = check_steps(stepper.costs, weights * batch_size, planned)
        self._checks = deque[int]()
        """The next steps of the schedule."""
        self._losses: list[float] = []
        """Since the last check, each times its rows."""
        self._rows = 0
        self._displays = displays
        self._display_gap = min(_STEPS_A_DISPLAY * stepper.costs.step, _LONGEST_DISPLAY_GAP)
        self._next_display = 0.0
        self._displayed: Measurement | None = None

    def watches(self, done: int, steps: int, batch_size: int, is_alone: bool) -> dict[int, Watch]:
        """Which of the next steps to watch, by their place. `is_alone` if no more are asked for.

        A short last batch would need plans of its own, so its turn passes to the next step.
        """
        watched: dict[int, Watch] = {}
        is_full = batch_size == self._batch_size
        while not self._checks or self._checks[-1] <= done + steps:
            if (check := next(self._schedule, None)) is None:
                break
            self._checks.append(check)
        if is_full:
            due = (check for check in self._checks if check <= done + steps)
            watched = {max(check - done, 1): Watch.HEALTH for check in due}
        is_due = is_full and time.monotonic() >= self._next_display
        if self._displays and self._displayed is None and (is_due or is_alone):
            watched[steps] = Watch.DISPLAY
        return watched

    def follow(self, done: int, logs: Logs, batch_size: int) -> None:
        """Take the logs of the steps that were made after `done`."""
        if self._checks:
            self._check(done, logs, batch_size)
        last = logs.measurements.get(len(logs.losses))
        if last is not None and last.update_norms:
            self._displayed, self._next_display = last, time.monotonic() + self._display_gap

    def take_displayed(self) -> Measurement | None:
        displayed, self._displayed = self._displayed, None
        return displayed

    def _check(self, done: int, logs: Logs, batch_size: int) -> None:
        losses, start = [loss * batch_size for loss in logs.losses.tolist()], 0
        for place, measurement in logs.measurements.items():
            if batch_size == self._batch_size and self._checks and self._checks[0] <= done + place:
                self._checks.popleft()
                rows = self._rows + (place - start) * batch_size
                self._health.measured(measurement, sum(self._losses + losses[start:place]) / rows)
                self._losses, self._rows, start = [], 0, place
        self._losses += losses[start:]
        self._rows += (len(losses) - start) * batch_size
