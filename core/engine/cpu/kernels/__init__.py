"""The CPU kernels.

A kernel takes the address of its fields in the instruction table, which it reads as a named tuple
of integers, and a range of its units of work. Units never depend on each other, so any threads can
share them out without changing a result. A builder returns the kernel specialised for its formula
and dtypes.
"""
