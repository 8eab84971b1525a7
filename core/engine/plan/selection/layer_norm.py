"""Instruction selection for LayerNorm."""
