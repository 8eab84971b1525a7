"""Computes what a graph's frozen layers make of each row once, and keeps it."""
