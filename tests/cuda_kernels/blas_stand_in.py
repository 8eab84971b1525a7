"""cuBLAS's documented interface, in NumPy, over the simulator's memory."""

import ctypes

import numpy as np

_INVALID_VALUE = 7


def _matrix(start, number, is_transposed, shape, leading):
    """Column-major, and then transposed to `shape` if asked."""
    rows, columns = shape[::-1] if is_transposed else shape
    flat = np.ctypeslib.as_array((number * (leading * (columns - 1) + rows)).from_address(start))
    matrix = np.lib.stride_tricks.as_strided(
        flat, (rows, columns), (flat.itemsize, leading * flat.itemsize)
    )
    return (matrix.T if is_transposed else matrix) if leading >= rows else None


class Library:
    def __init__(self, error=0.0, status=0):
        self.calls = []
        self._error, self._status = error, status

    def __getattr__(self, routine):
        def call(*arguments):
            self.calls.append(routine)
            numbers = {"cublasS": ctypes.c_float, "cublasD": ctypes.c_double}
            if routine[7:] != "gemmStridedBatched":
                return 0
            return self._status or self._gemm(numbers[routine[:7]], arguments)

        return call

    def _gemm(self, number, arguments):
        whole, scalar = ctypes.c_int, ctypes.POINTER(number)
        placed = [ctypes.c_void_p, whole, ctypes.c_longlong]
        types = [ctypes.c_void_p, *[whole] * 5, scalar, *placed, *placed, scalar, *placed, whole]
        assert list(map(type, arguments)) == types
        values = [a[0] if isinstance(a, scalar) else a.value for a in arguments]
        (turns_a, turns_b, m, n, k, alpha), beta = values[1:7], values[13]
        operands = [
            (values[7:10], turns_a, (m, k)),
            (values[10:13], turns_b, (k, n)),
            (values[14:17], False, (m, n)),
        ]
        for batch in range(values[17]):
            a, b, c = (
                _matrix(start + batch * stride * ctypes.sizeof(number), number, turns, shape, lead)
                for (start, lead, stride), turns, shape in operands
            )
            if a is None or b is None or c is None:
                return _INVALID_VALUE
            c[:] = alpha * (a @ b) + (beta * c if beta else 0) + self._error
        return 0
