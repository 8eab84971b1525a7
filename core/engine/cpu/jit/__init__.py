"""What kernels are written with, on top of numba and LLVM, and how they become machine code."""
