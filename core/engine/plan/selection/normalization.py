"""Instruction selection for BatchNorm and LayerNorm."""
