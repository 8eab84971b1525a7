"""Calls of the depthwise convolution's kernels."""

import math

from gradloom.core.engine.cpu.calls.linker import MULTIPLY_ADD_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.intrinsics import NULL
from gradloom.core.engine.cpu.kernels import depthwise
from gradloom.core.engine.plan.instructions.depthwise import Depthwise, DepthwiseWeightGradient

# Unlike in a GEMM, each multiply-add has to load an operand.
_TAP_COST = 2 * MULTIPLY_ADD_COST
# A smaller image and its features are likely to be in the cores' own caches already.
_MIN_PREFETCHED_BYTES = 1 << 20


@call_for.register
def _(i: Depthwise | DepthwiseWeightGradient, linker: Linker) -> KernelCall:
    if isinstance(i, Depthwise):
        factory, features, weight = depthwise.depthwise, i.out, i.weight
        units = math.prod(features.shape[:2])
        epilogue = linker.epilogue(i.epilogue) if any(i.epilogue) else NULL
    else:
        factory, features, weight = depthwise.depthwise_weight_gradient, i.features, i.partial
        units, epilogue = weight.shape[0], NULL
    batch, height, width, channels = features.shape
    kernel_height, kernel_width, _ = weight.shape[-3:]
    down, across = i.steps
    image_bytes, features_bytes = (v.size * v.buffer.itemsize for v in (i.image, features))
    is_large = image_bytes + features_bytes >= _MIN_PREFETCHED_BYTES
    arguments = depthwise.DepthwiseArgs(
        image=linker.address(i.image),
        features=linker.address(features),
        weight=linker.address(weight),
        rows=linker.address(i.rows),
        columns=linker.address(i.columns),
        epilogue=epilogue,
        image_height=i.image.shape[1],
        image_width=i.image.shape[2],
        lines=batch * height,
        height=height,
        width=width,
        channels=channels,
        kernel_height=kernel_height,
        kernel_width=kernel_width,
        tap_step_down=down.tap_step,
        pixel_step_down=down.pixel_step,
        tap_step_across=across.tap_step,
        pixel_step_across=across.pixel_step,
        period=across.period,
        shift=across.shift,
        units=units,
        pixel_bytes_ahead=math.ceil(image_bytes / (batch * height * width)) if is_large else 0,
    )
    cost = features.size * kernel_height * kernel_width * _TAP_COST
    return KernelCall(Kernel(factory), arguments, units, cost)
