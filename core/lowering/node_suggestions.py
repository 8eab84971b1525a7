"""The node types that fit an edge, each judged by expanding it on the edge's shape and dtype."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import TypeAlias

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.base.limits import MAX_RANK
from gradloom.core.graph.journal import Journal
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.trees import Tree, map_tree
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder
from gradloom.core.nodes import NODE_TYPES, Family, NodeType

Carried: TypeAlias = Tree[TensorType]
"""What a wire carries."""

COMMON = (
    *("Input", "Argument", "Dense", "Conv2D", "ReLU", "Dropout", "Add"),
    *("CrossEntropy", "MeanSquaredError", "Call", "Output"),
)
"""Enough for a first network."""

_AFTER_RANK = {
    0: ("Loss", "Add", "ScalarMul"),
    3: ("LSTM", "MultiHeadAttention", "Conv1D", "Dense", "LayerNorm", "GRU", "Flatten"),
    4: ("Conv2D", "MaxPool2D", "BatchNorm", "Flatten", "GlobalAvgPool"),
}
_AFTER_INTEGERS = ("Embedding", "CrossEntropy", "OneHot", "Cast")
_AFTER_WEIGHTS = ("ReLU", "GELU", "Tanh", "CrossEntropy", "MeanSquaredError", "BatchNorm")
_SAMPLES = tuple(
    TensorType(shape, dtype)
    for shape, dtype in (
        (("batch", 8), "float32"),
        (("batch", 8, 8), "float32"),
        (("batch", 8, 8, 8), "float32"),
        (("batch",), "int64"),
        (("batch", 8), "bool"),
    )
)


def port_for(declared: NodeType, carried: Carried | None) -> int | None:
    """The first port at which a new node takes this, if any. What is not known yet fits."""
    if declared.is_source:
        return None
    if carried is None:
        return 0
    trial = _trial(declared.name, carried)
    return None if trial is None else trial[0]


def can_feed(
    declared: NodeType, target: NodeRecord, port: int, operands: Sequence[Carried | None]
) -> bool:
    """Whether a new node can give what a port takes, beside what the target's others carry."""
    if not declared.has_output:
        return False
    main = declared.main_setting
    is_set_freely = declared.is_source or (main is not None and main.name in ("dtype", "shape"))
    if is_set_freely or declared.family is Family.STRUCTURE or target.declaration is None:
        return True
    known = [operand for operand in operands if isinstance(operand, TensorType)]
    settings = tuple(target.settings.items())
    for sample in dict.fromkeys((*known, *_SAMPLES)):
        trial = _trial(declared.name, sample)
        if trial is not None and (given := trial[1]) is not None:
            if main is not None and main.name in ("units", "filters"):
                given = sample  # it can be set to any width
            fixed = (*operands[:port], given, *operands[port + 1 :])
            if any(
                _outcome(target.type, filled, settings)[0] for filled in _fillings(fixed, given)
            ):
                return True
    return False


def likeliest_after(source: NodeRecord, carried: Carried | None) -> list[str]:
    """Every type, with those first that usually follow this node."""
    first: Sequence[str] = ()
    if isinstance(carried, tuple):
        first = ("Element",)
    elif source.settings.get("feed") == "target":
        first = [name for name, declared in NODE_TYPES.items() if declared.is_loss]
    elif carried is not None and carried.dtype not in (*FLOATS, None):
        first = ("Where", "Cast") if carried.dtype == "bool" else _AFTER_INTEGERS
    elif carried is not None:
        first = _AFTER_RANK.get(len(carried.shape), ("Dense",))
        if "bias" in source.settings:
            first = (*_AFTER_WEIGHTS, *first) if len(carried.shape) == 2 else ("ReLU", *first)
    return likeliest(first)


def likeliest_before(target: NodeRecord, port: int) -> list[str]:
    if port == 0:
        return likeliest(("Dense",) if target.is_loss or not target.settings else ())
    return likeliest(("Input", "Argument", "Parameter", "Constant"))


def likeliest(first: Sequence[str] = ()) -> list[str]:
    by_family = [name for f in Family for name, kind in NODE_TYPES.items() if kind.family is f]
    return list(dict.fromkeys([*first, *COMMON, *by_family]))


@lru_cache(maxsize=4096)
def _trial(type_name: str, carried: Carried) -> tuple[int, Carried | None] | None:
    """The first port that takes this, and what the node then gives."""
    count = max(NODE_TYPES[type_name].required_ports, 1)
    for port in range(count):
        fixed = [carried if number == port else None for number in range(count)]
        for operands in _fillings(fixed, carried):
            fits, result = _outcome(type_name, operands)
            if fits:
                return port, result
    return None


def _fillings(fixed: Sequence[Carried | None], like: Carried) -> Iterator[tuple[Carried, ...]]:
    """Ways to fill the empty ports. Beyond two, they all get the same."""
    empty = [port for port, operand in enumerate(fixed) if operand is None]
    for chosen in product(_companions(like), repeat=min(len(empty), 2)):
        fillers = iter([*chosen, *chosen[-1:] * len(empty)])
        yield tuple(next(fillers) if operand is None else operand for operand in fixed)


def _companions(carried: Carried) -> list[Carried]:
    """What may go into a node's other ports: the same, labels or scores for it, and so on."""
    if isinstance(carried, tuple):
        return [carried]
    shape, dtype = carried.shape, carried.dtype
    others = [
        TensorType(shape[:-1], "int64"),
        TensorType((*shape, 8)[-MAX_RANK:], "float32"),
        TensorType(shape, "bool"),
        TensorType(shape[1:], dtype),
        TensorType((*shape[-1:], 8), dtype),
        TensorType((), "int64"),
    ]
    return list(dict.fromkeys([carried, *others]))


@lru_cache(maxsize=4096)
def _outcome(
    type_name: str, operands: tuple[Carried, ...], settings: tuple[tuple[str, object], ...] = ()
) -> tuple[bool, Carried | None]:
    """Whether the operands suit the node, and its result unless a setting has yet to be made."""
    graph, types = GraphModel(Journal()), {}

    def provide(carried: Carried) -> int:
        if isinstance(carried, tuple):
            return wired("Tuple", carried, ())
        node = graph.add_node("Input", settings={"shape": [1] * len(carried.shape)})
        types[node.id] = carried
        return node.id

    def wired(name: str, inputs: Sequence[Carried], given: Sequence[tuple[str, object]]) -> int:
        node = graph.add_node(name, settings=dict(given))
        for port, carried in enumerate(inputs):
            graph.connect(provide(carried), node.id, port)
        return node.id

    node_id = wired(type_name, operands, settings)
    lowered = lower(graph, Feeder(types))
    if (problem := lowered.problems.get(node_id)) is not None:
        return problem.code not in ("shape-mismatch", "dtype-conflict"), None
    result = lowered.results.get((node_id,))
    return True, None if result is None else map_tree(lambda value: value.type, result)
