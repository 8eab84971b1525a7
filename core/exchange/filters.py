"""How other formats lay out the weight of a transposed convolution."""

from gradloom.core.base.dtypes import Array


def swap_channels(weight: Array, groups: int) -> Array:
    """Between our (filters, inputs / groups, ...) and ONNX's and PyTorch's
    (inputs, filters / groups, ...), in either direction."""
    grouped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    return grouped.reshape(-1, *grouped.shape[2:])
