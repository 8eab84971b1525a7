"""Finds where a graph's frozen body ends: the last results that no training step can change."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass

import numpy as np

from gradloom.core.engine.devices import work_of
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.primitives.storage import Read, Variable
from gradloom.core.ir.primitives.views import Reshape
from gradloom.core.ir.program import Op, Origin, Value, live_ops
from gradloom.core.ir.rows import ROWS, RowTracker
from gradloom.core.ir.types import Dim, TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Leaf, Lowered

_LEAST_WORK = 1 << 19
"""Multiply-adds a row. Fewer take about as long as finding the row in a cache does."""
_LEAST_WORK_AN_ELEMENT = 16
"""A result that takes less, such as an attention mask, is not worth its memory."""
_TRIAL_ROWS = 3


@dataclass(frozen=True)
class Cut:
    """The ends of a frozen body, with what lies before and after them."""

    ends: Mapping[Path, TensorType]
    """The type of one row of each."""
    inputs: Sequence[int]
    """The Inputs that the body reads, and `weights` its tensors, both in the order of first use."""
    weights: Sequence[Leaf]
    structure: bytes
    """A digest of its operations, which no name and no edit elsewhere changes."""
    work: int
    """Its multiply-adds for one row."""
    unused: frozenset[LeafKey]
    """The Inputs and tensors that nothing but the body reads."""


def has_frozen_layers(graph: GraphModel) -> bool:
    nodes = (node for scope in graph.scopes() for node in scope.nodes.values())
    return any(node.settings.get("trainable") is False for node in nodes)


def find_cut(
    graph: GraphModel,
    data: Mapping[int, TensorType],
    stored: Mapping[int, TensorType],
    roots: Collection[int],
    changing: Collection[int] = (),
    draws: bool = True,
) -> Cut | None:
    """The cut that saves the most in computing the `roots`, if any is worth making.

    `data` and `stored` have the types of the Inputs with and without rows, and `changing` names
    those of the first whose rows differ from step to step. Without `draws`, it is as if no
    Dropout were at work.
    """

    def lowered_for(rows: Dim, training: bool) -> Lowered:
        batches = {n: TensorType((rows, *t.shape[1:]), t.dtype) for n, t in data.items()}
        feeder = Feeder({**stored, **batches}, is_final=True)
        return lower(graph, feeder, training=training, only=roots)

    steady = _steady_nodes(lowered_for(ROWS, training=draws), data.keys() - changing)
    trained = lowered_for(_TRIAL_ROWS, training=draws)
    if not steady or trained.problems or not trained.trainable_values():
        return None
    paths, unused = _last_of(steady, trained, roots)
    if not paths:
        return None
    ends = _results(trained, paths)
    ops = live_ops(trained.builder.ops, ends)
    structure, variables = _described(ops, ends)
    # The body is run in inference mode, which a node type of another package may treat otherwise.
    inferred = lowered_for(_TRIAL_ROWS, training=False)
    twins = _results(inferred, paths)
    if (
        inferred.problems
        or _described(live_ops(inferred.builder.ops, twins), twins)[0] != structure
    ):
        return None
    by_variable = {leaf.variable: leaf for leaf in trained.leaves.values()}
    leaves = [by_variable[variable] for variable in variables]
    return Cut(
        {path: TensorType(v.shape[1:], v.dtype) for path, v in zip(paths, ends, strict=True)},
        [leaf.key.node_id for leaf in leaves if leaf.role == "input"],
        [leaf for leaf in leaves if leaf.role != "input"],
        structure,
        _work_a_row(ops),
        frozenset(unused.intersection(leaf.key for leaf in leaves)),
    )


def _steady_nodes(lowered: Lowered, inputs: Collection[int]) -> list[Path]:
    """The nodes of which each row follows from the same row of these Inputs and frozen weights."""
    fixed = {
        leaf.variable
        for key, leaf in lowered.leaves.items()
        if (key.node_id in inputs if leaf.role == "input" else not leaf.trainable)
        and key not in lowered.statistics
    }
    steady, rows = set[Value](), RowTracker()
    for op in lowered.builder.ops:
        if steady.issuperset(op.operands) and _reads_only(op, fixed) and rows.keeps_apart(op):
            steady.update(op.results)
    return [
        path
        for path, result in lowered.results.items()
        if isinstance(result, Value)
        and result in steady
        and rows.leads(result)
        and path not in lowered.unreadable
    ]


def _reads_only(op: Op, variables: Collection[Variable]) -> bool:
    if isinstance(op.primitive, Read):
        return op.primitive.variable in variables
    blocks = (getattr(op.primitive, name, None) for name in ("body", "condition"))
    return all(_reads_only(inner, variables) for block in blocks if block for inner in block.ops)


def _last_of(
    steady: Sequence[Path], lowered: Lowered, roots: Iterable[int]
) -> tuple[list[Path], set[LeafKey]]:
    """The steady nodes worth keeping that are met first from the roots, and the leaves not met."""
    ops = lowered.builder.ops
    # A Call's result is that of its Output, which comes first and wins.
    path_of = dict(zip(reversed(_results(lowered, steady)), reversed(steady), strict=True))
    needed = {v for root in roots if isinstance(v := lowered.results[root,], Value)}
    needed.update(lowered.statistics.values())
    cheap: set[Op] = set()
    found: list[Path] = []
    for op in reversed(ops):
        for value in op.results:
            if value in needed and value in path_of and op not in cheap:
                work = _work_a_row(before := live_ops(ops, [value]))
                if work < _LEAST_WORK:
                    cheap.update(before)
                elif 0 < value.type.size // _TRIAL_ROWS <= work // _LEAST_WORK_AN_ELEMENT:
                    found.append(path_of[value])
                    needed.remove(value)
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
    return found[::-1], {key for key, value in lowered.leaf_values.items() if value not in needed}


def _results(lowered: Lowered, paths: Iterable[Path]) -> list[Value]:
    return [value for path in paths if isinstance(value := lowered.results.get(path), Value)]


def _work_a_row(ops: Iterable[Op]) -> int:
    # Reshaping is free, though of a large table of embeddings it would seem much work.
    return sum(work_of(op) for op in ops if not isinstance(op.primitive, Reshape)) // _TRIAL_ROWS


def _described(ops: Sequence[Op], results: Sequence[Value]) -> tuple[bytes, list[Variable]]:
    """A digest of the operations, in which variables go by their place in the list beside it."""
    values: dict[Value, int] = {}
    variables: dict[Variable, int] = {}

    def spelled(member: object) -> object:
        if isinstance(member, Value):
            return values.setdefault(member, len(values))
        if isinstance(member, Variable):
            return variables.setdefault(member, len(variables)), member.type
        if isinstance(member, np.ndarray):
            return member.shape, member.dtype, hashlib.sha256(member.tobytes()).digest()
        if isinstance(member, tuple | list):
            return [*map(spelled, member)]
        if is_dataclass(member) and not isinstance(member, Origin):
            return type(member), [spelled(getattr(member, f.name)) for f in fields(member)]
        return None if isinstance(member, Origin) else member

    return hashlib.sha256(repr(spelled([ops, results])).encode()).digest(), list(variables)
