"""Vector loads and stores, which move four neighbouring elements in 128-bit instructions."""

from typing import Any, cast

from gradloom.cuda_kernels.runtime import SIMULATED, DeviceArray, Formula

VECTOR = 4
VECTOR_ALIGNMENT = 16
"""In bytes. A GPU faults at a vector that starts elsewhere."""


def _simulated_copy(target: DeviceArray, to: int, source: DeviceArray, start: int) -> None:
    assert to % VECTOR == start % VECTOR == 0, "A vector is misaligned."
    for n in range(VECTOR):
        target[to + n] = source[start + n]


def _compiled_copy() -> Formula:
    from llvmlite import ir
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointer(n: int) -> Any:
            array = context.make_array(signature.args[n])(context, builder, arguments[n])
            index = context.cast(builder, arguments[n + 1], signature.args[n + 1], types.intp)
            vector = ir.VectorType(context.get_data_type(signature.args[n].dtype), VECTOR)
            return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())

        builder.store(
            builder.load(pointer(2), align=VECTOR_ALIGNMENT), pointer(0), VECTOR_ALIGNMENT
        )

    def copy(_context: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
        return types.void(target, to, source, start), emit

    return cast("Formula", intrinsic(copy))


copy_vector: Formula = _simulated_copy if SIMULATED else _compiled_copy()
"""target[to : to + VECTOR] = source[start : start + VECTOR], where both are flat and aligned."""
