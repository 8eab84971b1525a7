"""The goals of a lesson or an exercise. They are plain data, which `core.teaching` checks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from gradloom.core.base.errors import DataError, suggestion
from gradloom.core.document.hyperparameters import TRAINING_HYPERPARAMETERS
from gradloom.core.nodes import NODE_TYPES, Family
from gradloom.core.tasks import METRICS, metric_named

Plain = bool | int | float | str | None

LOSS = "loss"
"""The metric that is the graph's own loss."""
VERDICTS = "learned", "learned little", "did not learn", "overfits", "too good to trust"

_FAMILIES: dict[str, Family | tuple[str, ...]] = {
    "activation": Family.ACTIVATIONS,
    "layer": (
        *("Dense", "EnsembleDense", "Embedding", "Conv1D", "Conv2D", "ConvTranspose2D"),
        *("MultiHeadAttention", "LSTM", "GRU", "RNN", "PiecewiseLinear", "MatMul", "DotGeneral"),
    ),
    "convolution": ("Conv1D", "Conv2D", "ConvTranspose2D"),
    "recurrent": ("LSTM", "GRU", "RNN"),
    "attention": ("MultiHeadAttention",),
    "normalization": ("BatchNorm", "LayerNorm"),
    "pooling": ("MaxPool2D", "AvgPool2D", "GlobalAvgPool", "GlobalMaxPool"),
    "loss": Family.LOSSES,
}
NODE_FAMILIES = tuple(_FAMILIES)
"""The names by which a goal asks for any of several node types."""

_NOUNS = {"activation": "activation", "layer": "layer with weights", "loss": "loss"}
_DEEDS = {
    "forward": "Run a forward pass",
    "backward": "Run a backward pass",
    "walk": "Walk the example through the graph",
    "train": "Train the model",
    "reset": "Reset the weights",
    "doctor": "Run the doctor",
    "fix": "Apply a fix",
}


def is_of_kind(node_type: str, kind: str) -> bool:
    """Whether a node type is `kind`, or is in the family of that name."""
    members, declared = _FAMILIES.get(kind, (kind,)), NODE_TYPES.get(node_type)
    if isinstance(members, Family):
        return declared is not None and declared.family is members
    return node_type in members


def either(words: Sequence[object]) -> str:
    *first, last = map(str, words)
    return f"{', '.join(first)} or {last}" if first else last


def _noun(kinds: Sequence[str]) -> str:
    return either([_NOUNS.get(k, f"{k} layer") if k in _FAMILIES else k for k in kinds])


def _one(noun: str) -> str:
    return f"{'an' if noun[0].lower() in 'aeiou' or noun[:3] in ('LST', 'RNN') else 'a'} {noun}"


def _require_names(name: str, words: Sequence[str]) -> None:
    if not words or not all(word.strip() for word in words):
        raise DataError(f"The goal's '{name}' must list one name or more, and no empty one.")


