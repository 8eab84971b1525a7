"""The findings that only a run can make.

Once made, one stands for the rest of the run, except overfitting, which a new best epoch refutes.
"""

import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis import Finding
from gradloom.core.base.dtypes import Array
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.training.reports import EpochReport, Measurement
from gradloom.core.training.steps.costs import Costs
from gradloom.core.training.verdict import FEWEST_STEPS

_WINDOW = 8
"""Measurements that a finding rests on."""
# The first layer's gradient over the last's. Healthy nets stay above 2e-3.
_VANISHING_RATIO = 4e-4
_EXPLODING_RATIO = 1e3
_EXPLODING_GROWTH = 1e4
# A gradient this many times its weights' size is beyond what unscaled targets explain.
_EXPLODING_SIZE = 1e9
# Deep, narrow ReLU nets that learn well can still have over half of a layer silent.
_FAILED_SHARE = 0.8
_FLAT_SLOPE = 0.02
_FEWEST_UNITS = 4
_OVERFIT_EPOCHS = 3
_TINY_STEP = 500_000
"""The batch size times the number of weights."""
_FIRST_CHECK, _SHORTEST_GAP = 2, 4
_CHEAP_STEP, _FREE_PLANNING = 0.002, 0.02
"""In seconds. A quicker step is measured as often as can be of use."""
_SHARE_OF_RUN = 0.02


class _Validated(NamedTuple):
    epoch: int
    training_loss: float
    loss: float


