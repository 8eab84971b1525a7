"""Single forward and backward passes that show every node, and single optimizer steps."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import (
    fitting_value,
    input_values,
    leaf_gradient,
    required_value,
    unset_input,
)
from gradloom.core.document.state import Checkpoint, known_device
from gradloom.core.engine.base import Executable
from gradloom.core.engine.devices import load_on
from gradloom.core.engine.plan.faults import KernelFaultError
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.differentiate import differentiate
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Program, Value
from gradloom.core.ir.trees import flatten, map_tree
from gradloom.core.lowering.input_binding import array_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import RANDOM_STATE, Feeder, Leaf, Lowered
from gradloom.core.nodes.declaration import Result
from gradloom.core.training.program_reuse import are_alike, lift_numbers
from gradloom.core.training.reports import PassResult
from gradloom.core.training.steps.turns import take_turns
from gradloom.core.training.steps.updates import Updater, resumed_progress


class _Shown(Enum):
    """The fields of a PassResult, in order."""

    VALUES = auto()
    GRADIENTS = auto()
    LEAF_GRADIENTS = auto()
    STATISTICS = auto()


class _Mode(NamedTuple):
    training: bool
    backward: bool
    is_lenient: bool = False


class _Loaded:
    """A program on an engine, and what its variables were last given."""

    def __init__(self, program: Program, device: str) -> None:
        self.program = program
        self.executable = load_on(device, program)
        self._sources: dict[LeafKey, tuple[Array | None, object]] = {}

    def update(self, document: Document, leaf: Leaf) -> None:
        """Write a leaf's value if that has changed. Stored arrays never do, but are replaced."""
        stored, start = fitting_value(document, leaf), (document.seed, leaf)
        known = self._sources.get(leaf.key)
        if known is None or known[0] is not stored or known[1] != start:
            self.write(leaf, required_value(document, leaf))
            self._sources[leaf.key] = stored, start

    def write(self, leaf: Leaf, value: Array) -> None:
        self._sources.pop(leaf.key, None)
        self.executable.engine.write(leaf.variable, value)


@dataclass(frozen=True)
class _Compiled:
    signature: object
    loaded: _Loaded
    lowered: Lowered
    needed: set[int]
    shown: dict[_Shown, dict[Any, Any]]
    """Trees of the values to read back; a branch that no gradient reaches is None."""
    outputs: list[Value]
    """Those values, by their keys among the program's outputs."""

    def result(self) -> PassResult:
        found = self.loaded.executable.outputs()
        arrays = {None: None} | {value: found[key] for key, value in enumerate(self.outputs)}
        tables: list[Any] = [
            {key: map_tree(arrays.__getitem__, tree) for key, tree in self.shown[kind].items()}
            for kind in _Shown
        ]
        return replace(PassResult(*tables), is_random=self.lowered.is_random)


