"""Instruction selection for pooling."""

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.pooling import PoolBackward, PoolForward
from gradloom.core.engine.plan.selection.dispatch import select
from gradloom.core.engine.plan.selection.images import CHANNELS_LAST, dense_pixels, new_image
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import MaxPool, PoolGradient, SumPool
from gradloom.core.ir.program import Op


@select.register
def _(primitive: SumPool, e: Emitter, op: Op, image: View) -> View:
    out = new_image(e, op.result.type.lengths, image.dtype)
    e.emit(PoolForward(out, None, dense_pixels(e, image), primitive.window))
    return out.untransposed(CHANNELS_LAST)


@select.register
def _(primitive: MaxPool, e: Emitter, op: Op, image: View) -> tuple[View, ...]:
    shape = op.result.type.lengths
    out, argmax = new_image(e, shape, image.dtype), new_image(e, shape, "int32")
    e.emit(PoolForward(out, argmax, dense_pixels(e, image), primitive.window))
    return out.untransposed(CHANNELS_LAST), argmax.untransposed(CHANNELS_LAST)


@select.register
def _(
    primitive: PoolGradient, e: Emitter, op: Op, pooled: View, argmax: View | None = None
) -> View:
    image = new_image(e, op.result.type.lengths, pooled.dtype)
    taps = None if argmax is None else dense_pixels(e, argmax)
    e.emit(PoolBackward(image, dense_pixels(e, pooled), taps, primitive.window))
    return image.untransposed(CHANNELS_LAST)