def check_steps(costs: Costs, weights_by_rows: int, planned: int) -> Iterator[int]:
    """The steps to measure: often at first, and then ever more rarely.

    There are none in a run that is too short for a finding, which thus plans no probes.
    """
    shortest, fewest_steps = _SHORTEST_GAP, FEWEST_STEPS
    if costs.step > _CHEAP_STEP:
        each = costs.probes + max(costs.probe_planning - _FREE_PLANNING, 0) / _WINDOW
        shortest = max(round(each / (_SHARE_OF_RUN * costs.step)), shortest)
        fewest_steps = _FIRST_CHECK + (_WINDOW - 1) * shortest
    # A measurement costs as much as dozens of steps of a tiny network.
    slowing, longest = (3, 2000) if weights_by_rows < _TINY_STEP else (8, 250)
    done, count = _FIRST_CHECK, 1
    while planned >= fewest_steps:
        yield done
        done += max(min(done // (slowing if count > _WINDOW else 8), longest), shortest)
        count += 1


class Health:
    """Watches a run's measurements for failed units, bad gradients and overfitting."""

    def __init__(
        self,
        trained: Sequence[Leaf],
        excused: Callable[[], set[str]],
        weight_norm: Callable[[Leaf], float],
    ) -> None:
        """`excused` names the parameters already known to get no gradient."""
        self.findings: list[Finding] = []
        self._weight_norm = weight_norm
        self._all_trained, self._excused = trained, excused
        self._recent: deque[Measurement] = deque(maxlen=_WINDOW)
        self._losses: deque[float] = deque(maxlen=_WINDOW)
        self._start: tuple[float, float] | None = None
        """The first loss and the first gradient norm."""
        self._first: _Validated | None = None
        self._best: _Validated | None = None
        self._latest: deque[_Validated] = deque(maxlen=_OVERFIT_EPOCHS)

    @cached_property
    def _trained(self) -> dict[str, Leaf]:
        excused = self._excused()
        return {leaf.name: leaf for leaf in self._all_trained if leaf.name not in excused}

    @cached_property
    def _end_layers(self) -> tuple[Leaf, Leaf] | None:
        """The first and the last weight, of three layers or more."""
        layers = [leaf for leaf in self._trained.values() if leaf.type.rank >= 2]
        return (layers[0], layers[-1]) if len({leaf.owner for leaf in layers}) >= 3 else None

    def measured(self, measurement: Measurement, mean_loss: float) -> None:
        self._recent.append(measurement)
        self._losses.append(mean_loss)
        self._start = self._start or (mean_loss, max(measurement.gradient_norms.values()))
        self._add(self._exploding(*self._start))
        if len(self._recent) == _WINDOW:
            self._add(self._failed_units())
            self._add(self._vanishing(self._start[0]))
            self._add(self._idle_parameters())

    def epoch_ended(self, report: EpochReport, loss_name: str) -> None:
        if report.validation_loss is None:
            return
        now = _Validated(report.epoch, report.loss, report.validation_loss)
        self._first = self._first or now
        self._latest.append(now)
        if self._best is None or now.loss < self._best.loss:
            self._best = now
            self.findings = [f for f in self.findings if f.code != "overfitting"]  # a mere swing
        best = self._best
        # Noise around a tiny loss is no trend, so the rise must also matter beside the first loss.
        limit = best.loss + max(0.2 * abs(best.loss), 0.1 * abs(self._first.loss))
        if all(e.loss > limit and e.training_loss < best.training_loss for e in self._latest):
            message = (
                f"The validation loss was lowest at epoch {best.epoch} ({best.loss:.3g}) and has "
                f"risen to {now.loss:.3g} by epoch {now.epoch}, while the "
                "training loss kept falling: the model is memorising its rows. Stop early, add "
                "Dropout or weight decay, or train on more data."
            )
            self._add([_observed("overfitting", [loss_name], message)])

    def _add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if all((f.code, f.nodes[0]) != (finding.code, finding.nodes[0]) for f in self.findings):
                self.findings = [*self.findings, finding]

    def _ratio(self) -> tuple[float, Leaf, Leaf] | None:
        """The first layer's gradient over the last's, and those two."""
        if self._end_layers is None:
            return None
        first, last = self._end_layers
        pairs = map(itemgetter(first.name, last.name), (m.gradient_norms for m in self._recent))
        ratios = [early / late for early, late in pairs if early and late]
        if len(ratios) < min(len(self._recent), 3):
            return None
        return statistics.median(ratios), first, last

    def _vanishing(self, first_loss: float) -> Iterator[Finding]:
        losses, half = list(self._losses), _WINDOW // 2
        earlier, later = sum(losses[:half]) / half, sum(losses[half:]) / half
        has_stalled = later > earlier - 0.02 * abs(earlier) and later > 0.3 * first_loss
        if has_stalled and (found := self._ratio()) and found[0] < _VANISHING_RATIO:
            ratio, first, last = found
            yield _observed(
                "vanishing-gradient",
                [first.owner, last.owner],
                f"The gradient that reaches '{first.owner}' is {_roughly(1 / ratio)} times smaller "
                f"than that of '{last.owner}', and the loss has stalled near {later:.3g}. The "
                "early layers hardly learn. Try ReLU in place of Sigmoid or Tanh, fewer layers, "
                "or normalisation.",
            )

    def _exploding(self, first_loss: float, first_norm: float) -> Iterator[Finding]:
        if not self._trained:
            return
        now = self._recent[-1]
        found = self._ratio() if len(self._recent) >= 3 else None
        name = max(self._trained, key=now.gradient_norms.__getitem__)
        leaf, norm = self._trained[name], now.gradient_norms[name]
        if found and found[0] > _EXPLODING_RATIO:
            leaf, cause = found[1], f"is {_roughly(found[0])} times that of '{found[2].owner}'"
        elif norm > _EXPLODING_GROWTH * first_norm > 0 and self._losses[-1] > 2 * abs(first_loss):
            cause = f"has grown to {norm:.3g}, from {first_norm:.3g} at the start"
        elif norm > _EXPLODING_SIZE and norm > _EXPLODING_SIZE * self._weight_norm(leaf):
            cause = f"has a norm of {norm:.3g}"
        else:
            return
        if all(finding.code != "exploding-gradient" for finding in self.findings):
            yield _observed(
                "exploding-gradient",
                [leaf.owner],
                f"The gradient of '{leaf.owner}' {cause}. Steps that large throw the weights far "
                "off. Try a lower learning rate, gradient clipping, or smaller starting weights.",
            )

    def _failed_units(self) -> Iterator[Finding]:
        for name, share, units in self._failing([m.peak_outputs for m in self._recent], 0.0):
            yield _observed(
                "dead-units",
                [name],
                f"{share:.0%} of the {units} units of '{name}' never fire, so no gradient passes "
                "them and they cannot recover. Try a lower learning rate, or LeakyReLU.",
            )
        for name, share, units in self._failing([m.peak_slopes for m in self._recent], _FLAT_SLOPE):
            yield _observed(
                "saturated-units",
                [name],
                f"{share:.0%} of the {units} units of '{name}' are stuck at an end of their range, "
                "where they pass almost no gradient. Scale the inputs, or use smaller weights.",
            )

    @staticmethod
    def _failing(
        peaks: Sequence[Mapping[str, Array]], floor: float
    ) -> Iterator[tuple[str, float, int]]:
        for name in peaks[-1]:
            latest = peaks[-1][name]
            fewest = latest.size * (_FAILED_SHARE if latest.size >= _FEWEST_UNITS else 1)
            if np.count_nonzero(latest <= floor) < fewest:  # as is usual, and quick to see
                continue
            is_stuck = np.max([batch[name].astype(np.float64) for batch in peaks], axis=0) <= floor
            if np.count_nonzero(is_stuck) >= fewest:
                yield name, float(is_stuck.mean()), is_stuck.size

    def _idle_parameters(self) -> Iterator[Finding]:
        has_cause = any(f.code in ("dead-units", "saturated-units") for f in self.findings)
        is_solved = self._start is not None and abs(self._losses[-1]) <= 1e-6 * abs(self._start[0])
        if has_cause or is_solved:
            return
        for name, leaf in self._trained.items():
            if not any(measurement.gradient_norms[name] for measurement in self._recent):
                yield _observed(
                    "dead-parameter",
                    [leaf.owner],
                    f"'{leaf.name}' is wired to the loss, but its gradient has been exactly 0 from "
                    f"step {self._recent[0].step} to {self._recent[-1].step}, so it is not "
                    "learning. Look for an input of zeros, or a flat function after it.",
                )


def _observed(code: str, nodes: list[str], message: str) -> Finding:
    return Finding(code, "warning", nodes, message, confidence="observed")


def _roughly(factor: float) -> str:
    return f"{float(f'{factor:.2g}'):,.0f}" if factor < 1e12 else f"{factor:.0e}"
