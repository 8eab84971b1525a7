"""Calls of the depthwise convolution's kernels."""

import math

from gradloom.core.engine.cpu.calls.linker import MULTIPLY_ADD_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.kernels import depthwise
from gradloom.core.engine.plan.instructions.depthwise import Depthwise, DepthwiseWeightGradient
from gradloom.core.engine.plan.instructions.epilogue import Epilogue

# Unlike in a GEMM, each multiply-add has to load an operand.
_TAP_COST = 2 * MULTIPLY_ADD_COST
# A smaller image and its features are likely to be in the cores' own caches already.
_MIN_PREFETCHED_BYTES = 1 << 20


@call_for.register
def _(i: Depthwise | DepthwiseWeightGradient, linker: Linker) -> KernelCall:
    if isinstance(i, Depthwise):
        factory = depthwise.depthwise_3x3 if _is_plain_3x3(i) else depthwise.depthwise
        features, weight = i.out, i.weight
        units, epilogue = math.prod(features.shape[:2]), i.epilogue
    else:
        factory, features, weight = depthwise.depthwise_weight_gradient, i.features, i.partial
        units, epilogue = weight.shape[0], Epilogue()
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
        epilogue=linker.epilogue(epilogue),
        has_epilogue=any(epilogue),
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


def _is_plain_3x3(i: Depthwise) -> bool:
    """Whether it is 3 by 3, with no stride or dilation, and keeps the image's size."""
    is_plain = all(abs(step) == 1 for steps in i.steps for step in steps)
    return is_plain and i.weight.shape[:2] == (3, 3) and i.out.shape == i.image.shape
