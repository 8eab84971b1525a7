"""Moves the gradient of a ReLU or a clip into that of the BatchNorm before it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.elementwise import Map
from gradloom.core.engine.plan.instructions.epilogue import Epilogue
from gradloom.core.engine.plan.instructions.normalization import Normalize, NormalizeBackward
from gradloom.core.engine.plan.views import Buffer, View


def fuse_normalized_activations(
    instructions: Sequence[Instruction], references: dict[Buffer, int]
) -> list[Instruction]:
    """Lets BatchNorm's gradient, which reads x anyway, work out what its activation let through.

    Nothing then needs BatchNorm's own result, so the activation can become its epilogue.
    It keeps `references` up to date.
    """
    passes: dict[Buffer, list[int]] = defaultdict(list)
    normalized: dict[Buffer, Buffer] = {}
    for place, instruction in enumerate(instructions):
        if isinstance(instruction, Normalize):
            normalized[instruction.statistics.buffer] = instruction.out.buffer
        elif isinstance(instruction, NormalizeBackward) and instruction.upstream.is_whole:
            passes[instruction.upstream.buffer].append(place)
    kept: list[Instruction | None] = list(instructions)
    rectified: dict[Buffer, Buffer] = {}
    for place, step in enumerate(instructions if passes else ()):
        if not isinstance(step, Map):
            continue
        if step.formula == "relu" and step.operands[0].is_whole:
            rectified[step.out.buffer] = step.operands[0].buffer
        places = passes.get(step.out.buffer, ())
        if references[step.out.buffer] != 1 + len(places) or not (activation := _activation(step)):
            continue
        upstream, seen = step.operands[:2]
        source = rectified.get(seen.buffer) if activation.relu else seen.buffer
        readers = {n: i for n in places if isinstance(i := instructions[n], NormalizeBackward)}
        if source and {normalized.get(i.statistics.buffer) for i in readers.values()} == {source}:
            kept[place] = None
            for n, reader in readers.items():
                moved = replace(reader.upstream, buffer=upstream.buffer, offset=upstream.offset)
                kept[n] = replace(reader, upstream=moved, activation=activation)
            references[seen.buffer] -= 1
            references[upstream.buffer] += len(readers) - 1
    return [instruction for instruction in kept if instruction]


def _activation(step: Map) -> Epilogue | None:
    """The activation of which this step is the gradient, if its operands lie alike."""
    if step.formula not in ("relu_gradient", "clip_gradient"):
        return None
    upstream, seen, *bounds = step.operands
    if not (upstream.is_dense and seen.is_whole) or any(view.buffer.size > 1 for view in bounds):
        return None
    if not bounds:
        return Epilogue(relu=True)
    low, high = (View(view.buffer, (1,), (1,)) for view in bounds)
    return Epilogue(low=low, high=high)
