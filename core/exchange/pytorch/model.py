"""Writes the class Model: the top level of a graph, with its prediction and its loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gradloom.core.analysis.gradient_flow import GradientFlow
from gradloom.core.analysis.index import ProgramIndex
from gradloom.core.base.errors import GraphError
from gradloom.core.document.leaves import input_leaf
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.exchange.pytorch.modules import Module, SourceFile
from gradloom.core.exchange.pytorch.spelling import Code, SourceLine, bracketed, call, literal
from gradloom.core.exchange.pytorch.step import Weight
from gradloom.core.graph.generators import find_generator, generator_noise
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.types import TensorType, shapes_match
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Leaf, Lowered

Inputs = dict[str, TensorType]
"""By parameter name, in order."""


@dataclass(frozen=True)
class Classes:
    """The source of the module classes, with their weights and inputs."""

    lines: list[SourceLine]
    weights: dict[str, Weight]
    forward_inputs: Inputs
    loss_inputs: Inputs | None
    """None if there is nothing to train."""
    obstacles: list[GraphError]
    groups: Mapping[str, Sequence[str]]
    """By optimizer group, the keys of the weights that it trains. Most graphs have none."""
    is_random: bool
    """Whether the groups' losses draw random numbers in training."""
    forward_nodes: Sequence[NodeRecord]
    """The Inputs that `forward_inputs` stand for."""


def write_classes(graph: GraphModel, known: Mapping[int, TensorType]) -> Classes:
    """Writes the classes for a graph that has a node.

    `known` holds the types of the Inputs' data or values.
    """
    lowered, types = _lower(graph, known)
    file = SourceFile(lowered, generator_noise=generator_noise(graph))
    output = prediction_node(graph)
    if output is None:
        advice = "Add an Output, and wire the prediction to it."
        file.obstacles.append(GraphError(f"The graph has no Output. {advice}"))
        output = graph.topological_order()[-1]
    outputs, losses = ([n.id for n in nodes] for nodes in (graph.of_type("Output"), graph.losses()))
    module = Module(
        file, graph, (), [output.id, *outputs, *losses], _noise_of(graph, lowered, output)
    )
    taken = [*module.noise, *module.parameters(module.needs_given_noise([output.id]))]
    types |= {node.id: lowered.tensor(node.id).type for node in module.noise}
    methods = _methods(module, output, losses)
    if len(outputs) > 1:
        needed = module.needs(outputs)
        body = [*module.statements(needed), module.returning(outputs)]
        methods += module.method("outputs", module.parameters(needed), body, ())
    module.setup += _ties(module.weights)
    head = ["", "", "class Model(nn.Module):"]

    groups = {group: _trained_by(group, lowered, module.weights) for group in graph.groups()}

    def inputs(results: Sequence[int]) -> Inputs:
        given = module.parameters(module.needs(results))
        return {module.names[node.id]: types[node.id] for node in given}

    return Classes(
        [*file.lines, *map(SourceLine, head), *module.members(methods)[1:]],
        module.weights,
        {module.names[node.id]: types[node.id] for node in taken},
        inputs(losses) if _can_learn(lowered, losses) else None,
        file.obstacles,
        groups,
        bool(groups) and lower(graph, Feeder(types), only=losses).is_random,
        taken,
    )


def _noise_of(graph: GraphModel, lowered: Lowered, output: NodeRecord) -> list[NodeRecord]:
    """The top-level noise nodes that the prediction is generated from."""
    if (found := find_generator(graph)) is None or not found.starts_from_noise:
        return []
    drawn = (path[0] for path in found.latents if len(path) == 1 and path in lowered.results)
    return [graph.nodes[n] for n in drawn if n in graph.ancestors([output.id])]


def _trained_by(group: str, lowered: Lowered, weights: Mapping[str, Weight]) -> list[str]:
    leaves = {key: w.source for key, w in weights.items() if isinstance(w.source, Leaf)}
    return [
        k for k, leaf in leaves.items() if leaf.trainable and lowered.group_of(leaf.key) == group
    ]


