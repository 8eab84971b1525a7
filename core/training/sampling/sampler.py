"""Draws samples from a VAE's decoder or a GAN's generator."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array, numpy_dtype
from gradloom.core.base.errors import DataError, GradloomError, RunError
from gradloom.core.base.limits import require_memory
from gradloom.core.data import load_dataset
from gradloom.core.data.bundled import bundled_names
from gradloom.core.data.encoders import Encoder
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import fitting_value, input_values
from gradloom.core.document.state import whole_number
from gradloom.core.graph.generators import Generator, find_generator
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import fit_rows
from gradloom.core.lowering.lower import lower
from gradloom.core.training.inference.frozen_graph import Inference
from gradloom.core.training.sampling.extraction import TrainingData, extract_generator, no_generator

DEFAULT_COUNT = 64
UNTRAINED = "The model has not been trained, so its samples are noise. Train it first."

_BATCH_ELEMENTS = 1 << 18
_BATCH_LIMITS = 16, 1024
_COPIES = 3
"""Of the samples, for decoding and writing them."""


@dataclass(frozen=True, eq=False)
class Samples:
    """What a generator made."""

    values: Array
    """One sample a row, in the data's own units. A category has a score for each label."""
    encoders: Sequence[Encoder]
    conditions: dict[str, Array]
    """What each sample was given besides noise, by the name of the Input."""
    names: tuple[str, ...] = ()
    """Of the columns of a bundled set, which has no encoders."""


class Sampler:
    """A generator with the weights that it has now, in inference mode."""

    def __init__(
        self, document: Document, data: TrainingData | None = None, device: str | None = None
    ) -> None:
        """The `data` is read if it is not given, but only where the generator needs it."""
        data = needed_data(document) if data is None else data
        self.model = model = extract_generator(document, data)
        graph = model.document.graph
        output = graph.of_type("Output")[0].id
        self._inference = Inference(
            model.document, [((output,), "")], device or document.training.device
        )
        self._inference.require_trained()
        lowered = lower(graph, training=False)
        self.size = _row_size(lowered.tensor(output).type)
        """The numbers in one sample."""
        learned = [leaf for leaf in lowered.leaves.values() if leaf.trainable]
        self.is_untrained = bool(learned) and not (
            document.is_trained
            or all(fitting_value(model.document, w) is not None for w in learned)
        )
        self._names = bundled_names(document.data_source).features
        self._given = self._condition_rows(document, data)

    def _condition_rows(self, document: Document, data: TrainingData) -> dict[int, Array]:
        graph, given = self.model.document.graph, {}
        known = {**input_values(document), **data.arrays}
        for node_id in self.model.conditions:
            takers = [graph.nodes[child].settings for child in graph.children(node_id)]
            counts = [n for taker in takers if (n := taker.get("classes", taker.get("count")))]
            if node_id in known:
                given[node_id] = known[node_id]
            elif counts and len(self.model.conditions) == 1:
                given[node_id] = np.arange(min(counts))
            else:
                name = graph.nodes[node_id].name
                raise DataError(
                    f"The samples also depend on the Input '{name}', and there is no data to take "
                    "it from. Choose the data, or set the Input's value.",
                    [name],
                )
        return fit_rows(graph, given)

    def noise(self, count: int, seed: int) -> dict[int, Array]:
        """The feeds of the first `count` samples of a seed."""
        feeds = {}
        for stream, (node_id, latent) in enumerate(self.model.latents.items()):
            rng, shape = np.random.default_rng([seed, stream]), (count, *latent.shape[1:])
            draw = rng.random if node_id in self.model.uniform else rng.standard_normal
            drawn = draw(tuple(map(int, shape)), np.float32)
            feeds[node_id] = drawn.astype(numpy_dtype(latent.dtype or "float32"), copy=False)
        shares = np.random.default_rng([seed, len(feeds)]).random(count if self._given else 0)
        for node_id, array in self._given.items():
            feeds[node_id] = array[(shares * len(array)).astype(np.int64)]
        return feeds

    def draw(self, count: int, seed: int) -> Samples:
        """A seed's samples come in one order, so a larger count only adds to them."""
        count, seed = whole_number("count", count, 1), whole_number("seed", seed, 0)
        latents, name_of = self.model.latents.values(), self.model.document.graph.name_of
        width = self.size + sum(map(_row_size, latents))
        require_memory(_COPIES * 4 * width * count, f"Drawing {count:,} samples")
        fixed = next(iter(latents)).shape[0]
        size = min(int(np.clip(_BATCH_ELEMENTS // width, *_BATCH_LIMITS)), count)
        size = fixed if isinstance(fixed, int) else size
        starts = range(0, count, size)
        feeds, batches = self.noise(len(starts) * size, seed), []
        for start in starts:
            fed = {node_id: array[start : start + size] for node_id, array in feeds.items()}
            batches.append(np.asarray(self._inference.run(fed, len(starts))[0]))
        values = np.concatenate(batches)[:count]
        if not np.isfinite(values).all():
            raise RunError(
                "Some samples hold NaN or infinity. Reset the model, and train it again with a "
                "lower learning rate."
            )
        given = {name_of((node_id,)): feeds[node_id][:count] for node_id in self._given}
        return Samples(values, self.model.encoders, given, self._names)


def _row_size(tensor: TensorType) -> int:
    return TensorType(tensor.shape[1:], None).size


def needed_data(document: Document) -> TrainingData:
    """The document's data, if the generator depends on it and it can be read."""
    if (found := find_generator(document.graph)) is None:
        raise no_generator(document.graph)
    if document.data_source is not None and _needs_data(document, found):
        with suppress(GradloomError):  # a model is often used far from its data
            return TrainingData.of(load_dataset(document), document.graph)
    return TrainingData()


def _needs_data(document: Document, found: Generator) -> bool:
    flat = found.flat
    used = flat.upstream([found.sample], found.latents) - set(found.latents)
    inputs = [node.settings for node in document.graph.of_type("Input")]
    return (
        not document.is_trained
        or not used.isdisjoint(flat.of_type("Input"))
        or any(isinstance(length, str) for given in inputs for length in given["shape"][1:])
    )
