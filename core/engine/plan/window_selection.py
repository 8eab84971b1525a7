"""Instructions for pooling. Images lie channels-last in memory."""

from gradloom.core.engine.plan import instructions as kernels
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.selection import select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import MaxPool, SumPool, Unpool
from gradloom.core.ir.program import Op

CHANNELS_LAST = (0, 2, 3, 1)


def _pixels(e: Emitter, image: View) -> View:
    """N,C,H,W as a dense N,H,W,C."""
    return e.dense(image.transposed(CHANNELS_LAST))


def blank_image(e: Emitter, shape: tuple[int, ...], dtype: str) -> View:
    """A dense N,H,W,C buffer for an image whose N,C,H,W shape is given."""
    return e.temporary([shape[axis] for axis in CHANNELS_LAST], dtype)


@select.register
def _(primitive: SumPool, e: Emitter, op: Op, image: View) -> View:
    out = blank_image(e, op.result.type.lengths, image.dtype)
    e.emit(kernels.Pool(out, None, _pixels(e, image), primitive.window))
    return out.untransposed(CHANNELS_LAST)


@select.register
def _(primitive: MaxPool, e: Emitter, op: Op, image: View) -> tuple[View, ...]:
    shape = op.result.type.lengths
    out, winners = blank_image(e, shape, image.dtype), blank_image(e, shape, "int32")
    e.emit(kernels.Pool(out, winners, _pixels(e, image), primitive.window))
    return out.untransposed(CHANNELS_LAST), winners.untransposed(CHANNELS_LAST)


@select.register
def _(primitive: Unpool, e: Emitter, op: Op, pooled: View, winners: View | None = None) -> View:
    image = blank_image(e, op.result.type.lengths, pooled.dtype)
    taps = None if winners is None else _pixels(e, winners)
    e.emit(kernels.Spread(image, _pixels(e, pooled), taps, primitive.window))
    return image.untransposed(CHANNELS_LAST)
