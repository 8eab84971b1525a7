"""Runs a language model for the token that follows a text, with few plans for all lengths."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.analysis.index import ProgramIndex
from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.base.errors import GraphError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.base.mapped import release_pages
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import required_value
from gradloom.core.document.state import known_device
from gradloom.core.engine.base import Engine, Executable
from gradloom.core.engine.devices import on_device
from gradloom.core.generation.attention_rows import attention_rows
from gradloom.core.generation.kv_cache import fill_caches, one_step
from gradloom.core.generation.language import language_ends
from gradloom.core.graph.keys import LeafKey
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.indexing import Gather, Iota
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Op, Program, Value, live_ops
from gradloom.core.ir.types import TensorType, format_shape
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Leaf

_TOKEN = Variable("newest token", TensorType((), "int64"))
_PLACE = Variable("newest token's place", TensorType((), "int64"))
_LOGITS = "logits"

_SHORTEST_WINDOW = 32
"""Windows double from this length, so that a long context needs few plans."""
_MOST_SINGLE_STEPS = 4
"""More tokens than this are quicker to read as one window."""


class _Window(NamedTuple):
    """The model as primitives, for one row of so many tokens."""

    builder: Builder
    ops: Sequence[Op]
    fed: Variable
    tokens: Value
    logits: Value
    weights: list[Leaf]


class NextToken:
    """A language model in inference mode. It reads the last `context` tokens of any text.

    A transformer has a key-value cache, so that a text which continues the one before costs only
    its new tokens. Any other model reads a whole window, padded at its end, for each token.
    """

    def __init__(self, document: Document, steps: int, device: str = "cpu", runs: int = 1) -> None:
        """`steps` is the length that it trains on. By `runs`, `auto` chooses a device."""
        self._document = document
        self._input, self._output = language_ends(document.graph)
        declared = self._input.settings["shape"][1]
        self._is_fixed = isinstance(declared, int)
        self.context: int = declared if self._is_fixed else self._longest_text(steps)
        self.layers: list[str] = []
        """The names of the attentions, once it has run."""
        whole = self._window(self.context)
        self.size = whole.logits.type.lengths[2]
        """Of the vocabulary."""
        self._weights = whole.weights
        self._held: dict[Variable, Array] = {}
        self._windows: dict[int, tuple[Executable, Variable]] = {}
        self._cached: list[int] = []
        """The tokens whose keys and values are in the caches."""
        self._caches: list[Variable] = []
        self._stepper: Executable | None = None
        self._latest: tuple[Executable, list[int]] | None = None
        """What ran last, and for which tokens."""
        program = self._step_program(whole) if self.context > 1 else None
        work = program or Program(whole.ops, {})
        on_device(known_device(device), work, lambda engine: self._start(engine, program), runs)

    @property
    def has_cache(self) -> bool:
        return self._stepper is not None

    def follow(self, document: Document) -> None:
        """Take the weights of a document with the same graph."""
        self._document, self._cached, self._latest = document, [], None
        for cache in self._caches:
            self._engine.clear(cache)
        for leaf in self._weights:
            # Stored arrays are never changed in place.
            if (array := required_value(document, leaf)) is not self._held.get(leaf.variable):
                self._engine.write(leaf.variable, array)
                self._held[leaf.variable] = array
                release_pages(array)

    def logits(self, text: Sequence[int]) -> Array:
        """The scores of every token that could follow. The text needs at least one token."""
        tokens = list(text[-self.context :])
        if self._latest is None or self._latest[1] != tokens:
            self._latest = None
            if self._stepper is None:
                self._engine.write(_PLACE, np.array(len(tokens) - 1))
                self._latest = self._read_window(tokens), tokens
            else:
                self._step_through(self._stepper, tokens)
                self._latest = self._stepper, tokens
        return self._latest[0].reader(_LOGITS)().astype(np.float32, copy=False).reshape(-1)

    def attention(self) -> list[Array]:
        """For each of the `layers`, the weights behind the last `logits`, as (heads, tokens)."""
        assert self._latest is not None
        executable, count = self._latest[0], len(self._latest[1])
        rows = [executable.reader(layer)() for layer in range(len(self.layers))]
        if self.has_cache:
            return [np.hstack([row[:, : count - 1], row[:, -1:]]) for row in rows]
        return [row[:, :count].astype(np.float32) for row in rows]

    def sees_later_tokens(self) -> bool:
        """Whether the first token's logits change with the second token, as without a mask."""
        if self.has_cache or self.context < 2:
            return False
        self._latest = None
        self._engine.write(_PLACE, np.array(0))
        one, other = (self._read_window([0, n]).reader(_LOGITS)() for n in (0, self.size - 1))
        return not np.allclose(one.astype(float), other.astype(float), 1e-4, 1e-6, equal_nan=True)

    def _start(self, engine: Engine[Any], step: Program | None) -> None:
        self._engine, self._held = engine, {}
        self.follow(self._document)
        self._stepper = None if step is None else engine.load(step)

    def _step_through(self, stepper: Executable, tokens: list[int]) -> None:
        pairs = zip(self._cached, tokens[:-1], strict=False)
        known = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        self._cached = []  # until they are whole again, as Ctrl-C may come at any time
        if len(tokens) - known > _MOST_SINGLE_STEPS:
            known = len(tokens) - 1
            if self._caches:
                self._read_window(tokens[:known])
        for place in range(known, len(tokens)):
            self._engine.write(_TOKEN, np.array(tokens[place]))
            self._engine.write(_PLACE, np.array(place))
            stepper.run()
        self._cached = tokens

    def _read_window(self, tokens: list[int]) -> Executable:
        doubled = max(1 << (len(tokens) - 1).bit_length(), _SHORTEST_WINDOW)
        length = self.context if self._is_fixed else min(doubled, self.context)
        if length not in self._windows:
            if (window := self._same_model(length)) is None:
                self._is_fixed = True
                return self._read_window(tokens)
            self._windows[length] = self._engine.load(self._window_program(window)), window.fed
        executable, fed = self._windows[length]
        self._engine.write(fed, np.pad(tokens, (0, length - len(tokens)), mode="edge")[None])
        executable.run()
        return executable

    def _same_model(self, length: int) -> _Window | None:
        """None if a shorter window does not fit, as with a Parameter that holds the positions."""
        try:
            window = self._window(length)
        except GraphError:
            return None
        return window if all(leaf.variable in self._held for leaf in window.weights) else None

    def _step_program(self, window: _Window) -> Program | None:
        b = window.builder
        step = one_step(b, window.ops, window.tokens, window.logits, b.read(_TOKEN), b.read(_PLACE))
        if step is None:
            return None
        self._caches = step.caches
        return self._answering(b, step.logits, step.attention)

    def _window_program(self, window: _Window) -> Program:
        b = window.builder
        if self.has_cache:
            fill_caches(b, window.ops, self._caches)
            return self._frozen(b.finish({}))
        place = b.read(_PLACE)
        logits = b.gather(window.logits, place, 1)
        return self._answering(b, logits, attention_rows(b, window.ops, window.tokens, place))

    def _answering(self, b: Builder, logits: Value, attention: Mapping[Op, Value]) -> Program:
        self.layers = [op.origin.name if op.origin else "attention" for op in attention]
        return self._frozen(b.finish({_LOGITS: logits, **dict(enumerate(attention.values()))}))

    def _frozen(self, program: Program) -> Program:
        return replace(program, frozen=frozenset(leaf.variable for leaf in self._weights))

    @collection_paused()
    def _window(self, length: int) -> _Window:
        graph, node, output = self._document.graph, self._input, self._output
        feeder = Feeder(
            {node.id: TensorType((1, length), node.settings["dtype"] or "int64")},
            to_run=True,
            fuses=True,
        )
        lowered = lower(graph, feeder, training=False, only=[output.id])
        lowered.require(graph.ancestors([output.id]))
        logits = lowered.results[output.id,]
        is_tensor = isinstance(logits, Value) and logits.dtype in FLOATS and logits.rank == 3
        if not isinstance(logits, Value) or not is_tensor or logits.shape[:2] != (1, length):
            given = format_shape(logits.shape) if isinstance(logits, Value) else "a tuple"
            raise GraphError(
                f"To write text, '{output.name}' must score every token of the vocabulary at each "
                f"step, as (batch, steps, vocabulary). For {length} tokens it gives {given}.",
                [output.name],
            )
        logits = _before_softmax(lowered.builder.ops, logits)
        key = LeafKey(node.id)
        return _Window(
            lowered.builder,
            live_ops(lowered.builder.ops, [logits]),
            lowered.leaves[key].variable,
            lowered.leaf_values[key],
            logits,
            [leaf for leaf in lowered.leaves.values() if leaf.key != key],
        )

    def _longest_text(self, steps: int) -> int:
        """A pretrained model knows all the positions in its table, and others only `steps`."""
        index = ProgramIndex(self._window(steps).ops)
        tables = [
            op.operands[0].type.lengths[op.primitive.axis]
            for op in index.ops
            if isinstance(op.primitive, Gather)
            and (maker := index.maker(op.operands[1]))
            and isinstance(maker.primitive, Iota)
            and maker.result.type.size == steps
        ]
        is_imported = any(key.is_start for key in self._document.values)
        return min(tables, default=steps) if is_imported else min([steps, *tables])


def _before_softmax(ops: Sequence[Op], output: Value) -> Value:
    """The logits, if the output has made probabilities of them."""
    index = ProgramIndex(ops)
    maker = index.producer[index.original(output)]
    return maker.operands[0] if maker.primitive == Softmax() else output
