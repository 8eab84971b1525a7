"""The Formula node: its language, and its expansion into primitives."""
