"""A frozen copy of a graph that computes chosen nodes from fed arrays."""

import itertools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.base.limits import require_memory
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
from gradloom.core.engine.base import Engine, Executable
from gradloom.core.engine.devices import is_worth_a_gpu, on_device, work_in
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.ir.folding import fold_scales
from gradloom.core.ir.program import Program, Value, live_ops
from gradloom.core.ir.rows import ROWS, keeps_rows_apart
from gradloom.core.ir.trees import Tree, flatten, map_tree, unflatten
from gradloom.core.ir.types import TensorType, tensor_bytes
from gradloom.core.lowering.input_binding import array_type, named_arrays
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import RANDOM_STATE, Feeder, Lowered
from gradloom.core.nodes.declaration import Result

Signature: TypeAlias = tuple[tuple[int, TensorType], ...]
"""The id of each fed Input, with the type of its array."""
Answers: TypeAlias = list[Tree[Array]]

_MAX_PLANS = 8
_MAX_PLAN_BYTES = 1 << 28
"""The working memory of all the kept plans, unless the latest takes more by itself."""

# A slice's largest tensor should stay in the cache, but each weight must serve enough rows.
_SLICE_BYTES = 1 << 21
_MIN_SLICE_ROWS = 32
# The last slice overlaps the one before it, which wastes too much of fewer.
_MIN_SLICES = 4


class _Routine(NamedTuple):
    """An executable, with the ways in and out of its memory."""

    executable: Executable
    writers: list[Callable[[Array], None]]
    readers: list[Callable[[], Tree[Array]]]
    nbytes: int
    work: int
    runs: int
    """The number for which its device was chosen."""
    redraw: Callable[[], None] | None
    """It gives a generator new noise."""

    def run(self, arrays: Iterable[Array]) -> Answers:
        if self.redraw is not None:
            self.redraw()
        for write, array in zip(self.writers, arrays):  # noqa: B905 (a keyword doubles its time)
            write(array)
        self.executable.run()
        return [read() for read in self.readers]

    def run_in_slices(self, size: int, arrays: Iterable[Array]) -> Answers:
        arrays = list(arrays)
        rows, first = len(arrays[0]), tuple(self.run([array[:size] for array in arrays]))
        parts: list[Array] = flatten(first)
        nbytes = sum(part.nbytes for part in parts) * rows // size
        require_memory(nbytes, "Returning the results of this graph")
        wholes = [np.empty((rows, *part.shape[1:]), part.dtype) for part in parts]
        for start in range(0, rows, size):
            chosen = slice(min(start, rows - size), start + size)
            if start:
                parts = flatten(tuple(self.run([array[chosen] for array in arrays])))
            for whole, part in zip(wholes, parts, strict=True):
                whole[chosen] = part
        remaining = iter(wholes)
        return [unflatten(answer, remaining) for answer in first]


