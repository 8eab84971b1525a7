"""Builds the program for one step: gather a batch, find the loss, log it, and maybe update.

A cursor on the device counts the steps of a run. It picks each step's rows and coefficients from
tables, and the row of the logs to fill, so that many steps need no help from the host.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from operator import add

from gradloom.core.base.dtypes import Array
from gradloom.core.document.sources import Augmentation
from gradloom.core.graph.generators import find_gan
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.storage import Assign, AssignRow, Variable
from gradloom.core.ir.program import Program, Value
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import RANDOM_STATE, Feeder, Leaf
from gradloom.core.nodes.declaration import BatchMetric, NodeBuilder
from gradloom.core.tasks import ACCURACY, METRICS, RMSE
from gradloom.core.training.steps.answer_tables import Comparison, compared_values, store_answers
from gradloom.core.training.steps.augmentation import augment
from gradloom.core.training.steps.data_variables import DataVariable
from gradloom.core.training.steps.inferred_scores import Codings, mean_score
from gradloom.core.training.steps.probes import Probes, Watch, sum_of_squares
from gradloom.core.training.steps.turns import Turn, take_turns
from gradloom.core.training.steps.updates import Updater

CURSOR = Variable("cursor", TensorType((), "int64"))


class StepTables:
    """The variables through which the host and a run of up to `capacity` steps talk."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.losses = Variable("losses", TensorType((capacity,), "float64"))
        self.scores = Variable("scores", TensorType((capacity,), "float64"))

    def term(self, name: str) -> Variable:
        """Where training logs one of several losses, or a group's."""
        return Variable(("loss term", name), self.losses.type)

    def rows(self, batch_size: int) -> Variable:
        return Variable("rows", TensorType((self.capacity, batch_size), "int64"))


class BatchFeeder(Feeder):
    """Feeds Inputs with rows of the data, and the rest with their stored values."""

    def __init__(
        self,
        data: Mapping[int, DataVariable],
        stored: Mapping[int, TensorType],
        rows: Variable,
        augmented: Mapping[int, Augmentation] | None = None,
        stand_ins: Mapping[Path, int] | None = None,
    ) -> None:
        batch_size = rows.type.shape[1]
        batches = {
            node_id: TensorType((batch_size, *variable.type.shape[1:]), variable.type.dtype)
            for node_id, variable in data.items()
        }
        super().__init__({**stored, **batches}, to_run=True, fuses=True, stand_ins=stand_ins)
        self._data = data
        self._rows_table = rows
        self._rows: Value | None = None
        self._augmented = augmented or {}
        self._key: Value | None = None

    def build(self, b: NodeBuilder, leaf: Leaf) -> Value:
        if leaf.key.node_id not in self._data:
            return super().build(b, leaf)
        if self._rows is None:
            self._rows = b.gather(b.read(self._rows_table), b.read(CURSOR))
        batch = self._data[leaf.key.node_id].batch(b, self._rows)
        augmentation = self._augmented.get(leaf.key.node_id)
        if not (augmentation and b.training):
            return batch
        if self._key is None:  # one for all Inputs, so that a target moves with its picture
            self._key = b.random_key()
        return augment(b, batch, augmentation, self._key)


def scored_loss(graph: GraphModel) -> tuple[NodeRecord, BatchMetric] | None:
    """The first loss that has a metric. A GAN has none: its losses score the contest."""
    for loss in () if find_gan(graph) else graph.losses():
        if loss.declaration is not None and loss.declaration.metric is not None:
            return loss, loss.declaration.metric
    return None


