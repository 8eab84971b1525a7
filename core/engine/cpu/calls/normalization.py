"""Calls of the kernels for BatchNorm and LayerNorm."""
