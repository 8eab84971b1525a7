"""A node type is one declaration: its ports, its settings and its expansion into primitives.

The palette, the inspector, validation, the file schema and the node reference all derive from it.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, wraps
from typing import Any, TypeAlias, TypeVar

from gradloom.core.base.errors import GraphError, Place, suggestion
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.storage import AxisOrder
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import Tree
from gradloom.core.ir.types import Shape, TensorType
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.padding import Paddings
from gradloom.core.nodes.registry import Registry
from gradloom.core.nodes.settings import GroupName, Number, Setting, SettingError, SubgraphName
from gradloom.core.tasks import metric_named


class Family(Enum):
    """The palette's groups, in its order."""

    ENDS = "Inputs and outputs"
    LAYERS = "Layers"
    ACTIVATIONS = "Activations"
    LOSSES = "Losses"
    ARITHMETIC = "Arithmetic"
    LOGIC = "Logic"
    PRODUCTS = "Products"
    REDUCTIONS = "Reductions"
    SHAPE = "Shape and type"
    STRUCTURE = "Structure"
    OWN = "Your nodes"


Result: TypeAlias = Tree[Value]

RATE_MULTIPLIER = Number(
    "rate_multiplier",
    1.0,
    "Multiplies the learning rate of the weights in this node. Pretrained ones need a lower one.",
    bounds=(0, 1000),
)
"""Every type that can be frozen, or that runs a subgraph, has it. Lowering applies it."""

GROUP = GroupName(
    "group",
    "",
    "For several optimizers, as in a GAN: a group's losses train only that group's weights, and "
    "the groups take turns. Empty means one optimizer, or inside a block its Call's group.",
)
"""Every type that has a rate multiplier has it, and so does every loss."""


class NodeError(Exception):
    """Why a node cannot be expanded, if not for its operands' shapes or dtypes."""

    def __init__(
        self, complaint: str, code: str = "invalid-setting", place: Place | None = None
    ) -> None:
        """`complaint` goes on from the node's name: 'has 3 heads, which ...'."""
        super().__init__(complaint)
        self.code = code
        self.place = place


@dataclass(frozen=True)
class InnerNode:
    """A built-in node that a user's node type is made of. An export can keep it whole."""

    type: str
    name: str
    operands: Sequence[Value]
    settings: Mapping[str, Any]
    stored: Mapping[str, Value]
    """Its weights and statistics, by part."""
    result: Result


class NodeBuilder(Builder, ABC):
    """What an expansion builds with: primitives, and the tensors that its node owns."""

    training: bool
    is_final = False
    """Whether no data will come to settle what named axes leave open."""
    has_lone_row = False
    """Whether a batch holds one row, or copies of one, and so has no statistics."""

    def draws_noise(self) -> bool:
        """Whether this node's noise is drawn. Outside training, only a generator's is."""
        return self.training

    @cached_property
    def paddings(self) -> Paddings:
        """Which steps of the operands are padding."""
        return Paddings()

    @cached_property
    def inner_nodes(self) -> dict[Value, InnerNode]:
        """By each of their results."""
        return {}

    @cached_property
    def places(self) -> dict[Value, Place]:
        """The part of a Formula's expression that each of its values comes from."""
        return {}

    def declared_shapes(self) -> list[Shape]:
        """The operands' shapes with the Inputs' named axes left open, if data has fixed those."""
        return []

    def infer_setting(self, name: str, value: object) -> None:
        """Record what the shapes made of a setting that was left at none."""

    def weight_of(self, result: Result, part: str) -> Value:
        """A parameter of the layer that gave this result."""
        raise NodeError("needs a layer of the graph")

    @abstractmethod
    def fed(self, declared: TensorType) -> Value:
        """The array that is fed to this node."""

    @abstractmethod
    def parameter(
        self,
        part: str,
        tensor: TensorType,
        initializer: Initializer,
        trainable: bool,
        order: AxisOrder = None,
    ) -> Value:
        """A stored tensor of this node, such as its 'weight'. The empty part is the node itself."""

    @abstractmethod
    def statistic(self, part: str, tensor: TensorType, initializer: Initializer) -> Value:
        """A stored tensor that `record` changes, and no gradient does."""

    @abstractmethod
    def record(self, part: str, value: Value) -> None:
        """Give a statistic its next value."""

    @abstractmethod
    def random_key(self) -> Value:
        """A uint64 that differs for each seed, node, pass and loop iteration."""

    @abstractmethod
    def resolve(self, shape: Shape) -> Shape:
        """A shape setting, with each named axis as the graph's Inputs have it."""

    @abstractmethod
    def argument(self, shape: Shape | None, dtype: str | None) -> Value:
        """What the caller passed for this Argument node."""

    @abstractmethod
    def call(
        self,
        subgraph: str,
        arguments: Sequence[Value],
        share_weights: bool = False,
        iteration: Value | None = None,
    ) -> Result:
        """Expand a subgraph in place. Inside a loop, `iteration` is its index."""


@dataclass(frozen=True)
class BatchMetric:
    """The metric that a loss reports while training, and how to measure it on one batch."""

    name: str
    mean_score: Callable[..., Value]
    """Takes the loss's own arguments. Gives the mean that the metric's `from_mean` takes."""

    def __post_init__(self) -> None:
        if metric_named(self.name).from_mean is None:
            raise TypeError(f"{self.name!r} must be a registered metric that is a mean over rows.")


