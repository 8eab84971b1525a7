"""Calls of the kernels for attention."""
