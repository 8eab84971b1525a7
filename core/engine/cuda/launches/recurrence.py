"""Launches for LSTM and GRU layers."""