@dataclass(frozen=True)
class NodeType:
    name: str
    family: Family
    help: str
    ports: tuple[str, ...]
    required_ports: int
    """How many of the first ports need an edge."""
    more_ports: str | None
    """What its further inputs are called, if it takes any number of them."""
    settings: Mapping[str, Setting]
    expand: Callable[..., Result]
    has_output: bool = True
    metric: BatchMetric | None = None
    aliases: tuple[str, ...] = ()
    """What other libraries and people call it. Searches know these; files do not."""
    package: str = ""
    """The package that adds it, or `SCRIPT`. Empty for a built-in type."""
    takes_weight: bool = False
    """Whether a wire may replace its own weight. That port follows `ports`, and shows if wired."""

    @property
    def is_loss(self) -> bool:
        return self.family is Family.LOSSES

    @property
    def is_source(self) -> bool:
        return not self.ports and self.more_ports is None

    @property
    def takes_tuples(self) -> bool:
        return self.family is Family.STRUCTURE or not self.has_output

    @property
    def main_setting(self) -> Setting | None:
        """The setting worth showing on the node's face: the first, unless it is a loss's weight."""
        return None if self.is_loss else next(iter(self.settings.values()), None)

    def defaults(self) -> dict[str, Any]:
        return {name: setting.default for name, setting in self.settings.items()}

    def refused(self, settings: Mapping[str, object]) -> dict[str, object]:
        """Those of the settings that it does not have, or whose value it does not take."""
        refused = dict(settings)
        for key in settings.keys() & self.settings.keys():
            with suppress(SettingError):
                self.settings[key].validate(settings[key])
                del refused[key]
        return refused

    def validate(self, node_name: str, settings: Mapping[str, object]) -> dict[str, Any]:
        """The given settings in their stored form."""
        validated = {}
        for key, value in settings.items():
            if key not in self.settings:
                offered = ", ".join(self.settings) or "none"
                hint = suggestion(key, self.settings) or f" Its settings: {offered}."
                message = f"{self.name} '{node_name}' has no setting '{key}'.{hint}"
                raise GraphError(message, [node_name])
            try:
                validated[key] = self.settings[key].validate(value)
            except SettingError as expected:
                raise GraphError(
                    f"The setting '{key}' of {self.name} '{node_name}' must be {expected}, "
                    f"not {value!r:.80}.",
                    [node_name],
                ) from None
        return validated


BUILT_IN_TYPES: dict[str, NodeType] = {}
NODE_TYPES = Registry(BUILT_IN_TYPES)

Expansion = TypeVar("Expansion", bound=Callable[..., Result])


def node_type(
    name: str,
    family: Family,
    settings: Sequence[Setting] = (),
    *,
    has_output: bool = True,
    metric: BatchMetric | None = None,
    help: str | None = None,
    aliases: Sequence[str] = (),
    takes_weight: bool = False,
) -> Callable[[Expansion], Expansion]:
    """Declare a built-in node type by its expansion, `def expand(b, *ports, **settings)`.

    The positional parameters name the ports: one with a default is optional, and `*more` takes
    any number. The docstring is the help text, unless `help` gives one.
    """

    def declare(expand: Expansion) -> Expansion:
        _, *parameters = inspect.signature(expand).parameters.values()
        ports = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        ports = ports[:-1] if takes_weight else ports
        keywords = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
        by_name = {setting.name: setting for setting in settings}
        if any(p.kind is p.VAR_KEYWORD for p in parameters):
            keywords |= set(by_name)
        if name in BUILT_IN_TYPES or keywords != set(by_name):
            raise TypeError(f"{name} must be declared once, with a keyword for each setting.")
        if "trainable" in by_name or any(type(s) is SubgraphName for s in settings):
            by_name[RATE_MULTIPLIER.name] = RATE_MULTIPLIER
        if RATE_MULTIPLIER.name in by_name or family is Family.LOSSES:
            by_name[GROUP.name] = GROUP
        BUILT_IN_TYPES[name] = NodeType(
            name=name,
            family=family,
            help=" ".join((help or expand.__doc__ or "").split()),
            ports=tuple(port.name for port in ports),
            required_ports=sum(port.default is port.empty for port in ports),
            more_ports=next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None),
            settings=by_name,
            expand=_without_training_settings(expand) if GROUP.name in by_name else expand,
            has_output=has_output,
            metric=metric,
            aliases=tuple(aliases),
            takes_weight=takes_weight,
        )
        return expand

    return declare


def _without_training_settings(expand: Callable[..., Result]) -> Callable[..., Result]:
    @wraps(expand)
    def expanded(*operands: object, **settings: object) -> Result:
        settings.pop(RATE_MULTIPLIER.name, None)
        settings.pop(GROUP.name, None)
        return expand(*operands, **settings)

    return expanded


def unary(name: str, family: Family, function: str, help: str, aliases: Sequence[str] = ()) -> None:
    """Declare a node that is one elementwise function of one input."""
    node_type(name, family, help=help, aliases=aliases)(lambda b, x: b.apply(function, x))


def binary(
    name: str, family: Family, function: str, help: str, aliases: Sequence[str] = ()
) -> None:
    """Declare a node that is one elementwise function of two inputs."""
    node_type(name, family, help=help, aliases=aliases)(
        lambda b, left, right: b.apply(function, left, right)
    )
