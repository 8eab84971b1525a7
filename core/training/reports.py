"""The small records that running a graph hands to whoever watches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gradloom.core.analysis import Finding
from gradloom.core.base.dtypes import Array
from gradloom.core.document.headline import Headline
from gradloom.core.document.runs import Outcome
from gradloom.core.document.state import Progress
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.ir.trees import Tree
from gradloom.core.training.verdict import Verdict


@dataclass(frozen=True)
class EpochReport:
    """The losses and scores of one finished epoch."""

    epoch: int
    """From 1, counted over all of the document's training."""
    step: int
    loss: float
    """The mean over the epoch's rows."""
    score: float | None
    """The metric over the epoch's rows, if the loss has one or shows what it compares."""
    validation_loss: float | None
    validation_score: float | None
    loss_terms: Mapping[str, float] = field(default_factory=dict, hash=False)
    """Where the graph has several losses, each one's share of `loss`, by node name. Where it
    has several optimizer groups, each group's share, by the group's name."""
    headline: float | None = None
    """The headline metric on a sample of the training rows, if none are held out."""
    validation_headline: float | None = None
    """These two are set only where the run follows another metric than that of `score`."""

    def leading_score(self, is_followed: bool) -> float | None:
        """The followed headline or else the score, on the validation rows if they have a loss."""
        if self.validation_loss is None:
            return self.headline if is_followed else self.score
        return self.validation_headline if is_followed else self.validation_score


@dataclass(frozen=True, eq=False)
class Measurement:
    """Statistics of one step. Parameters and activations go by name, and nodes by path."""

    step: int
    gradient_norms: Mapping[str, float] = field(default_factory=dict)
    """Before clipping."""
    peak_outputs: Mapping[str, Array] = field(default_factory=dict)
    """Of each unit of a hidden ReLU, over the batch."""
    peak_slopes: Mapping[str, Array] = field(default_factory=dict)
    """Of each unit of a hidden Sigmoid or Tanh, over the batch; 1 is the steepest possible."""
    update_norms: Mapping[str, float] = field(default_factory=dict)
    """This and what follows is measured only for display."""
    weight_norms: Mapping[str, float] = field(default_factory=dict)
    node_gradients: Mapping[Path, float] = field(default_factory=dict)
    """The root mean square of the gradient at each node's output."""
    weight_samples: Mapping[str, Array] = field(default_factory=dict)
    """About a thousand evenly spaced elements, for a histogram."""
    gradient_samples: Mapping[str, Array] = field(default_factory=dict)
    activation_samples: Mapping[Path, Array] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What the steps since the last snapshot produced."""

    progress: Progress
    losses: Array
    """One for each step; the last belongs to `progress.step`."""
    epochs: Sequence[EpochReport]
    """The epochs that ended in these steps."""
    measurement: Measurement | None
    """Of one of these steps, if the trainer is watched."""
    findings: Sequence[Finding]
    """All that the run has found so far."""
    frozen_rows: tuple[int, int] | None = None
    """While the frozen layers are run over the data: the rows so far, and all."""


@dataclass(frozen=True, eq=False)
class RunResult:
    """How a run ended, or how it stands."""

    outcome: Outcome
    steps: int
    findings: list[Finding]
    last_epoch: EpochReport | None
    best_epoch: EpochReport | None
    """With `patience`, the epoch that a finished run went back to, unless it diverged."""
    stopped_early: bool
    """Whether patience ran out before the final epoch."""
    has_diverged: bool
    """Whether it has gone back to its last good weights, however it ended."""
    halt: Finding | None
    """Where the NaN or infinity began, if it stopped just before a step that gave one."""
    divergence: Finding | None
    """How the loss grew, if that is why a finished run has gone back."""
    verdict: Verdict | None = None
    """None while the run is unfinished, and if the trainer is not to judge it."""
    headline: Headline | None = None
    """The final score of a run that is recorded or watched, or that has been asked for it."""

    @property
    def kept_epoch(self) -> EpochReport | None:
        """The epoch whose figures describe the weights that are kept."""
        return None if self.has_diverged else self.best_epoch or self.last_epoch

    @property
    def error(self) -> Finding | None:
        return self.halt or self.divergence


@dataclass(frozen=True, eq=False)
class PassResult:
    """What a forward or backward pass found at every node that it could run."""

    values: Mapping[Path, Tree[Array]]
    gradients: Mapping[Path, Tree[Array | None]]
    """Where a gradient flows. Empty after a forward pass."""
    leaf_gradients: Mapping[LeafKey, Array]
    statistics: Mapping[LeafKey, Array]
    """What the running statistics become, if this pass is to count."""
    is_random: bool = False
