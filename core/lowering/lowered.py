"""The inputs and results of lowering."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gradloom.core.base.errors import GraphError, Place
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.storage import Assign, AxisOrder, Variable
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import TensorType
from gradloom.core.nodes.declaration import NodeBuilder, Result
from gradloom.core.nodes.initializers import Initializer

RANDOM_STATE = Variable("random state", TensorType((2,), "uint64"))
"""The seed, and the number of training passes that have drawn from it."""


@dataclass(frozen=True)
class Problem:
    """Why a node cannot run. `code` is the finding's."""

    code: str
    nodes: tuple[str, ...]
    message: str
    path: Path
    place: Place | None = None


@dataclass(frozen=True)
class Leaf:
    """A tensor that a node reads from storage."""

    key: LeafKey
    owner: str
    """The node's name; inside a subgraph, like 'call/inner'."""
    type: TensorType
    role: Literal["input", "trainable", "frozen", "statistic"]
    initializer: Initializer | None = None
    """None for an Input, which has no value until one is set."""
    order: AxisOrder = None
    rate_multiplier: float = 1.0
    """Its node's, times those of the Calls around it. A shared weight has that of its first use."""
    variable: Variable = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "variable", Variable(self.key, self.type, self.order))

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.key.part}" if self.key.part else self.owner

    @property
    def trainable(self) -> bool:
        return self.role == "trainable"

    @property
    def is_parameter(self) -> bool:
        return self.role in ("trainable", "frozen")


class Feeder:
    """Says what each Input receives: the type given for it, or else the one that it declares."""

    def __init__(
        self,
        types: Mapping[int, TensorType] | None = None,
        to_run: bool = False,
        is_final: bool = False,
        has_lone_row: bool = False,
        fuses: bool = False,
        stand_ins: Mapping[Path, int] | None = None,
        draws_afresh: bool = False,
    ) -> None:
        self.draws_afresh = draws_afresh
        """Whether a generator's noise follows `RANDOM_STATE` outside training. Else it is fixed."""
        self.stand_ins = stand_ins or {}
        """The nodes whose results are fed instead, each as if to an Input with this id."""
        self.fuses = fuses
        """Whether composites stay whole, for a program that nothing but the engine reads."""
        self.has_lone_row = has_lone_row
        """Whether a batch holds one row, or copies of one, and so has no statistics."""
        self.types = types or {}
        self.is_final = is_final
        """Whether the result must hold for any lengths of the open axes, as an export must."""
        self.to_run = to_run
        """Whether the program will run, so that every axis must have a length."""

    def type_of(self, node_id: int, declared: TensorType) -> TensorType:
        return self.types.get(node_id, declared)

    def build(self, b: NodeBuilder, leaf: Leaf) -> Value:
        return b.read(leaf.variable)


@dataclass
class Lowered:
    """A graph as primitives. Differentiation and training go on building with `builder`."""

    builder: NodeBuilder
    results: dict[Path, Result] = field(default_factory=dict)
    """A node with a problem, or downstream of one, may have none."""
    unreadable: set[Path] = field(default_factory=set)
    """Nodes of subgraphs that have a type but no one value: those in loops, and loose ones."""
    leaves: dict[LeafKey, Leaf] = field(default_factory=dict)
    stand_ins: dict[int, Leaf] = field(default_factory=dict)
    """By the ids that the feeder gave them."""
    leaf_values: dict[LeafKey, Value] = field(default_factory=dict)
    leaves_at: dict[Path, dict[str, Leaf]] = field(default_factory=dict)
    """Each node's leaves by part. Calls that share weights share these."""
    borrowed: dict[Path, Leaf] = field(default_factory=dict)
    """The parameter that each WeightOf gives."""
    statistics: dict[LeafKey, Value] = field(default_factory=dict)
    """The next value of each running statistic."""
    problems: dict[int, Problem] = field(default_factory=dict)
    """By the id of a top-level node."""
    loose_problems: list[Problem] = field(default_factory=list)
    """Those of subgraph nodes that the subgraph's Outputs do not need."""
    is_random: bool = False
    inferred: dict[Path, dict[str, object]] = field(default_factory=dict)
    """The settings that were left at none, and that the shapes settled."""
    group_claims: dict[LeafKey, dict[str, int]] = field(default_factory=dict)
    """The optimizer groups that a parameter is put in, each with the node that names it."""

    def group_of(self, key: LeafKey) -> str:
        """A parameter's optimizer group; empty for none."""
        return next(iter(self.group_claims.get(key, ())), "")

    def settings_of(self, node: NodeRecord, calls: Path = ()) -> dict[str, Any]:
        """The node's settings, with the inferred ones filled in."""
        return {**node.settings, **self.inferred.get((*calls, node.id), {})}

    def require(self, node_ids: set[int]) -> None:
        """Raise the first problem among these nodes."""
        for node_id, problem in self.problems.items():
            if node_id in node_ids:
                excerpt = problem.place.excerpt() if problem.place else ""
                raise GraphError(problem.message + excerpt, problem.nodes)

    def tensor(self, node_id: int) -> Value:
        """The result of a top-level node that is known to give one tensor."""
        result = self.results[node_id,]
        assert isinstance(result, Value)
        return result

    def trainable_values(self) -> dict[LeafKey, Value]:
        return {key: value for key, value in self.leaf_values.items() if self.leaves[key].trainable}

    def assign_statistics(self) -> None:
        """Emit the effects that store the running statistics."""
        for key, value in self.statistics.items():
            self.builder.emit_all(Assign(self.leaves[key].variable), value)