class StepProgram:
    """Builds one step's program, which `finish` can end in several ways."""

    def __init__(
        self,
        graph: GraphModel,
        feeder: BatchFeeder,
        tables: StepTables,
        training: bool,
        units: Mapping[int, Array] | None = None,
        compared: Comparison | None = None,
        stores_answers: bool = False,
        codings: Codings = (),
        groups: Sequence[str] = (),
    ) -> None:
        """`codings` let a loss without a metric of its own be scored by what is `compared`.

        `groups` are the graph's optimizer groups, in the order of their turns.
        """
        loss_ids = [loss.id for loss in graph.losses()]
        is_read = stores_answers or codings
        wanted = [*loss_ids, compared.prediction] if compared and is_read else loss_ids
        self.lowered = lowered = lower(graph, feeder, training=training, only=wanted)
        lowered.require(graph.ancestors(loss_ids))
        self._b = b = lowered.builder
        self._cursor = b.read(CURSOR)
        self.turns = list(take_turns(lowered, graph.losses(), groups)) if training else []
        self.gradients = {key: g for turn in self.turns for key, g in turn.gradients.items()}
        self.groups = {key: turn.group for turn in self.turns for key in turn.gradients}
        """That of each weight that trains."""
        in_turn = {n: loss for turn in self.turns for n, loss in turn.losses.items()}
        self.losses = [in_turn.get(node_id) or lowered.tensor(node_id) for node_id in loss_ids]
        by_id = {n: b.cast(loss, "float64") for n, loss in zip(loss_ids, self.losses, strict=True)}
        b.emit_all(AssignRow(tables.losses), self._cursor, reduce(add, by_id.values()))
        self.term_tables: dict[str, Variable] = {}
        """By group if there are several, and else by node name. A lone loss needs none."""
        if len(self.turns) > 1:
            terms = {
                turn.group: reduce(add, [by_id[n] for n in turn.losses]) for turn in self.turns
            }
        else:
            terms = {graph.nodes[node_id].name: term for node_id, term in by_id.items()}
        if training and len(terms) > 1:
            for name, term in terms.items():
                self.term_tables[name] = table = tables.term(name)
                b.emit_all(AssignRow(table), self._cursor, term)
        self.metric: str | None = None
        """The name of the one whose mean each step logs."""
        if (scored := scored_loss(graph)) is not None:
            loss, metric = scored
            self.metric = metric.name
            operands = [lowered.tensor(parent) for parent in graph.parents(loss.id)]
            renewed = next((turn.renewed for turn in self.turns if loss.id in turn.losses), {})
            operands = [renewed.get(operand, operand) for operand in operands]
            sizes = (units or {}).get(graph.parents(loss.id)[-1])
            if not METRICS[metric.name].scores_classes and sizes is not None:
                factors = b.constant(sizes.squeeze() if sizes.size == 1 else sizes, "float64")
                operands = [b.cast(operand, "float64") * factors for operand in operands]
            score = metric.mean_score(b, *operands, **lowered.settings_of(loss))
            b.emit_all(AssignRow(tables.scores), self._cursor, b.cast(score, "float64"))
        elif compared and codings and (found := compared_values(graph, lowered, compared)):
            prediction, target, form = found
            if (coding := dict(codings).get(form)) is not None:
                self.metric = (ACCURACY if coding.has_classes else RMSE).name
                sizes = (units or {}).get(compared.target)
                score = mean_score(b, prediction, target, coding, sizes)
                b.emit_all(AssignRow(tables.scores), self._cursor, b.cast(score, "float64"))
        self.answer_tables = None
        if compared and stores_answers:
            capacity = tables.capacity
            self.answer_tables = store_answers(graph, lowered, compared, self._cursor, capacity)

    def finish(
        self,
        updater: Updater | None = None,
        clip_norm: float | None = None,
        watch: Watch = Watch.NONE,
    ) -> Program:
        """The program, with the update if there is an updater. Its outputs are the probes."""
        b, built = self._b, self._b.ops
        with b.writing_to([]) as ops:
            start, outputs = 0, dict[Hashable, Value]()
            for turn in self.turns:
                end = len(built) if turn is self.turns[-1] else turn.end  # the logs come first
                ops += built[start:end]
                start, probes = end, Probes(self.lowered, turn.flowing, turn.renewed, watch)
                probes.before()
                if updater is not None:
                    self.update(turn, updater, clip_norm)
                    probes.after()
                outputs = probes.outputs | outputs
            ops += built[start:]
            if updater is not None:
                self.lowered.assign_statistics()
                if self.lowered.is_random:
                    next_state = b.read(RANDOM_STATE) + b.constant([0, 1], "uint64")
                    b.emit_all(Assign(RANDOM_STATE), next_state)
            b.emit_all(Assign(CURSOR), self._cursor + 1)
            return b.finish(outputs)

    def update(self, turn: Turn, updater: Updater, clip_norm: float | None) -> None:
        """Emit the optimizer's step that ends a turn."""
        b, gradients = self._b, turn.gradients
        if clip_norm is not None and gradients:
            norm = b.apply("sqrt", reduce(add, [sum_of_squares(b, g) for g in gradients.values()]))
            scale = b.apply("minimum", clip_norm / (norm + 1e-6), 1)
            gradients = {key: g * b.cast(scale, g.dtype) for key, g in gradients.items()}
        updater.append(b, gradients, self._cursor)