def _can_learn(lowered: Lowered, losses: Sequence[int]) -> bool:
    """Whether a loss's gradient reaches a weight. PyTorch's backward pass fails otherwise."""
    ops = lowered.builder.ops
    roots = [lowered.tensor(node_id) for node_id in losses if (node_id,) in lowered.results]
    reached = GradientFlow(ProgramIndex(ops), ops, roots).reached
    return not reached.isdisjoint(lowered.trainable_values().values())


def _lower(
    graph: GraphModel, known: Mapping[int, TensorType]
) -> tuple[Lowered, dict[int, TensorType]]:
    """Lowers the graph. Named axes stay open, unless it cannot do without their lengths."""
    loose, fixed = {}, {}
    for node in graph.of_type("Input"):
        declared = input_leaf(node).type
        fed = known.get(node.id, declared)
        loose[node.id] = fixed[node.id] = TensorType(declared.shape, declared.dtype or fed.dtype)
        if shapes_match(declared.shape[1:], fed.shape[1:]):
            fixed[node.id] = TensorType(declared.shape[:1] + fed.shape[1:], loose[node.id].dtype)
    lowered = lower(graph, Feeder(loose, is_final=True), training=False)
    if lowered.problems and fixed != loose:
        lowered = lower(graph, Feeder(fixed, is_final=True), training=False)
    return lowered, fixed


def _methods(module: Module, output: NodeRecord, losses: list[int]) -> list[SourceLine]:
    """The methods for the prediction and the loss. What they have in common is written once."""
    predicting, training = module.needs_given_noise([output.id]), module.needs(losses)
    common = {node_id for node_id in predicting & training if module.is_computed(node_id)}
    common = set() if module.noise else common  # training draws the noise itself
    read = {n for reader in (predicting | training) - common for n in module.reads(reader)}
    handed = sorted(common & (read | {output.id, *losses}))
    names = ", ".join(module.names[node_id] for node_id in handed)
    is_prediction = names == module.names[output.id]
    given = module.parameters(predicting if is_prediction else module.needs(handed))
    arguments = [Code(module.names[node.id]) for node in given]
    shared = [
        SourceLine(f"{names} = {call('self' if is_prediction else 'self.trunk', *arguments)}")
    ]
    shared *= bool(handed)

    lines, body = [], module.statements(predicting)
    if handed and not is_prediction:
        nesting = tuple(handed) if len(handed) > 1 else module.result(handed[0])
        trunk = [*module.statements(common), SourceLine(f"return {names}")]
        lines += module.method("trunk", given, trunk, nesting)
        body = [*shared, *module.statements(predicting - common)]
    body.append(module.returning([output.id]))
    taken = [*module.noise, *module.parameters(predicting)]
    lines += module.method("forward", taken, body, module.result(output.id))
    given, body = module.parameters(training), [*shared, *module.statements(training - common)]
    if groups := module.graph.groups():
        owned = {g: [n for n in losses if module.graph.nodes[n].group == g] for g in groups}
        totals = [f"{literal(group)}: {_total(module, own)}" for group, own in owned.items()]
        body += map(SourceLine, bracketed("return {", totals, "}", 2))
        lines += module.method("losses", given, body, None, "dict[str, Tensor]")
    elif losses:
        body.append(SourceLine(f"return {_total(module, losses)}"))
        lines += module.method("loss", given, body, None)
    return lines


def _total(module: Module, losses: Sequence[int]) -> str:
    return " + ".join(module.names[node_id] for node_id in losses)


def _ties(weights: Mapping[str, Weight]) -> list[SourceLine]:
    """Statements that tie weights.

    Calls that share weights have modules of their own if they lie in different subgraphs.
    """
    first: dict[object, str] = {}
    ties = []
    for key, weight in weights.items():
        if isinstance(weight.source, Leaf):
            owner = first.setdefault((weight.source.key, key.rpartition(".")[2]), key)
            if owner != key:
                ties.append(SourceLine(f"self.{key} = self.{owner}  # shared"))
    return ties
