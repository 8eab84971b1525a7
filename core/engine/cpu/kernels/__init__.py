"""The CPU kernels.

A kernel is a C function of (arguments, start, stop): the address of its record of arguments in the
bytecode, and a range of its units of work. Units never depend on each other, so any threads can
share them out without changing a result. Each public function here is a factory, which returns the
kernel specialised for its formula and dtypes.

They are written with jit/, and their innermost loops are in tiles/. A kernel may use numbers,
vectors, tuples, `range`, `min` and `max`, but no arrays, comprehensions or exceptions.

A stride counts elements, and a pitch counts bytes.
"""
