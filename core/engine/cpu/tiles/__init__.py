"""The kernels' inner loops over register tiles, most of them unrolled as LLVM's IR."""
