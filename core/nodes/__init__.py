"""The node types. Importing a module declares its types; the palette lists them in that order."""

from importlib import import_module

from gradloom.core.nodes.declaration import BUILT_IN_TYPES, NODE_TYPES, Family, NodeType

__all__ = ["BUILT_IN_TYPES", "NODE_TYPES", "Family", "NodeType"]

for _module in (
    "ends",
    "tying",
    "layers",
    "convolution",
    "pooling",
    "normalization",
    "attention",
    "sequences",
    "activations",
    "losses",
    "binning",
    "ensembles",
    "arithmetic",
    "formula.node",
    "products",
    "reductions",
    "ranking",
    "shape",
    "indexing",
    "resizing",
    "structure",
):
    import_module(f"{__name__}.{_module}")