class Passes:
    """Runs single passes and optimizer steps.

    Keeps its plans, so a loop over an unchanged graph plans once, as does one that only edits
    numbers such as a scalar. It changes no document.
    With `has_lone_row`, a BatchNorm uses its running statistics in training too.
    """

    def __init__(self, device: str = "auto", has_lone_row: bool = False) -> None:
        self._has_lone_row = has_lone_row
        self.device = known_device(device)
        self._passes: dict[bool, _Compiled] = {}
        self._surveys: dict[bool, _Compiled] = {}
        self._update: tuple[object, Executable] | None = None

    def forward(
        self,
        document: Document,
        feeds: Mapping[int, Array] | None = None,
        training: bool = True,
        skipped: Collection[int] = (),
    ) -> PassResult:
        """A forward pass. `feeds`, by node id, take the place of stored Input values.

        The `skipped` nodes, and all that depend on them, go without a value.
        """
        mode = _Mode(training, backward=False)
        return self._run(document, feeds or {}, mode, document.progress.draws, skipped)

    def backward(
        self,
        document: Document,
        feeds: Mapping[int, Array] | None = None,
        training: bool = True,
        draw: int | None = None,
        skipped: Collection[int] = (),
    ) -> PassResult:
        """A forward pass, and the gradients of the sum of all losses or of a lone Output.

        With optimizer groups, a weight's gradient is that of its own group's losses.
        `draw` repeats the random numbers of an earlier pass.
        """
        draw = document.progress.draws if draw is None else draw
        return self._run(document, feeds or {}, _Mode(training, backward=True), draw, skipped)

    def survey(
        self,
        document: Document,
        feeds: Mapping[int, Array],
        training: bool,
        backward: bool,
        skipped: Collection[int] = (),
    ) -> PassResult:
        """A pass over whatever can be computed. It has gradients only if every loss can."""
        mode = _Mode(training, backward, is_lenient=True)
        return self._run(document, feeds, mode, document.progress.draws, skipped)

    def update(self, document: Document, leaves: list[Leaf], optimizer: Optimizer) -> Checkpoint:
        """One optimizer step along the stored gradients of these leaves."""
        gradients = {
            leaf.key: gradient
            for leaf in leaves
            if (gradient := leaf_gradient(document, leaf)) is not None
        }
        if not gradients:
            raise GraphError("No weight has a gradient to follow. Run forward and backward first.")
        leaves = [leaf for leaf in leaves if leaf.key in gradients]
        variables = {leaf.key: Variable(("gradient", leaf.key), leaf.type) for leaf in leaves}
        updater = Updater(document, {"": optimizer}, leaves, capacity=1)
        if self._update is None or self._update[0] != updater.signature:
            b = Builder()
            updater.append(b, {k: b.read(v) for k, v in variables.items()}, b.constant(0, "int64"))
            program = b.finish({})
            self._update = updater.signature, load_on(self.device, program)
        executable = self._update[1]
        for leaf in leaves:
            executable.engine.write(leaf.variable, required_value(document, leaf))
            executable.engine.write(variables[leaf.key], gradients[leaf.key])
        updater.write_moments(executable.engine)
        updater.write_coefficients(executable.engine, range(1), np.ones_like)
        executable.run(check=False)  # outside of `fit`, NaN propagates
        progress = resumed_progress(document, optimizer)
        return updater.learned(executable.engine, 1, replace(progress, step=progress.step + 1))

    def _run(
        self,
        document: Document,
        feeds: Mapping[int, Array],
        mode: _Mode,
        draw: int,
        skipped: Collection[int],
    ) -> PassResult:
        inputs = input_values(document) | dict(feeds)
        skipped = frozenset(skipped)
        while True:
            compiled = self._compile(document.graph, inputs, skipped, mode)
            loaded = compiled.loaded
            for leaf in compiled.lowered.leaves.values():
                if leaf.type.dtype is None:  # it lies behind a dtype conflict
                    continue
                if (fed := inputs.get(leaf.key.node_id)) is None:
                    loaded.update(document, leaf)
                else:
                    loaded.write(leaf, fed)
            loaded.executable.engine.write(RANDOM_STATE, np.array([document.seed, draw], np.uint64))
            try:
                loaded.executable.run()
            except KernelFaultError as fault:
                origin = fault.site.origin
                if origin is None or origin.path[0] in compiled.needed:
                    raise
                skipped |= {origin.path[0]}  # a loose node only goes without a value
            else:
                return compiled.result()

    @collection_paused()
    def _compile(
        self,
        graph: GraphModel,
        inputs: Mapping[int, Array],
        skipped: frozenset[int],
        mode: _Mode,
    ) -> _Compiled:
        training, backward, is_lenient = mode
        types = {node_id: array_type(array) for node_id, array in inputs.items()}
        signature = graph, graph.revision, types, skipped, training
        kept = self._surveys if is_lenient else self._passes
        if backward in kept and kept[backward].signature == signature:
            return kept[backward]
        needed = set() if is_lenient else _needed_nodes(graph) - graph.descendants(skipped)
        unset = [node for node in graph.of_type("Input") if node.id not in inputs]
        for node in unset:
            if node.id in needed:
                raise unset_input(node.name)
        runnable = graph.nodes.keys() - graph.descendants(skipped | {node.id for node in unset})
        feeder = Feeder(types, to_run=True, fuses=True, has_lone_row=self._has_lone_row)
        lowered = lower(graph, feeder, training=training, only=runnable)
        lowered.require(needed)
        if lowered.problems:  # all loose; lowering without them leaves no trace of them
            runnable -= graph.descendants(lowered.problems)
            lowered = lower(graph, feeder, training=training, only=runnable)
        numbers = lift_numbers(graph, lowered.builder.ops)
        shown = _to_show(graph, lowered, backward and (not is_lenient or _has_ends(graph, lowered)))
        trees = [tree for table in shown.values() for tree in table.values()]
        values = list({v: None for tree in trees for v in flatten(tree) if v is not None})
        program = lowered.builder.finish(dict(enumerate(values)))
        earlier = kept.pop(backward, None)  # an interrupt must not leave it with other numbers
        if earlier is not None and are_alike(earlier.loaded.program, program):
            loaded = earlier.loaded
        else:
            loaded = _Loaded(program, self.device)
        for variable, number in numbers.items():
            loaded.executable.engine.write(variable, number)
        kept[backward] = _Compiled(signature, loaded, lowered, needed, shown, values)
        return kept[backward]


