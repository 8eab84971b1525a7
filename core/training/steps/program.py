"""Builds the program for one step: gather a batch, find the loss, log it, and maybe update.

A cursor on the device counts the steps of a run. It picks each step's rows and coefficients from
tables, and the row of the logs to fill, so that many steps need no help from the host.
"""

from collections.abc import Mapping
from functools import reduce
from operator import add

from gradloom.core.base.dtypes import Array
from gradloom.core.document.sources import Augmentation
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.differentiate import differentiate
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
from gradloom.core.training.steps.updates import Updater

CURSOR = Variable("cursor", TensorType((), "int64"))


class StepTables:
    """The variables through which the host and a run of up to `capacity` steps talk."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.losses = Variable("losses", TensorType((capacity,), "float64"))
        self.scores = Variable("scores", TensorType((capacity,), "float64"))

    def term(self, loss_id: int) -> Variable:
        """Where training logs one of several losses."""
        return Variable(("loss term", loss_id), self.losses.type)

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
    """The first loss that has a metric."""
    for loss in graph.losses():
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
    ) -> None:
        """`codings` let a loss without a metric of its own be scored by what is `compared`."""
        loss_ids = [loss.id for loss in graph.losses()]
        is_read = stores_answers or codings
        wanted = [*loss_ids, compared.prediction] if compared and is_read else loss_ids
        self.lowered = lowered = lower(graph, feeder, training=training, only=wanted)
        lowered.require(graph.ancestors(loss_ids))
        self._b = b = lowered.builder
        self._cursor = b.read(CURSOR)
        self.losses = losses = [lowered.tensor(node_id) for node_id in loss_ids]
        self.gradients: dict[LeafKey, Value] = {}
        self._flowing: dict[Value, Value] = {}
        if training:
            trainable = lowered.trainable_values()
            self._flowing = flowing = differentiate(b, losses, trainable.values())
            self.gradients = {key: flowing[v] for key, v in trainable.items() if v in flowing}
        terms = [b.cast(loss, "float64") for loss in losses]
        b.emit_all(AssignRow(tables.losses), self._cursor, reduce(add, terms))
        self.term_tables: dict[str, Variable] = {}
        """By node name. A lone loss needs none."""
        if training and len(terms) > 1:
            for node, term in zip(graph.losses(), terms, strict=True):
                self.term_tables[node.name] = table = tables.term(node.id)
                b.emit_all(AssignRow(table), self._cursor, term)
        self.metric: str | None = None
        """The name of the one whose mean each step logs."""
        if (scored := scored_loss(graph)) is not None:
            loss, metric = scored
            self.metric = metric.name
            operands = [lowered.tensor(parent) for parent in graph.parents(loss.id)]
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
        with self._b.writing_to(list(self._b.ops)):
            return self._finished(updater, clip_norm, watch)

    def _finished(self, updater: Updater | None, clip_norm: float | None, watch: Watch) -> Program:
        b, probes = self._b, Probes(self.lowered, self._flowing, watch)
        probes.before()
        if updater is not None:
            gradients = self.gradients
            if clip_norm is not None:
                norm = b.apply(
                    "sqrt", reduce(add, [sum_of_squares(b, g) for g in gradients.values()])
                )
                scale = b.apply("minimum", clip_norm / (norm + 1e-6), 1)
                gradients = {key: g * b.cast(scale, g.dtype) for key, g in gradients.items()}
            updater.append(b, gradients, self._cursor)
            probes.after()
            self.lowered.assign_statistics()
            if self.lowered.is_random:
                b.emit_all(
                    Assign(RANDOM_STATE), b.read(RANDOM_STATE) + b.constant([0, 1], "uint64")
                )
        b.emit_all(Assign(CURSOR), self._cursor + 1)
        return b.finish(probes.outputs)
