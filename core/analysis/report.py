"""The result of an analysis. It is plain data, so that it can cross between processes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gradloom.core.analysis.edges import MOST_PATHS, EdgeKey, Paths, paths_between, reachable
from gradloom.core.analysis.findings import Finding
from gradloom.core.base.errors import GraphError, suggestion
from gradloom.core.graph.keys import Path
from gradloom.core.graph.records import Edge
from gradloom.core.ir.trees import Tree
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lowered import Leaf

GradientState = Literal["trainable", "frozen", "differentiable", "severed", "unknown"]


class ValueRange(NamedTuple):
    """The range of a tensor.

    Every finite element lies from `low` to `high`. The flags say what else can occur.
    """

    low: float
    high: float
    nan: bool
    infinite: bool


@dataclass(frozen=True)
class Outline:
    """What lowering alone shows, which is quick enough to redo at every edit."""

    findings: list[Finding]
    """Errors first, then warnings, then infos."""
    _types: Mapping[Path, Tree[TensorType]] = field(repr=False)
    _leaves_at: Mapping[Path, Mapping[str, Leaf]] = field(repr=False)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def type_at(self, path: Path) -> Tree[TensorType] | None:
        """A node's shape and dtype; None while a problem keeps them from being known."""
        return self._types.get(path)

    def leaves_at(self, path: Path) -> list[Leaf]:
        """The tensors that a node stores."""
        return list(self._leaves_at.get(path, {}).values())


@dataclass(frozen=True)
class Analysis(Outline):
    """All that the static analysis found.

    Nodes go by name: 'hidden.weight' for a layer's parameter, 'call/inner' inside a Call.
    """

    muted: list[Finding]
    """The findings that the document has muted; they are not among `findings`."""
    loss_nodes: list[str]
    param_nodes: list[str]
    """Frozen ones too."""
    tensor_nodes: list[str]
    """The nodes that are known to give one tensor."""
    entry_return: str | None
    """The first Output, or else the first loss's prediction."""
    _dead: Sequence[str] = field(repr=False)
    _severing: Mapping[EdgeKey, Edge] = field(repr=False)
    _onward: Mapping[str, Sequence[str]] = field(repr=False)
    """For each node or parameter, the nodes that read it and can pass a gradient back."""
    _states: Mapping[str, GradientState] = field(repr=False)
    _ranges: Mapping[str, Tree[ValueRange]] = field(repr=False)

    def dead_params(self) -> list[str]:
        """The trainable parameters that get no gradient."""
        return list(self._dead)

    def severing_edges(self) -> list[Edge]:
        """The edges along which no gradient comes back."""
        return list(self._severing.values())

    def is_severing(self, path: Path, port: int) -> bool:
        return (path, port) in self._severing

    def dtype_conflicts(self) -> list[Finding]:
        return self._coded("dtype-conflict")

    def dtype_risks(self) -> list[Finding]:
        return self._coded("dtype-risk")

    @property
    def numeric_domain_violations(self) -> list[Finding]:
        return self._coded("numeric-domain")

    @property
    def zero_times_infinity(self) -> list[Finding]:
        return self._coded("zero-times-infinity")

    def gradient_state(self, node: object) -> GradientState:
        """How a node takes part in training.

        'frozen' depends on no trainable weight; 'severed' does, but only through a cut.
        """
        return self._states[self._known(node)]

    def value_range(self, node: object) -> Any:
        """A ValueRange, or a tuple of them for a tuple. None while a problem hides it."""
        return self._ranges.get(self._known(node))

    def reachable_from(self, node: object) -> set[str]:
        """The node, and all downstream of it along edges that carry gradients."""
        return reachable(self._onward, self._known(node))

    def paths_to(self, start: object, end: object, limit: int = MOST_PATHS) -> Paths:
        """The paths from `start` to `end` that carry gradients, up to `limit` of them."""
        return paths_between(self._onward, self._known(start), self._known(end), limit)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON can hold it."""
        return {
            "findings": [finding.to_dict() for finding in self.findings],
            "loss_nodes": self.loss_nodes,
            "param_nodes": self.param_nodes,
            "tensor_nodes": self.tensor_nodes,
            "entry_return": self.entry_return,
            "dead_params": self.dead_params(),
            "severing_edges": [vars(edge) for edge in self.severing_edges()],
            "nodes": {
                name: {"gradient": state, "range": _as_dict(self._ranges.get(name))}
                for name, state in self._states.items()
            },
        }

    def _coded(self, code: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.code == code]

    def _known(self, node: object) -> str:
        name = str(getattr(node, "name", node))
        if name not in self._states:
            raise GraphError(f"There is no node named '{name}'.{suggestion(name, self._states)}")
        return name


def _as_dict(ranges: Any) -> object:
    if isinstance(ranges, ValueRange):
        return ranges._asdict()
    return ranges and [_as_dict(member) for member in ranges]
