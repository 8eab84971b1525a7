"""Launches for pooling."""

from gradloom.core.engine.cuda.arguments import (
    Launch,
    scalar_type,
)
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.plan.instructions.pooling import PoolBackward, PoolForward
from gradloom.cuda_kernels import (
    pooling,
)
from gradloom.cuda_kernels.runtime import Kernel, grid_for


def _pool_launch(kernel: Kernel, i: PoolForward | PoolBackward) -> Launch:
    views, window = i.views(), i.window
    axes = zip(window.kernel, window.stride, window.padding, window.dilation, strict=True)
    return Launch(kernel, grid_for(views[0].size), (*views, *axes))


@launch_for.register
def _(i: PoolForward) -> Launch:
    kernel = pooling.sum_pool_kernel(scalar_type(i.image)) if i.argmax is None else pooling.max_pool
    return _pool_launch(kernel, i)


@launch_for.register
def _(i: PoolBackward) -> Launch:
    factory = (
        pooling.sum_pool_backward_kernel if i.argmax is None else pooling.max_pool_backward_kernel
    )
    return _pool_launch(factory(scalar_type(i.image)), i)
