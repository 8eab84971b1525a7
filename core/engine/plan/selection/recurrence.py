"""Instruction selection for LSTM and GRU layers."""
