"""Makes a model of a generator alone: its noise is an Input, and its samples have the data's units.

Sampling and the exports all run this one model, so they agree.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array, working_dtype
from gradloom.core.base.errors import GraphError
from gradloom.core.data import Dataset
from gradloom.core.data.encoders import Encoder, Standardizer
from gradloom.core.data.encoding import FEATURES, compact, unit_sizes, unscaled
from gradloom.core.data.selection import select_for
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values, required_value
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.edits.fragments import free_name
from gradloom.core.edits.grouping import add_wired, ungroup
from gradloom.core.graph.flat import FlatGraph
from gradloom.core.graph.generators import Generator, find_generator
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.ordering import closure
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Shape, TensorType, format_shape, product
from gradloom.core.lowering.input_binding import array_type, row_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder

_NOISE_NAMES = {False: "noise", True: "uniform noise"}
"""By whether it is uniform."""
_TELLING_ROWS = 256
_UNDOING = {
    "ScalarAdd": "ScalarSub",
    "ScalarSub": "ScalarAdd",
    "ScalarMul": "ScalarDiv",
    "ScalarDiv": "ScalarMul",
}


class TrainingData(NamedTuple):
    """What a generator learns from. It settles what the Inputs and the document leave open."""

    arrays: Mapping[int, Array] = {}
    """By Input."""
    fitted: Preprocessing | None = None

    @classmethod
    def of(cls, dataset: Dataset | None, graph: GraphModel) -> "TrainingData":
        return cls() if dataset is None else cls(dataset.arrays(graph), dataset.preprocessing)


@dataclass(frozen=True, eq=False)
class GeneratorModel:
    """A document whose first Output gives samples."""

    document: Document
    kind: str
    latents: dict[int, TensorType]
    """The nodes to feed with noise, by id."""
    uniform: frozenset[int]
    encoders: Sequence[Encoder]
    """Of the columns that a sample consists of, if it is like a row of a file."""
    real: int | None
    """The id that the Input of the real examples has in the whole graph."""
    has_untied: bool
    """Whether a block that shared its weights had to be opened, so that they are now copies."""

    @property
    def conditions(self) -> list[int]:
        """The Inputs that the samples depend on besides noise, such as a class label."""
        graph = self.document.graph
        needed = _needed(graph, graph.of_type("Output")[0].id, set(self.latents))
        return [n.id for n in graph.of_type("Input") if n.id in needed - self.latents.keys()]

    @property
    def description(self) -> str:
        """What it takes and gives, for whoever is handed an export."""
        nodes = self.document.graph.nodes
        taken = [
            f"'{nodes[n].name}' of shape {format_shape(latent.shape)}, "
            + ("uniform from 0 to 1" if n in self.uniform else "standard normal")
            for n, latent in self.latents.items()
        ]
        taken += [f"'{nodes[n].name}' as the graph gets it" for n in self.conditions]
        units = " in the data's own units" * bool(self.encoders)
        scores = " A category has a score for each label." * any(e.classes for e in self.encoders)
        part = "decoder" if self.kind == "VAE" else "generator"
        return f"The {part} takes {', and '.join(taken)}, and gives samples{units}.{scores}"


def no_generator(graph: GraphModel) -> GraphError:
    """Why a graph cannot be sampled."""
    fed, losses = input_feeds(graph), graph.losses()
    seen = {fed[n] for n in graph.ancestors(loss.id for loss in losses) if n in fed}
    if losses and seen == {FEATURES} and any(len(graph.parents(n.id)) == 2 for n in losses):
        return GraphError(
            "This is a plain autoencoder. Nothing keeps its codes near a known distribution, so "
            "random ones would decode to nonsense. A VAE can be sampled: see the example 'vae'."
        )
    return GraphError(
        "This model answers for its inputs, and makes nothing from noise. Only a VAE or a GAN can "
        "be sampled: see the examples 'vae' and 'gan'."
    )


def with_samples_output(document: Document, data: TrainingData) -> GeneratorModel:
    """A copy that still trains as the document does, but has one Output, of finished samples.

    Its latents are top-level nodes.
    """
    copy = document.without_history()
    graph, types = copy.graph, _input_types(document, data)
    found, has_untied = _lift(copy, types)
    latents, sample = [path[0] for path in found.latents], found.flat.at_top[found.sample]
    real = None if found.real is None else found.real[0]
    wanted = {sample, *latents, *([] if real is None else [real])}
    lowered = lower(graph, Feeder(types), training=False, only=wanted)
    lowered.require(graph.ancestors(wanted))
    value = lowered.results[sample,]
    if not isinstance(value, Value) or not value.rank:
        raise GraphError(f"'{graph.nodes[sample].name}' does not give one sample for each row.")
    row = value.shape[1:] if real is None else lowered.tensor(real).shape[1:]
    if found.kind == "VAE" and real is not None and real not in graph.ancestors(latents):
        encoded = (n.id for n in graph.of_type("Input") if n.id in graph.ancestors(latents))
        if all(product(lowered.tensor(n).shape[1:]) != product(row) for n in encoded):
            raise no_generator(graph)  # a noisy bottleneck on the way to a target
    encoders: Sequence[Encoder] = ()
    if product(row) == product(value.shape[1:]):
        fitted = document.kept_preprocessing or data.fitted
        encoders = _encoders(graph, fitted or document.preprocessing, real, row)
        sample = _finished(graph, found, sample, value.type, row, encoders)
    copy.remove_nodes([output.id for output in graph.of_type("Output")])
    add_wired(graph, "Output", "samples", [sample])
    for node_id, fed in types.items():
        shape = (*graph.nodes[node_id].settings["shape"][:1], *fed.shape[1:])
        graph.set_settings(node_id, {"shape": shape, "dtype": fed.dtype})
    drawn = {n: lowered.tensor(n).type for n in latents}
    fed_noise = ((n, data.arrays[n][:_TELLING_ROWS]) for n in latents if n in data.arrays)
    shares = [n for n, rows in fed_noise if rows.min() >= 0 and rows.max() <= 1]
    uniform = frozenset([*(path[0] for path in found.uniform), *shares])
    for node_id in latents if found.starts_from_noise else ():
        taken = graph.nodes.by_name.keys() - {graph.nodes[node_id].name}
        graph.rename(node_id, free_name(_NOISE_NAMES[node_id in uniform], taken))
    return GeneratorModel(copy, found.kind, drawn, uniform, encoders, real, has_untied)


def extract_generator(document: Document, data: TrainingData) -> GeneratorModel:
    """The generator alone, with an Input for each latent, and any batch size if it can have one."""
    whole = with_samples_output(document, data)
    copy = whole.document
    graph, output = copy.graph, copy.graph.of_type("Output")[0].id
    _own_tied_weights(copy, output, set(whole.latents))
    needed = _needed(graph, output, set(whole.latents)) - whole.latents.keys()
    onward = {n: graph.edges.out_of(n) for n in whole.latents}
    copy.remove_nodes(graph.nodes.keys() - needed)
    copy.data_source = copy.preprocessing = None
    latents, uniform = {}, set()
    for old, latent in whole.latents.items():
        if not latent.rank or not TensorType(latent.shape[1:], None).is_concrete:
            raise GraphError(
                f"The noise has the shape {format_shape(latent.shape)}. To be sampled it needs a "
                "first axis for the rows, and a fixed length on each of the others."
            )
        name = _NOISE_NAMES[old in whole.uniform]
        new = add_wired(graph, "Input", name, shape=latent.shape, dtype=latent.dtype or "float32")
        uniform |= {new} if old in whole.uniform else set()
        latents[new] = latent
        for edge in onward[old]:
            if edge.target in needed:
                graph.connect(new, edge.target, edge.port)
    for node in graph.of_type("Input"):
        copy.weights.forget({node.id})
    copy = _with_open_batch(copy, list(latents))
    settings = {n: copy.graph.nodes[n].settings for n in latents}
    latents = {n: TensorType(given["shape"], given["dtype"]) for n, given in settings.items()}
    return GeneratorModel(
        copy, whole.kind, latents, frozenset(uniform), whole.encoders, whole.real, whole.has_untied
    )


def _own_tied_weights(document: Document, output: int, latents: set[int]) -> None:
    """Copy the weights that a decoder takes from its encoder, which is about to be removed."""
    graph = document.graph
    borrowers = {node.id for node in graph.of_type("WeightOf")}
    kept = _needed(graph, output, latents | borrowers)
    orphans = [n for n in sorted(kept & borrowers) if kept.isdisjoint(graph.parents(n))]
    borrowed = lower(graph, only=orphans).borrowed
    for node_id in orphans:
        leaf = borrowed[node_id,]
        own = add_wired(graph, "Parameter", leaf.name, shape=leaf.type.shape, dtype=leaf.type.dtype)
        document.values.put(LeafKey(own), required_value(document, leaf))
        graph.connect(own, node_id, 0)


def _input_types(document: Document, data: TrainingData) -> dict[int, TensorType]:
    graph = document.graph
    known = {**input_values(document), **data.arrays}
    return {n: row_type(graph.nodes[n], array_type(fed)) for n, fed in known.items() if fed.ndim}


def _needed(graph: GraphModel, end: int, latents: set[int]) -> set[int]:
    return closure([end], lambda n: [] if n in latents else graph.parents(n))


def _lift(document: Document, types: Mapping[int, TensorType]) -> tuple[Generator, bool]:
    """Open the blocks that hold an end of the generator. Says whether any shared its weights."""
    has_untied = False
    while (found := find_generator(document.graph)) is not None:
        if (call := _block_in_the_way(found)) is None:
            return found, has_untied
        has_untied |= ungroup(document, call, types).was_tied
    raise no_generator(document.graph)


def _block_in_the_way(found: Generator) -> int | None:
    flat, graph = found.flat, found.flat.graph
    if inner := [path for path in found.latents if len(path) > 1]:
        return inner[0][0]
    if found.sample not in flat.at_top:
        return found.sample[0]
    # A block that does other work too would make the generator depend on that work's Inputs.
    used: set[Path] = flat.upstream([found.sample], found.latents)
    needed = _needed(graph, flat.at_top[found.sample], {path[0] for path in found.latents})
    idle = [n.id for n in graph.of_type("Input") if n.id in needed and (n.id,) not in used]
    reached = closure(idle, lambda n: [] if (n,) in found.latents else graph.children(n)) & needed
    calls = (graph.nodes[n] for n in sorted(reached))
    return next((n.id for n in calls if n.type == "Call" and not n.is_bypassed), None)


def _encoders(
    graph: GraphModel, fitted: Preprocessing | None, real: int | None, row: Shape
) -> Sequence[Encoder]:
    feeds = input_feeds(graph)
    if fitted is None or real not in feeds:
        return ()
    encoders = select_for(fitted, graph.nodes[real], feeds[real]).encoders
    width = sum(encoder.width for encoder in encoders)
    is_scaled = all(encoder.dtype == "float32" for encoder in encoders)
    return encoders if is_scaled and width in (product(row), *row[-1:]) else ()


def _finished(
    graph: GraphModel,
    found: Generator,
    sample: int,
    made: TensorType,
    row: Shape,
    encoders: Sequence[Encoder],
) -> int:
    """Add the nodes that make the sample like a row of the user's data, and return the last."""
    if found.gives_logits:
        sample = add_wired(graph, "Sigmoid", "probabilities", [sample])
    if (dtype := working_dtype(made.dtype)) != (made.dtype or dtype):
        sample = add_wired(graph, "Cast", "widened", [sample], dtype=dtype)
    for node in map(found.flat.node, found.rescalings):
        sample = add_wired(graph, _UNDOING[node.type], "unscaled", [sample], **node.settings)
    if row != made.shape[1:]:
        sample = add_wired(graph, "Reshape", "rows", [sample], shape=(-1, *row))
    if not encoders:
        return sample
    width = sum(encoder.width for encoder in encoders)
    shape = TensorType(row, None).lengths if product(row) == width else (width,)
    steps = [
        ("Mul", "stretched", "deviation", unit_sizes(encoders), 1),
        ("Add", "in own units", "mean", unscaled(encoders, np.zeros((1, width))), 0),
    ]
    for kind, name, operand, figures, neutral in steps:
        if (figures != neutral).any():
            value = compact(figures.reshape(shape)).tolist()
            constant = add_wired(graph, "Constant", operand, value=value, dtype=dtype)
            sample = add_wired(graph, kind, name, [sample, constant])
    if len(encoders) == 1 and isinstance(lone := encoders[0], Standardizer) and lone.is_image:
        black, white = lone.pixel_span
        sample = add_wired(graph, "Clip", "pixels", [sample], min=black, max=white)
    return sample


def _with_open_batch(document: Document, latents: list[int]) -> Document:
    """A copy in which a fixed number of rows has a name, or the document if that breaks it."""
    rows = document.graph.nodes[latents[0]].settings["shape"][0]
    if isinstance(rows, str):
        return document
    copy = document.without_history()
    graph, flat = copy.graph, FlatGraph(copy.graph)
    for node in map(flat.node, flat.downstream(flat.of_type("Input"))):
        shape = node.settings.get("shape")
        if node.type in ("Input", "Reshape", "BroadcastInDim") and shape and shape[0] == rows:
            graph.owner_of(node.id).set_settings(node.id, {"shape": ("batch", *shape[1:])})
    output = graph.of_type("Output")[0].id
    result = lower(graph, Feeder(is_final=True), training=False).results.get((output,))
    return copy if isinstance(result, Value) and result.shape[:1] == ("batch",) else document
