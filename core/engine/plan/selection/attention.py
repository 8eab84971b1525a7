"""Instruction selection for attention."""