def _needed_nodes(graph: GraphModel) -> set[int]:
    """What the losses and Outputs depend on; with none of those, every fully wired computation."""
    ends = [node.id for node in graph.losses() + graph.of_type("Output")]
    if not ends:
        incomplete = graph.descendants(
            node.id
            for node in graph.nodes.values()
            if node.declaration is None or graph.empty_ports(node.id)
        )
        ends = [
            n for n, node in graph.nodes.items() if n not in incomplete and node.type != "Input"
        ]
    return graph.ancestors(ends)


def _to_show(graph: GraphModel, lowered: Lowered, backward: bool) -> dict[_Shown, dict[Any, Any]]:
    results = {path: r for path, r in lowered.results.items() if path not in lowered.unreadable}
    trainable = lowered.trainable_values()
    flowing: dict[Value, Value] = {}
    if backward and graph.groups():  # each weight gets what its own group's losses give it
        losses = [loss for loss in graph.losses() if (loss.id,) in lowered.results]
        for turn in take_turns(lowered, losses, graph.groups()):
            flowing = {**turn.flowing, **flowing}
    elif backward:
        ends = [value for target in _targets(graph, lowered) for value in flatten(target)]
        flowing = differentiate(lowered.builder, ends, trainable.values())
    return {
        _Shown.VALUES: results,
        _Shown.GRADIENTS: {
            path: map_tree(flowing.get, result)
            for path, result in results.items()
            if any(value in flowing for value in flatten(result))
        },
        _Shown.LEAF_GRADIENTS: {key: flowing[v] for key, v in trainable.items() if v in flowing},
        _Shown.STATISTICS: dict(lowered.statistics),
    }


def _has_ends(graph: GraphModel, lowered: Lowered) -> bool:
    """Whether all that a backward pass starts from has a value."""
    ends = graph.losses() or graph.of_type("Output")
    is_clear = bool(graph.losses()) or len(ends) == 1
    return is_clear and all((node.id,) in lowered.results for node in ends)


def _targets(graph: GraphModel, lowered: Lowered) -> list[Result]:
    targets = graph.losses() or graph.of_type("Output")
    if not graph.losses() and len(targets) != 1:
        raise GraphError(
            f"Backward needs a loss or exactly one Output, but the graph has no loss and "
            f"{len(targets)} Outputs.",
            [node.name for node in targets],
        )
    return [lowered.results[node.id,] for node in targets if (node.id,) in lowered.results]
