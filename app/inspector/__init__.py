"""The selected node's settings and tensors."""
