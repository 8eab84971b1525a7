"""Training settings, progress, optimizer state and checkpoints."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, DeviceError
from gradloom.core.base.optimizers import Adam, Optimizer
from gradloom.core.base.schedules import Schedule
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.value_ranges import Ranges
from gradloom.core.graph.keys import LeafKey
from gradloom.core.tasks.headline import known_metric

DEVICES = ("auto", "cpu", "cuda")


def whole_number(name: str, value: object, minimum: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise DataError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    if int(value) >= 2**63:
        raise DataError(f"{name} must be below 2**63, not {value}.")
    return int(value)


def known_device(device: object) -> str:
    if not isinstance(device, str) or device not in DEVICES:
        raise DeviceError(f"The device must be auto, cpu or cuda, not {device!r}.")
    return device


@dataclass(frozen=True)
class Group:
    """An optimizer group. Its losses and weights are those of the nodes that name it."""

    name: str
    optimizer: Optimizer | None = None
    """None follows the training settings' own."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise DataError(f"A group's name is text such as 'generator', not {self.name!r:.80}.")
        if not isinstance(self.optimizer, Optimizer | None):
            raise DataError(
                f"The optimizer of {self.name!r:.80} must be one such as Adam(1e-3), "
                f"not {self.optimizer!r:.80}."
            )

    def with_rate_times(self, factor: float) -> "Group":
        own = self.optimizer
        return Group(self.name, own and replace(own, lr=float(f"{own.lr * factor:.12g}")))


@dataclass(frozen=True)
class TrainingSettings:
    """The optimizer, batches, split and stopping rule of training."""

    optimizer: Optimizer = field(default_factory=Adam)
    batch_size: int = 32
    epochs: int = 20
    seed: int = 0
    """Fixes the validation split and each epoch's shuffle."""
    device: str = "auto"
    validation: float = 0.2
    """The share of rows held out."""
    schedule: Schedule | None = None
    warmup_steps: int = 0
    """The learning rate rises in a straight line over this many first steps."""
    clip_norm: float | None = None
    """Gradients are scaled down together when their joint norm exceeds this."""
    patience: int | None = None
    """Stop after this many epochs without a better loss or metric, and keep the best weights."""
    metric: str | None = None
    """The name of the headline metric, which patience then goes by. None suits it to the task."""
    groups: tuple[Group, ...] = ()
    """In the order of their turns. Only those that a loss names count."""
    steps_per_epoch: int | None = None
    """An epoch's length, if not one pass over the data. The next goes on through the shuffle."""

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, Optimizer):
            raise DataError(f"optimizer must be one such as Adam(1e-3), not {self.optimizer!r}.")
        for name, minimum in (("batch_size", 1), ("epochs", 0), ("seed", 0), ("warmup_steps", 0)):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), minimum))
        for name in ("patience", "steps_per_epoch"):
            if (count := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, count, 1))
        if not isinstance(self.schedule, Schedule | None):
            raise DataError(f"schedule must be one such as CosineDecay(20), not {self.schedule!r}.")
        norm: object = self.clip_norm
        if norm is not None:
            if not isinstance(norm, Real) or not 0 < float(norm) < math.inf:
                raise DataError(f"clip_norm must be a number above 0, not {norm!r:.80}.")
            object.__setattr__(self, "clip_norm", float(norm))
        if self.metric is not None:
            known_metric(self.metric)
        known_device(self.device)
        share: object = self.validation
        if not isinstance(share, Real) or not 0 <= float(share) < 1:
            raise DataError(f"validation must be a share from 0 to below 1, not {share!r:.80}.")
        object.__setattr__(self, "validation", float(share))
        if len({group.name for group in self.groups}) < len(self.groups):
            raise DataError("Two optimizer groups have the same name.")

    def groups_among(self, names: Sequence[str]) -> tuple[Group, ...]:
        """The groups of these names in the order of their turns, with unlisted ones last."""
        listed = {group.name: group for group in self.groups if group.name in names}
        return *listed.values(), *(Group(name) for name in names if name not in listed)

    def with_optimizer(self, optimizer: Optimizer) -> "TrainingSettings":
        """With this main optimizer. If only its numbers differ, the groups' own learning rates
        change in proportion, so that trying another rate keeps their balance."""
        old, groups = self.optimizer, self.groups
        if optimizer.name == old.name and old.lr not in (0, optimizer.lr):
            groups = tuple(group.with_rate_times(optimizer.lr / old.lr) for group in groups)
        return replace(self, optimizer=optimizer, groups=groups)

    def optimizer_of(self, group: str) -> Optimizer:
        return next((g.optimizer for g in self.groups if g.name == group), None) or self.optimizer


@dataclass(frozen=True)
class Progress:
    """How far training has come. It starts over when the optimizer's type changes."""

    optimizer: str = ""
    step: int = 0
    epoch: int = 0
    """Finished epochs."""
    position: int = 0
    """Rows already taken from the unfinished epoch."""
    draws: int = 0
    """Training passes that have drawn random numbers. It goes on through a change of optimizer."""


@dataclass(frozen=True, eq=False)
class Moments:
    """An optimizer's state for one parameter."""

    steps: int
    """The updates that this parameter has had; a layer added late has had fewer."""
    arrays: tuple[Array, ...]
    optimizer: str = ""
    """The type of optimizer, if its group has another than the one that `Progress` names."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that training changes, as a trainer hands it back."""

    values: Mapping[LeafKey, Array]
    moments: Mapping[LeafKey, Moments]
    progress: Progress
    preprocessing: Preprocessing | None = None
    """What the weights were trained with, if the data came from a file."""
    split_history: SplitHistory | None = None
    input_ranges: Mapping[int, Ranges] | None = None
    """By Input, the ranges of the arrays that the weights were trained on."""
