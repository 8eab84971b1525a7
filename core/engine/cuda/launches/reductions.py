"""Launches for reductions."""

from gradloom.core.engine.cuda.arguments import Launch, scalar_type
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.formulas import FORMULAS
from gradloom.core.engine.plan.instructions.elementwise import Chain
from gradloom.core.engine.plan.instructions.reductions import ArgReduce, Reduce
from gradloom.cuda_kernels import reductions
from gradloom.cuda_kernels.block_reduce import lane_layout


@launch_for.register
def _(instruction: Reduce) -> Launch:
    if instruction.is_float_sum:
        return launch_for(Chain.of(instruction))
    out, source = instruction.out, instruction.source
    finds_position = isinstance(instruction, ArgReduce)
    factory = reductions.arg_reduce_kernel if finds_position else reductions.reduce_kernel
    config, lanes, spacing = lane_layout(out.size, source.shape[1], source.shape[2] == 1)
    kernel = factory(FORMULAS[instruction.formula], scalar_type(source))
    return Launch(kernel, config, (out, source, lanes, spacing))