@dataclass(frozen=True, kw_only=True)
class Goal(ABC):
    """Something that is true or not of a document."""

    tag: ClassVar[str]
    text: str = ""
    """What the learner reads. If empty, it is worded from the other fields."""
    once: bool = False
    """Whether it need only be met on the way, as when a model is broken and then mended."""

    @property
    def is_lasting(self) -> bool:
        """Whether it must hold in the finished file, and so is graded."""
        return not self.once

    @property
    def wording(self) -> str:
        return self.text or self._worded()

    @abstractmethod
    def _worded(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class BoundedGoal(Goal):
    """A goal that a number lies within bounds, which count as within."""

    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        given = [bound for bound in (self.at_least, self.at_most) if bound is not None]
        if not given and self._needs_bounds:
            raise DataError(f"A '{self.tag}' goal needs 'at_least' or 'at_most'.")
        if not all(map(math.isfinite, given)):
            raise DataError("A goal's bounds must be finite numbers.")
        if given != sorted(given):
            raise DataError(f"No number is at least {given[0]:g} and at most {given[1]:g}.")

    def admits(self, number: float) -> bool:
        is_enough = self.at_least is None or number >= self.at_least
        return is_enough and (self.at_most is None or number <= self.at_most)

    def amount(self, number: float) -> str:
        return f"{number:,.0f}" if float(number).is_integer() else f"{number:.4g}"

    @property
    def _needs_bounds(self) -> bool:
        return True

    @property
    def _bounds(self) -> str:
        low, high = (None if b is None else self.amount(b) for b in (self.at_least, self.at_most))
        if low and high:
            return f"exactly {low}" if low == high else f"from {low} to {high}"
        return f"at least {low}" if low else f"at most {high}"


@dataclass(frozen=True, kw_only=True)
class MetricGoal(BoundedGoal):
    """A goal on a metric, which is computed from the weights."""

    metric: str = ""
    """Empty is the task's own, such as accuracy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric not in ("", LOSS, *METRICS):
            hint = suggestion(self.metric, METRICS) or f" They are {', '.join(METRICS)}."
            raise DataError(f"There is no metric {self.metric!r:.80}.{hint}")
        if metric_named(self.metric).is_share and (self.at_least or 0) > 1:
            raise DataError(f"{self.metric} lies from 0 to 1. Write 90% as 0.9.")

    def amount(self, number: float) -> str:
        is_percentage = metric_named(self.metric).is_percentage
        return f"{100 * number:.4g}%" if is_percentage else f"{number:.4g}"

    @property
    def _label(self) -> str:
        return metric_named(self.metric).label if self.metric else "score"


@dataclass(frozen=True, kw_only=True)
class ScoreGoal(MetricGoal):
    """A score on the held-out rows, or on the training rows."""

    tag = "score"
    rows: Literal["held-out", "training"] = "held-out"

    def _worded(self) -> str:
        return f"The {self._label} on the {self.rows} rows is {self._bounds}"


@dataclass(frozen=True, kw_only=True)
class GapGoal(MetricGoal):
    """How much better the training rows score than the held-out ones."""

    tag = "gap"

    def _worded(self) -> str:
        return f"The gap in {self._label} between training and held-out rows is {self._bounds}"


@dataclass(frozen=True, kw_only=True)
class ParametersGoal(BoundedGoal):
    """A budget of the stored numbers behind the prediction, be they trained, frozen or typed."""

    tag = "parameters"

    def _worded(self) -> str:
        return f"The model has {self._bounds} parameters"


@dataclass(frozen=True, kw_only=True)
class BottleneckGoal(BoundedGoal):
    """The fewest numbers a row that all passes through, from the features to the prediction."""

    tag = "bottleneck"

    def _worded(self) -> str:
        return f"Each row passes through a bottleneck of {self._bounds} numbers"


@dataclass(frozen=True, kw_only=True)
class NodesGoal(BoundedGoal):
    """How many nodes of some types or families lie on the way to the prediction.

    Without bounds it asks for one or more.
    """

    tag = "nodes"
    types: tuple[str, ...]
    after: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    """A node counts only if it follows one of `after`, and leads to one of `before`."""
    where: Mapping[str, Plain] = field(default_factory=dict)
    """And only if it has these settings."""

    def __post_init__(self) -> None:
        for name, kinds in {
            "types": self.types,
            "after": self.after,
            "before": self.before,
        }.items():
            if kinds or name == "types":
                _require_names(name, kinds)
        if self.at_least is None and self.at_most is None:
            object.__setattr__(self, "at_least", 1)
        super().__post_init__()

    @property
    def noun(self) -> str:
        settings = " and ".join(f"{name} = {value}" for name, value in self.where.items())
        return (
            _noun(self.types)
            + f" with {settings}" * bool(settings)
            + (f" after {_one(_noun(self.after))}" if self.after else "")
            + (
                f"{' and' * bool(self.after)} before {_one(_noun(self.before))}"
                if self.before
                else ""
            )
        )

    def _worded(self) -> str:
        if self.at_most == 0:
            return f"The model uses no {self.noun}"
        if (self.at_least, self.at_most) == (1, None):
            return f"The model uses {_one(self.noun)}"
        return f"The model uses {self._bounds} of these: {self.noun}"


@dataclass(frozen=True, kw_only=True)
class SettingGoal(BoundedGoal):
    """A training setting, or that of a node which is given by its name, type or family."""

    tag = "setting"
    setting: str
    node: str = ""
    one_of: tuple[Plain, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.node and self.setting not in TRAINING_HYPERPARAMETERS:
            hint = suggestion(self.setting, TRAINING_HYPERPARAMETERS)
            raise DataError(f"There is no training setting {self.setting!r:.80}.{hint}")

    @property
    def subject(self) -> str:
        return self.setting.replace("_", " ") + f" of '{self.node}'" * bool(self.node)

    def accepts(self, value: object) -> bool:
        if self.one_of and value not in self.one_of:
            return False
        is_free = self.at_least is None and self.at_most is None
        return is_free or (isinstance(value, int | float) and self.admits(value))

    @property
    def _needs_bounds(self) -> bool:
        return not self.one_of

    def _worded(self) -> str:
        return f"The {self.subject} is {either(self.one_of) if self.one_of else self._bounds}"


@dataclass(frozen=True, kw_only=True)
class NoFindingsGoal(Goal):
    """The analysis finds nothing as grave as `severity`. Muting a finding does not remove it."""

    tag = "no-findings"
    severity: Literal["error", "warning"] = "warning"

    def _worded(self) -> str:
        return f"Problems lists no errors{' or warnings' * (self.severity == 'warning')}"


@dataclass(frozen=True, kw_only=True)
class FindingGoal(Goal):
    """A finding with one of these codes is there, or none is."""

    tag = "finding"
    codes: tuple[str, ...]
    present: bool = False

    def __post_init__(self) -> None:
        _require_names("codes", self.codes)

    def _worded(self) -> str:
        return f"Problems {'lists' if self.present else 'does not list'} {either(self.codes)}"


@dataclass(frozen=True, kw_only=True)
class VerdictGoal(Goal):
    """The verdict on the trained model is one of these."""

    tag = "verdict"
    one_of: tuple[str, ...] = ("learned",)

    def __post_init__(self) -> None:
        if not self.one_of or not set(self.one_of) <= set(VERDICTS):
            raise DataError(f"A verdict is {either([repr(kind) for kind in VERDICTS])}.")

    def _worded(self) -> str:
        return f"The verdict on the model is {either([repr(kind) for kind in self.one_of])}"


@dataclass(frozen=True, kw_only=True)
class DidGoal(Goal):
    """Something is done in the window. No file can show that, so it is never graded."""

    tag = "did"
    action: str

    @property
    def is_lasting(self) -> bool:
        return False

    def _worded(self) -> str:
        return _DEEDS.get(self.action, f"Use {self.action.replace('-', ' ').replace('_', ' ')}")


@dataclass(frozen=True, kw_only=True)
class AnyGoal(Goal):
    """One of several goals, for a task that has more than one sound solution."""

    tag = "any"
    goals: tuple[Goal, ...]

    def __post_init__(self) -> None:
        if not self.goals or any(isinstance(goal, AnyGoal) for goal in self.goals):
            raise DataError("An 'any' goal lists one goal or more, and no other 'any' among them.")

    @property
    def is_lasting(self) -> bool:
        return not self.once and all(goal.is_lasting for goal in self.goals)

    def _worded(self) -> str:
        first, *others = (goal.wording for goal in self.goals)
        return ", or ".join([first, *(text[:1].lower() + text[1:] for text in others)])


SIMPLE_GOALS: tuple[type[Goal], ...] = (
    ScoreGoal,
    GapGoal,
    ParametersGoal,
    BottleneckGoal,
    NodesGoal,
    SettingGoal,
    NoFindingsGoal,
    FindingGoal,
    VerdictGoal,
    DidGoal,
)
"""All types but `AnyGoal`."""
