"""Calls of the kernels for LSTM and GRU layers."""