class Inference:
    """A frozen graph in inference mode. It keeps its plans for the last few shapes.

    Each of the `wanted` is a node's path, and a part if it means one of its parameters.
    """

    def __init__(
        self,
        document: Document,
        wanted: Sequence[tuple[Path, str]],
        device: str,
        stand_ins: Mapping[Path, int] | None = None,
        unread: Mapping[int, TensorType] | None = None,
    ) -> None:
        """The results of the `stand_ins` are fed, under these ids, and not computed. `unread` has
        the type of a row of each Input that is then needed no more."""
        self._device = known_device(device)
        self._stand_ins, self._unread = stand_ins or {}, unread or {}
        self.document = document.without_history()
        self._graph = self.document.graph
        self._wanted = wanted
        self.needed = self._graph.ancestors(path[0] for path, _ in wanted)
        stored = input_values(self.document)
        self._stored = {n: array for n, array in stored.items() if n in self.needed}
        self._unaudited: Lowered | None = self._lower(Feeder())[0]
        self._is_trained = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._running = threading.Lock()  # a plan has one set of buffers
        self._engines: dict[str, Engine[Any]] = {}
        self._routines: dict[Signature, _Routine] = {}
        """The one that was used last comes last."""
        self._latest: tuple[Signature, Callable[[Iterable[Array]], Answers]] | None = None
        self._slice_sizes: dict[Signature, int] = {}
        self._draws = itertools.count()
        self._folds, self._is_over_budget = True, False

    def __getstate__(self) -> dict[str, Any]:
        """A copy, perhaps in another process, makes plans of its own."""
        kept = "_device", "document", "_graph", "_wanted", "needed", "_stored", "_is_trained"
        return {name: getattr(self, name) for name in (*kept, "_stand_ins", "_unread")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _unaudited=None)
        self._start_afresh()

    def require_trained(self) -> None:
        """Refuse if a trained model's answers would pass through a layer that is not trained."""
        if not self._is_trained:
            require_trained(self.document, self._unaudited or self._lower(Feeder())[0])
            self._is_trained, self._unaudited = True, None

    def feeds(self, by_name: Mapping[str, object]) -> dict[int, Array]:
        """The arrays by node id, in their Inputs' dtypes and checked against their shapes."""
        arrays = named_arrays(self._graph, by_name)
        return {n: fitted(input_leaf(self._graph.nodes[n]), array) for n, array in arrays.items()}

    def run(self, feeds: Mapping[int, Array], batches: int = 1) -> Answers:
        """Compute the wanted values.

        An Input that is not fed takes the value that it had when the graph was frozen.
        `batches` is the number of such calls in the whole job, by which `auto` chooses a device.
        """
        return self.run_as(signature_of(feeds), feeds.values(), batches)

    def run_as(self, signature: Signature, arrays: Iterable[Array], batches: int = 1) -> Answers:
        """Like `run`, for a caller who knows that the arrays have this signature."""
        with self._running:
            if self._latest is None or self._latest[0] is not signature:
                self._latest = None  # so that its memory can go first
                self._latest = signature, self._function_for(signature, batches)
            return self._latest[1](arrays)

    def release_large_plans(self) -> None:
        """Drop the latest plan too, if it takes more memory than may be kept."""
        if self._is_over_budget:
            with self._running:
                self._make_room(0)

    def _function_for(
        self, signature: Signature, batches: int
    ) -> Callable[[Iterable[Array]], Answers]:
        if signature not in self._routines and (size := self._slice_size(signature)):
            slices = batches * signature[0][1].lengths[0] // size
            return partial(self._routine(_with_rows(signature, size), slices).run_in_slices, size)
        return self._routine(signature, batches).run

    def _routine(self, signature: Signature, runs: int) -> _Routine:
        routine = self._routines.pop(signature, None)
        if routine is None or not self._suits(routine, runs):
            del routine
            self._make_room(0)
            routine = self._compile(signature, runs)
            self._make_room(routine.nbytes, 1)
        self._routines[signature] = routine
        self._is_over_budget = routine.nbytes > _MAX_PLAN_BYTES
        return routine

    def _suits(self, routine: _Routine, runs: int) -> bool:
        """Whether a job of this length would get the routine's device."""
        return self._device != "auto" or (
            is_worth_a_gpu(routine.work, runs) == is_worth_a_gpu(routine.work, routine.runs)
        )

    def _make_room(self, nbytes: int, plans: int = 0) -> None:
        routines = self._routines
        while routines and (
            len(routines) + plans > _MAX_PLANS
            or nbytes + sum(routine.nbytes for routine in routines.values()) > _MAX_PLAN_BYTES
        ):
            del routines[next(iter(routines))]
            self._latest = None

    def _lower(self, feeder: Feeder) -> tuple[Lowered, list[Result]]:
        lowered = lower(self._graph, feeder, training=False, only=self.needed)
        lowered.require(self.needed)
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

    def _types(self, signature: Signature) -> dict[int, TensorType]:
        types = {n: array_type(array) for n, array in self._stored.items()}
        for node_id, row in self._unread.items():
            types[node_id] = TensorType((signature[0][1].shape[0], *row.shape), row.dtype)
        return types | dict(signature)

    @collection_paused()
    def _compile(self, signature: Signature, runs: int) -> _Routine:
        types, fed = self._types(signature), dict(signature)
        for node in self._graph.of_type("Input"):
            if node.id in self.needed and node.id not in types:
                raise unset_input(node.name)
        lowered, results = self._lower(
            Feeder(types, to_run=True, fuses=True, stand_ins=self._stand_ins, draws_afresh=True)
        )
        values: list[Value] = flatten(tuple(results))
        program = lowered.builder.finish({v: v for v in values})
        executable = on_device(self._device, program, partial(self._load, lowered, program), runs)
        inputs = {n: lowered.leaves[LeafKey(n)].variable for n in types.keys() & self.needed}
        inputs |= {n: leaf.variable for n, leaf in lowered.stand_ins.items()}
        writers = {n: executable.writer(variable) for n, variable in inputs.items()}
        for node_id in self._stored.keys() - fed.keys() - self._unread.keys():
            writers[node_id](self._stored[node_id])
        return _Routine(
            executable,
            [writers.get(node_id, _ignore) for node_id in fed],
            [_reader(executable, result) for result in results],
            executable.plan.arena_size + sum(tensor_bytes(v.type) for v in inputs.values()),
            work_in(program),
            runs,
            self._redrawing(executable) if lowered.is_random else None,
        )

    def _redrawing(self, executable: Executable) -> Callable[[], None]:
        write, seed, draws = executable.writer(RANDOM_STATE), self.document.seed, self._draws
        return lambda: write(np.array([seed, next(draws)], np.uint64))

    def _load(self, lowered: Lowered, program: Program, fresh: Engine[Any]) -> Executable:
        weights = {leaf.variable: leaf for leaf in lowered.leaves.values() if leaf.initializer}
        program = replace(program, frozen=frozenset(weights))
        engine = self._engines.setdefault(fresh.device, fresh)

        def load(program: Program) -> Executable:
            return engine.load(program, lambda v: required_value(self.document, weights[v]))

        if self._folds and (folded := fold_scales(program)) is not None:
            executable, checked = load(folded.program), (*folded.scales, *folded.shifts)
            if all(map(executable.is_known, checked)) and folded.is_sound(
                {value: executable.reader(value)() for value in checked}
            ):
                return executable
            del executable
            self._folds = False
        return load(program)

    def _slice_size(self, signature: Signature) -> int:
        """The rows in each slice of a large batch, or 0 to run it whole."""
        lengths = {tensor.lengths[0] if tensor.rank else 0 for _, tensor in signature}
        if self._stand_ins:
            return 0
        if len(lengths) != 1 or (rows := lengths.pop()) < _MIN_SLICES * _MIN_SLICE_ROWS:
            return 0
        general = _with_rows(signature, ROWS)
        if general not in self._slice_sizes:
            if len(self._slice_sizes) >= _MAX_PLANS:
                self._slice_sizes.clear()
            self._slice_sizes[general] = self._rows_for_the_cache(general)
        size = self._slice_sizes[general]
        return size if rows >= _MIN_SLICES * size else 0

    def _rows_for_the_cache(self, general: Signature) -> int:
        """A power of two, or 0 unless the rows are provably independent."""
        declared = (self._graph.nodes[node_id].settings["shape"] for node_id, _ in general)
        if not all(shape and isinstance(shape[0], str) for shape in declared):
            return 0
        try:
            lowered, results = self._lower(
                Feeder(self._types(general), is_final=True, draws_afresh=True)
            )
        except GraphError:  # such as a Reshape that fits only the whole batch
            return 0
        values: list[Value] = flatten(tuple(results))
        ops = live_ops(lowered.builder.ops, values)
        if (
            lowered.is_random
            or not values
            or any(value.shape[:1] != (ROWS,) for value in values)
            or any(
                leaf.initializer and not leaf.type.is_concrete for leaf in lowered.leaves.values()
            )
            or not keeps_rows_apart(ops)
        ):
            return 0
        row_bytes = max(tensor_bytes(v.type) for op in ops for v in op.results if ROWS in v.shape)
        return 1 << max(_SLICE_BYTES // max(row_bytes, 1), _MIN_SLICE_ROWS).bit_length() - 1


def signature_of(feeds: Mapping[int, Array]) -> Signature:
    return tuple((node_id, array_type(array)) for node_id, array in feeds.items())


def _with_rows(signature: Signature, rows: int | str) -> Signature:
    return tuple((n, TensorType((rows, *t.shape[1:]), t.dtype)) for n, t in signature)


def _reader(executable: Executable, result: Result) -> Callable[[], Tree[Array]]:
    if not isinstance(result, tuple):
        return executable.reader(result)
    readers = map_tree(executable.reader, result)
    return lambda: map_tree(lambda read: read(), readers)


def _ignore(array: Array) -> None:
    """The writer for an Input that nothing needs."""
