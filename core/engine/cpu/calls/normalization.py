"""Calls of the kernels for BatchNorm."""
