"""Finds the generator in a graph: a VAE's decoder, or the path from a GAN's noise to its sample.

It goes by what the nodes do, so names, order and grouping into blocks make no difference.
"""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from gradloom.core.base.errors import GraphError
from gradloom.core.graph.flat import NOISE_TYPES, FlatGraph
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.nodes.formula.parser import ends_in

RESHAPES = ("Reshape", "Flatten", "Cast", "Detach")
RESCALINGS = ("ScalarAdd", "ScalarSub", "ScalarMul", "ScalarDiv")
_SCALINGS = ("Mul", "Div", "ScalarMul", "ScalarDiv", "Neg", "Clip", *RESHAPES)
_PRODUCTS = ("MatMul", "DotGeneral")
_NOISE_NAME = re.compile(r"(uniform[ _])?(noise|z|latents?([ _](vector|code))?)([ _]?\d+)?", re.I)


class Pair(NamedTuple):
    """Where training sets a made sample beside a real one."""

    made: Path
    real: Path
    judge: Path
    """The loss or arithmetic that compares them, or the discriminator's first layer."""


@dataclass(frozen=True)
class Generator:
    """The part of a graph that turns noise into samples."""

    kind: Literal["VAE", "GAN", "generator"]
    """A plain generator has neither an encoder nor a discriminator, as an exported one."""
    latents: tuple[Path, ...]
    """The nodes whose values are drawn: noise, or a VAE's code."""
    uniform: frozenset[Path]
    """Those of them that lie from 0 to 1. The others are standard normal."""
    sample: Path
    pair: Pair | None
    real: Path | None
    """The Input of the real examples."""
    rescalings: tuple[Path, ...]
    """What is done to those to make them like the sample, last step first."""
    gives_logits: bool
    has_weights: bool
    is_the_answer: bool
    """Whether what the graph predicts comes from noise that it draws, and is constant without."""
    flat: FlatGraph

    @property
    def starts_from_noise(self) -> bool:
        """Whether the latents are noise nodes, and neither codes nor Inputs."""
        return all(self.flat.node(path).type in NOISE_TYPES for path in self.latents)


def find_generator(graph: GraphModel) -> Generator | None:
    return _Search(graph).generator() if _has_noise(graph) else None


def find_gan(graph: GraphModel) -> Generator | None:
    """The generator, if a discriminator trains it."""
    found = find_generator(graph) if graph.losses() and _may_discriminate(graph) else None
    return found if found is not None and found.kind == "GAN" else None


def refuse_generator(graph: GraphModel) -> None:
    """Raise if the graph's answers come from noise."""
    if (found := find_generator(graph)) is not None and found.is_the_answer and found.has_weights:
        raise GraphError(
            "This model makes samples from noise, so it has no answer or score for a row. See its "
            "samples in the Samples panel, or draw some with 'gradloom generate'."
        )


def generator_noise(graph: GraphModel) -> set[Path]:
    """The noise nodes that layers make something of, as opposed to those that disturb data."""
    if not _has_noise(graph) or (search := _Search(graph)).generator() is None:
        return set()
    return {path for path in search.sources if search.meets_weights(path)}


def _may_discriminate(graph: GraphModel) -> bool:
    """Whether any weights could see two sets of rows. It spares most graphs a search."""
    scopes = graph.scopes()
    called = [call.settings["subgraph"] for scope in scopes for call in scope.of_type("Call")]
    is_joined = any(scope.of_type("Concat") or scope.of_type("Parameter") for scope in scopes)
    return is_joined or len(set(called)) < len(called)


def _has_noise(graph: GraphModel) -> bool:
    return any(scope.of_type(kind) for scope in graph.scopes() for kind in NOISE_TYPES) or any(
        _NOISE_NAME.fullmatch(node.name) for node in graph.of_type("Input")
    )


