"""A frozen copy of a graph that computes chosen nodes from fed arrays."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import (
    fitted,
    input_leaf,
    input_values,
    required_value,
    unset_input,
)
from gradloom.core.document.state import known_device
from gradloom.core.document.untrained import require_trained
from gradloom.core.engine.base import Executable
from gradloom.core.engine.devices import open_engine
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.ir.trees import Tree, flatten, map_tree
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import array_type, named_arrays
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Lowered
from gradloom.core.nodes.declaration import Result
from gradloom.core.training.input_ranges import input_warnings


class Inference:
    """A frozen graph in inference mode.

    Each of the `wanted` is a node's path, and a part if it means one of its parameters.
    """

    def __init__(self, document: Document, wanted: Sequence[tuple[Path, str]], device: str) -> None:
        self._device = known_device(device)
        self._document = document.copy()
        self._graph = self._document.graph
        self._wanted = wanted
        self._needed = self._graph.ancestors(path[0] for path, _ in wanted)
        self._stored = input_values(self._document)
        self._lower(Feeder())
        self._compiled: tuple[dict[int, TensorType], Lowered, list[Result], Executable] | None = (
            None
        )
        self._running = threading.Lock()  # every run uses the one executable's buffers

    def __getstate__(self) -> dict[str, Any]:
        """A copy, perhaps in another process, compiles an executable of its own."""
        return vars(self) | {"_compiled": None, "_running": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _running=threading.Lock())

    def require_trained(self) -> None:
        """Refuse if a trained model's answers would pass through a layer that is not trained."""
        require_trained(self._document, self._lower(Feeder())[0])

    def warnings(self, feeds: Mapping[int, Array]) -> list[str]:
        """Warnings on fed arrays that are unlike those of training."""
        return input_warnings(self._document, {n: a for n, a in feeds.items() if n in self._needed})

    def feeds(self, by_name: Mapping[str, object]) -> dict[int, Array]:
        """The arrays by node id, in their Inputs' dtypes and checked against their shapes."""
        arrays = named_arrays(self._graph, by_name)
        return {n: fitted(input_leaf(self._graph.nodes[n]), array) for n, array in arrays.items()}

    def run(self, feeds: Mapping[int, Array]) -> list[Tree[Array]]:
        """Compute the wanted values.

        An Input that is not fed takes the value that it had when the graph was frozen.
        """
        inputs = {n: array for n, array in self._stored.items() if n in self._needed} | dict(feeds)
        for node in self._graph.of_type("Input"):
            if node.id in self._needed and node.id not in inputs:
                raise unset_input(node.name)
        types = {node_id: array_type(array) for node_id, array in inputs.items()}
        with self._running:
            if self._compiled is None or self._compiled[0] != types:
                self._compiled = types, *self._compile(types)
            _, lowered, results, executable = self._compiled
            for node_id in inputs.keys() & self._needed:
                executable.engine.write(lowered.leaves[LeafKey(node_id)].variable, inputs[node_id])
            executable.run()
            arrays = executable.outputs()
        return [map_tree(arrays.__getitem__, result) for result in results]

    def _lower(self, feeder: Feeder) -> tuple[Lowered, list[Result]]:
        lowered = lower(self._graph, feeder, training=False, only=self._needed)
        lowered.require(self._needed)
        results: list[Result] = []
        for path, part in self._wanted:
            if part:
                results.append(lowered.leaf_values[lowered.leaves_at[path][part].key])
            elif path in lowered.results and path not in lowered.unreadable:
                results.append(lowered.results[path])
            else:
                name = self._graph.name_of(path)
                reason = "it is inside a While, or its subgraph's Outputs do not need it"
                raise GraphError(f"'{name}' has no one value to return: {reason}.", [name])
        return lowered, results

    def _compile(self, types: Mapping[int, TensorType]) -> tuple[Lowered, list[Result], Executable]:
        lowered, results = self._lower(Feeder(types, to_run=True, fuses=True))
        program = lowered.builder.finish({v: v for result in results for v in flatten(result)})
        engine = open_engine(self._device, program)
        weights = [
            leaf
            for leaf in lowered.leaves.values()
            if leaf.initializer is not None and leaf.type.dtype is not None
        ]
        for leaf in weights:
            engine.write(leaf.variable, required_value(self._document, leaf))
        frozen = frozenset(leaf.variable for leaf in weights)
        return lowered, results, engine.load(replace(program, frozen=frozen))
