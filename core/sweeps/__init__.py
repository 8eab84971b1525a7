"""Tries many variants of a document, here or on a Ray cluster. `sweep.Sweep` is the driver."""
