"""The intermediate representation: a few primitives that every node type expands into.

The builder emits primitives, and their gradient rules are written with the builder. So the modules
that it imports name `Builder` in annotations only.
"""