class _Search:
    def __init__(self, graph: GraphModel) -> None:
        self._flat = flat = FlatGraph(graph)
        self._weighted = flat.downstream(flat.weight_keys)
        self._data = flat.downstream(flat.of_type("Input"))

    def generator(self) -> Generator | None:
        if (found := self._decoder(self._codes())) is not None:
            return found
        if (found := self._from_noise(self.sources)) is not None:
            return found
        # An Input for noise, as an export has, or a GAN that a hand-written loop trains.
        flat, inputs = self._flat, self._flat.of_type("Input")
        fed = [path for path in inputs if self._takes_noise(path)]
        self._data = flat.downstream(set(inputs) - set(fed))
        found = self._from_noise(fed) if fed else None
        is_supervised = found and found.kind != "GAN" and flat.graph.losses()
        return found if found and found.has_weights and not is_supervised else None

    def meets_weights(self, path: Path) -> bool:
        return not self._weighted.isdisjoint(self._flat.downstream([path]))

    def _type(self, path: Path) -> str:
        return self._flat.node(path).type

    def _takes_noise(self, path: Path) -> bool:
        node = self._flat.node(path)
        is_float = "float" in (node.settings["dtype"] or "float")
        is_data = node.settings["feed"] and self._flat.graph.losses()
        return bool(_NOISE_NAME.fullmatch(node.name)) and is_float and not is_data

    # GANs

    @cached_property
    def sources(self) -> list[Path]:
        """Noise that is no disturbance of data, and not shaped after what other noise has made."""
        flat = self._flat
        found = [path for path in flat.of_type(*NOISE_TYPES) if self._is_source(path)]
        made = flat.downstream(found) - set(found)
        return [path for path in found if made.isdisjoint(flat.shape_parents[path])]

    def _is_source(self, noise: Path) -> bool:
        flat = self._flat
        for path in flat.downstream([noise], self._data) - self._data:
            for child in flat.children[path]:
                kind, operands = self._type(child), flat.parents[child]
                is_layer = child in flat.weight_keys or (kind in _PRODUCTS and operands[0] == path)
                if kind in ("Output", "Concat") or (is_layer and child not in self._data):
                    return True
                if path == noise and kind == "Mul" and any(map(self._is_embedding, operands)):
                    return True
        return False

    def _is_embedding(self, path: Path) -> bool:
        return self._type(self._before(path, RESHAPES)) == "Embedding"

    def _from_noise(self, latents: list[Path]) -> Generator | None:
        flat = self._flat
        made = flat.downstream(latents)
        pair = self._discriminated(made, self._layer) or self._discriminated(made, self._copy)
        judged = flat.downstream([pair.judge] if pair else [])
        if pair is None and flat.graph.losses():  # such as a classifier with a column of noise
            made -= self._data
        return self._assembled("GAN" if pair else "generator", latents, made - judged, pair)

    def _discriminated(self, made: set[Path], layer_of: Callable[[Path], Hashable]) -> Pair | None:
        """The first layer that sees both samples and real rows, traced back to where they part."""
        flat, real = self._flat, self._data - made
        reached = {layer_of(path): path for path in reversed(flat.parents) if path in real}
        samples = made & self._weighted
        for path, operands in flat.parents.items():
            if not (fakes := [operand for operand in operands if operand in samples]):
                continue
            if self._type(path) == "Concat" and flat.node(path).settings["axis"] == 0:
                if twin := next((operand for operand in operands if operand in real), None):
                    return self._parted(Pair(fakes[0], twin, path), made)
            elif (layer := layer_of(path)) is not None and layer in reached:
                return self._parted(Pair(path, reached[layer], path), made)
        return None

    def _layer(self, path: Path) -> LeafKey | None:
        """The key of a node's weights: its own, or those of a Parameter that is wired to it."""
        flat = self._flat
        held = [p for p in flat.parents[path] if self._type(self._before(p)) == "Parameter"]
        return flat.weight_keys.get(self._before(held[0]) if held else path)

    def _copy(self, path: Path) -> Path | None:
        """What the layers of two Calls of one block have in common, if they share no weights."""
        return path[1:] if len(path) > 1 and self._layer(path) else None

    def _parted(self, pair: Pair, made: set[Path]) -> Pair:
        flat, (fake, real, judge) = self._flat, pair
        while True:
            fake = self._before(fake, ("Detach",))
            ports = zip(flat.parents[fake], flat.parents[real], strict=False)
            steps = [(f, r) for f, r in ports if f in made and r in self._data]
            if self._type(fake) != self._type(real) or not steps:
                return Pair(fake, real, judge)
            if fake != judge and self._layer(fake) != self._layer(real):
                return Pair(fake, real, judge)
            if self._type(fake) in RESCALINGS and flat.node(fake).settings != (
                flat.node(real).settings
            ):
                return Pair(fake, real, judge)
            fake, real = steps[0]

    # VAEs

    def _codes(self) -> list[Path]:
        """Each sum of an encoder's mean and of normal noise, if a prior shapes it."""
        flat, encoded, codes = self._flat, self._data & self._weighted, []
        for noise in flat.of_type("RandomNormal"):
            others = [p for p in flat.parents if p != noise and not self._only_scales(p)]
            reached = flat.downstream([noise], others)
            scaled = reached.difference(others)
            for code in sorted(p for p in reached if self._adds(p)):
                means = [p for p in flat.parents[code] if p not in scaled and p in encoded]
                factors = {p for path in scaled for p in flat.parents[path]} - scaled
                has_spread = not self._weighted.isdisjoint(factors.difference(means))
                has_spread |= len(set(means)) > 1  # one node takes the mean and the spread
                if means and (has_spread or self._is_penalized(means[0])):
                    codes.append(code)
        return codes

    def _adds(self, path: Path) -> bool:
        """A user's type is taken to, if it has a wire each for a mean, a spread and noise."""
        node = self._flat.node(path)
        if node.type == "Formula":
            return ends_in(node.settings["expression"], "+-")
        is_own = bool(node.package) and not node.has_weights
        return node.type in ("Add", "Sub") or (is_own and len(self._flat.parents[path]) > 2)

    def _only_scales(self, path: Path) -> bool:
        """Or adds a constant, as an exported `torch.normal` adds its mean of 0."""
        node = self._flat.node(path)
        if node.type == "Formula":
            return ends_in(node.settings["expression"], "*/")
        is_fixed = node.type == "Add" and path not in self._data
        return node.type in _SCALINGS or is_fixed or node.settings.get("scalar") == 0

    def _is_penalized(self, mean: Path) -> bool:
        """Whether a loss sees the mean or the code without any layer in between."""
        flat = self._flat
        reached = flat.downstream(flat.children[mean], self._layers_among(set(flat.parents)))
        return any(flat.node(path).is_loss for path in reached)

    def _decoder(self, codes: list[Path]) -> Generator | None:
        flat = self._flat
        after = flat.downstream(codes)
        decoded = flat.downstream(self._layers_among(after))
        pair, layers = None, flat.upstream(self._layers_among(after))
        for path, operands in flat.parents.items():
            made = [p for p in operands if p in decoded]
            real = [p for p in operands if p in self._data and p not in self._weighted]
            if made and real and path not in layers:
                encoded = flat.upstream(codes) & flat.upstream(real[:1])
                if self._type(path) != "CrossEntropy" or encoded:
                    pair = Pair(self._before(made[0], ("Log",)), real[0], path)
                    break
        if pair is None and flat.graph.losses():
            return None
        compared = flat.downstream([pair.judge] if pair else [])
        return self._assembled("VAE", codes, decoded - compared, pair)

    # Both

    def _layers_among(self, paths: set[Path]) -> set[Path]:
        return {path for path in paths if self._layer(path) is not None}

    def _before(self, path: Path, types: tuple[str, ...] = (*RESHAPES, "Transpose")) -> Path:
        """The node whose value this one has, but for nodes of these types."""
        while self._type(path) in types and self._flat.parents[path]:
            path = self._flat.parents[path][0]
        return path

    def _assembled(
        self,
        kind: Literal["VAE", "GAN", "generator"],
        latents: list[Path],
        made: set[Path],
        pair: Pair | None,
    ) -> Generator | None:
        flat = self._flat
        shown = [p for output in sorted(flat.of_type("Output")) for p in flat.parents[output]]
        shown = [path for path in shown if path in made]
        core = pair and self._before(pair.made)
        if pair is not None:  # an Output may show something on the way, such as the noise
            later = flat.downstream([self._before(pair.made, (*RESHAPES, *RESCALINGS))])
            shown = [path for path in shown if path in later] or [pair.made]
        if not shown:
            return None
        sample = next((path for path in shown if path in self._weighted), shown[0])
        used = flat.upstream([sample], latents)
        real, rescalings, gives_logits = None, [], False
        if pair is not None:
            real = pair.real
            while self._type(real) != "Input" and self._data.intersection(flat.parents[real]):
                rescalings += [real] * (self._type(real) in RESCALINGS)
                real = next(parent for parent in flat.parents[real] if parent in self._data)
            if self._before(sample) == core:
                gives_logits = kind == "VAE" and self._takes_logits(pair)
            else:
                rescalings = []
        drawn = tuple(path for path in latents if path in used)
        return Generator(
            kind,
            drawn,
            frozenset(filter(self._is_uniform, drawn)),
            sample,
            pair,
            real,
            tuple(rescalings),
            gives_logits,
            not used.isdisjoint(flat.weight_keys),
            self._answers_with_noise(),
            flat,
        )

    def _answers_with_noise(self) -> bool:
        drawn, outputs = self._flat.downstream(self.sources), self._flat.of_type("Output")
        return not drawn.isdisjoint(outputs) if outputs else bool(drawn)

    def _takes_logits(self, pair: Pair) -> bool:
        children = map(self._type, self._flat.children[pair.made])
        return any(kind in ("BinaryCrossEntropyWithLogits", "Softplus") for kind in children)

    def _is_uniform(self, path: Path) -> bool:
        node = self._flat.node(path)
        return node.type == "RandomUniform" or (
            node.type == "Input" and node.name.lower().startswith("uniform")
        )
