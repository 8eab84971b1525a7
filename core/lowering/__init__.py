"""The translation of a graph into a program of primitives."""
