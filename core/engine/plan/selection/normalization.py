"""Instruction selection for BatchNorm."""
