"""Calls of the kernels for depthwise convolutions."""
