"""Calls of the kernels for LayerNorm."""
