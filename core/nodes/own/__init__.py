"""Users' own node types: the public `node_type`, and what their functions build with."""

from gradloom.core.nodes.own.declaring import node_type

__all__ = ["node_type"]
