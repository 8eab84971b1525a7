"""Launches for LayerNorm."""

from gradloom.core.engine.cuda.arguments import Launch
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.cuda.launches.softmax import along_rows
from gradloom.core.engine.plan.instructions.layer_norm import LayerNormGradientRows, LayerNormRows
from gradloom.cuda_kernels import layer_norm


@launch_for.register
def _(instruction: LayerNormRows) -> Launch:
    config, lanes, _ = along_rows(instruction.x)
    return Launch(layer_norm.layer_norm, config, (*instruction.views(), lanes))


@launch_for.register
def _(instruction: LayerNormGradientRows) -> Launch:
    config, lanes, _ = along_rows(instruction.x)
    return Launch(layer_norm.layer_norm_gradient, config, (*instruction.views(), lanes))
